"""Giving a video a new sound, and a sound new pictures, in constant memory."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

from torch import Tensor

from ganloom.base.files import replacing
from ganloom.media.clips import add_video_stream, to_video_frame
from ganloom.media.containers import open_container, packets
from ganloom.media.editing import Rewriter, new_video
from ganloom.media.marking import source_type
from ganloom.media.resize import size_of
from ganloom.media.sound_tracks import copied_tracks, new_track
from ganloom.media.video import VideoFacts


def dub(source: Path, facts: VideoFacts, out: Path, parts: Iterable[Tensor], rate: int) -> None:
    """The video with the wave in `parts` in the place of its own sound, or for a .wav that wave alone."""
    import av

    if out.suffix.lower() == ".wav":
        with replacing(out) as written, av.open(written, "w", format="wav") as container:
            container.metadata["comment"] = source_type()
            new_track(container, parts, rate).write_until()
        return
    with source.open("rb") as file, open_container(file, "video") as video, new_video(out) as container:
        old = video.streams.video[0]
        # These have whole time stamps, and fit every container that is written. They lose nothing.
        if "mp4" in video.format.name and old.codec_context.codec.canonical_name in ("h264", "hevc"):
            stream = container.add_stream_from_template(old)
            sound = new_track(container, parts, rate, facts.start)
            for packet in packets(video, old):
                if packet.dts is not None:
                    sound.write_until(float(packet.dts * (packet.time_base or 0)))
                    packet.stream = stream
                    container.mux(packet)
            sound.write_until()
        else:
            rewriter = Rewriter(
                video, container, facts, lambda: new_track(container, parts, rate, facts.start)
            )
            for picture, _ in rewriter.frames():
                rewriter.write(picture)
            rewriter.finish()


def illustrate(source: Path, out: Path, pictures: Iterable[Tensor], fps: float) -> None:
    """A video of at least one picture, which begins with the sound of `source` and carries it."""
    pictures, rate = iter(pictures), Fraction(fps).limit_denominator(1001)
    first = next(pictures)
    with source.open("rb") as file, open_container(file, "audio") as old, new_video(out) as container:
        stream, track = add_video_stream(container, size_of(first), rate), old.streams.audio[0]
        sound = copied_tracks(old, container)
        start = round((track.start_time or 0) * (track.time_base or 0) * rate)  # frames
        for index, picture in enumerate(chain([first], pictures), max(start, 0)):
            frame = to_video_frame(picture)
            frame.pts, frame.time_base = index, 1 / rate
            container.mux(stream.encode(frame))
            sound.write_until(float(index / rate))
        container.mux(stream.encode())
        sound.write_until()
