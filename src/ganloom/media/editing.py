"""Rewriting a video frame by frame in constant memory, with its timing, colour tags and sound."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

from torch import Tensor

from ganloom.base.errors import InputError, cause_of
from ganloom.base.files import replacing, require_new
from ganloom.media.clips import add_video_stream, to_video_frame
from ganloom.media.containers import UnreadableMedia, open_container
from ganloom.media.marking import source_type
from ganloom.media.picture_files import is_still_picture
from ganloom.media.pictures import opaque
from ganloom.media.sound_tracks import Tracks, copied_tracks
from ganloom.media.video import (
    FULL_RANGE,
    UNTAGGED,
    VideoFacts,
    decoded_frames,
    has_frames,
    inspect_video,
    matrix_name,
    to_picture,
)

if TYPE_CHECKING:
    from av.container import InputContainer, OutputContainer

CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}


class Rewriter:
    """Take each of `frames`, and `write` its replacement. `sound` adds the tracks, after the picture's."""

    def __init__(
        self, video: "InputContainer", out: "OutputContainer", facts: VideoFacts, sound: Callable[[], Tracks]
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
        self.matrix = theirs.colorspace if matrix_name(theirs.colorspace) else None
        if self.matrix or theirs.colorspace == UNTAGGED:  # the latter so that players guess for both alike
            ours.colorspace = theirs.colorspace
        if self.matrix and theirs.color_range == FULL_RANGE:
            ours.color_range = FULL_RANGE
        self.stamp: int | None = None
        self.sound = sound()

    def frames(self) -> Iterator[tuple[Tensor, float]]:
        """Upright and in colour, each with its time in seconds."""
        for frame in decoded_frames(self.video):
            assert frame.pts is not None
            self.stamp = frame.pts if self.stamp is None else max(frame.pts, self.stamp + 1)
            yield opaque(to_picture(frame, self.size), 3), frame.time

    def write(self, picture: Tensor) -> None:
        frame = to_video_frame(picture, self.matrix, self.stream.codec_context.color_range)
        frame.pts, frame.time_base = self.stamp, self.tick
        self.out.mux(self.stream.encode(frame))
        self.sound.write_until(frame.time)

    def finish(self) -> None:
        self.out.mux(self.stream.encode())
        self.sound.write_until()


def is_video(path: Path) -> bool:
    """By its content. Pillow is asked first, since FFmpeg takes an AVIF or HEIC picture for a video too."""
    with suppress(OSError), path.open("rb") as file:
        return not is_still_picture(file) and has_frames(file)
    return False


@contextmanager
def new_video(out: Path) -> "Iterator[OutputContainer]":
    """`out` appears only if the block ends well. Its metadata marks it as partly made by a model."""
    import av

    with replacing(out) as written, av.open(written, "w", format=CONTAINERS[out.suffix.lower()]) as container:
        container.metadata["comment"] = source_type(edited=True)
        yield container


@contextmanager
def edited_video(source: Path, out: Path) -> Iterator[Rewriter]:
    """A `new_video` with the timing and the sound of `source`."""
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
        new_video(out) as container,
    ):
        rewriter = Rewriter(video, container, facts, lambda: copied_tracks(sound, container))
        yield rewriter
        rewriter.finish()
