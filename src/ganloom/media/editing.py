"""Rewriting a video frame by frame in constant memory, with its timing and sound."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

from ganloom.errors import InputError, cause_of
from ganloom.files import replacing, require_new
from ganloom.media.clips import add_video_stream, to_video_frame
from ganloom.media.containers import UnreadableMedia, open_container, packets
from ganloom.media.marking import source_type
from ganloom.media.picture_files import is_still_picture
from ganloom.media.pictures import opaque
from ganloom.media.video import VideoFacts, decoded_frames, has_frames, inspect_video, to_picture

if TYPE_CHECKING:
    from av.container import InputContainer, OutputContainer

CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
_COPIED_SOUND = ("aac", "mp3", "ac3", "alac")  # which every one of those holds; the rest becomes AAC
_UNTAGGED = 2  # FFmpeg's number for an unspecified colour matrix


class Rewriter:
    """Take each of `frames`, and `write` its replacement."""

    def __init__(
        self, video: "InputContainer", sound: "InputContainer", out: "OutputContainer", facts: VideoFacts
    ) -> None:
        self.video, self.out, self.size = video, out, facts.size
        self.length = round(facts.seconds * facts.rate)  # frames
        source = video.streams.video[0]
        self.stream = add_video_stream(
            out, self.size, source.average_rate or source.guessed_rate or Fraction(25)
        )
        self.stream.codec_context.time_base = self.tick = source.time_base or Fraction(1, 90_000)
        ours, theirs = self.stream.codec_context, source.codec_context
        ours.color_primaries, ours.color_trc = theirs.color_primaries, theirs.color_trc
        if theirs.colorspace == _UNTAGGED:  # so that players guess for both alike
            ours.colorspace = _UNTAGGED
        self.stamp: int | None = None
        known = [old for old in sound.streams.audio if old.codec_context is not None]
        if len(known) < len(sound.streams.audio):
            warnings.warn("A sound track of an unknown kind is left out of the video.", stacklevel=1)
        self.sound = self._sound_packets(sound, {old.index: self._sound_track(old) for old in known})
        self.sound_seconds = float("-inf")

    def frames(self) -> Iterator[tuple[Tensor, float]]:
        """Upright and in colour, each with its time in seconds."""
        for frame in decoded_frames(self.video):
            assert frame.pts is not None
            self.stamp = frame.pts if self.stamp is None else max(frame.pts, self.stamp + 1)
            yield opaque(to_picture(frame, self.size), 3), frame.time

    def write(self, picture: Tensor) -> None:
        frame = to_video_frame(picture)
        frame.pts, frame.time_base = self.stamp, self.tick
        self.out.mux(self.stream.encode(frame))
        while self.sound_seconds < frame.time:  # in step, so that the muxer holds neither back
            self.sound_seconds = next(self.sound, float("inf"))

    def finish(self) -> None:
        self.out.mux(self.stream.encode())
        for _ in self.sound:
            pass

    def _sound_track(self, old: Any) -> Any:
        if old.codec_context.codec.canonical_name in _COPIED_SOUND:
            return self.out.add_stream_from_template(old)
        return self.out.add_stream("aac", 48_000, layout="mono" if old.channels == 1 else "stereo")

    def _sound_packets(self, sound: "InputContainer", tracks: dict[int, Any]) -> Iterator[float]:
        """Passes one packet on at a time, and gives its time."""
        import av

        with suppress(av.error.InvalidDataError):  # a damaged track is good up to there
            for packet in packets(sound, *(sound.streams[index] for index in tracks)) if tracks else ():
                track, seconds = (
                    tracks[packet.stream.index],
                    float((packet.dts or 0) * (packet.time_base or 0)),
                )
                if packet.stream.codec_context.codec.canonical_name not in _COPIED_SOUND:
                    frames: list[Any] = [*packet.decode(), *[None] * (packet.size == 0)]
                    self.out.mux([new for frame in frames for new in track.encode(frame)])
                elif packet.dts is not None:
                    packet.stream = track
                    self.out.mux(packet)
                yield seconds


def is_video(path: Path) -> bool:
    """By its content. Pillow is asked first, since FFmpeg takes an AVIF or HEIC picture for a video too."""
    with suppress(OSError), path.open("rb") as file:
        return not is_still_picture(file) and has_frames(file)
    return False


@contextmanager
def edited_video(source: Path, out: Path) -> Iterator[Rewriter]:
    """`out` appears only if the block ends well. Its metadata marks it as changed by a model."""
    import av

    if out.suffix.lower() not in CONTAINERS:
        raise InputError(f"Cannot write {out}: end its name with one of {', '.join(CONTAINERS)}.")
    require_new([out])
    try:
        with source.open("rb") as file:
            facts = inspect_video(file)
    except (OSError, UnreadableMedia) as error:
        raise InputError(f"Cannot read the video {source}: {cause_of(error)}. Give a playable one.") from None
    with (
        source.open("rb") as first,
        source.open("rb") as second,
        open_container(first, "video") as video,
        open_container(second, "video") as sound,
        replacing(out) as written,
        av.open(written, "w", format=CONTAINERS[out.suffix.lower()]) as container,
    ):
        container.metadata["comment"] = source_type(edited=True)
        rewriter = Rewriter(video, sound, container, facts)
        yield rewriter
        rewriter.finish()
