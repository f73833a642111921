"""The sound tracks of a video that is being written, which are passed on in step with its frames."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from torch import Tensor

from ganloom.base.warnings import warn
from ganloom.media.containers import packets

if TYPE_CHECKING:
    from av.container import InputContainer, OutputContainer

_COPIED = ("aac", "mp3", "ac3", "alac")  # which MP4, MOV and Matroska all hold; the rest becomes AAC
_AAC_RATE = 48_000  # Hz. AAC knows only a few rates.


class Tracks:
    """`steps` writes a little at a time, and gives the second that it has reached."""

    def __init__(self, steps: Iterator[float]) -> None:
        self.steps, self.seconds = steps, -math.inf

    def write_until(self, seconds: float = math.inf) -> None:
        """Call it with each frame's time, so that the muxer holds neither picture nor sound back."""
        while self.seconds < seconds:
            self.seconds = next(self.steps, math.inf)


def copied_tracks(source: "InputContainer", out: "OutputContainer") -> Tracks:
    known = [old for old in source.streams.audio if old.codec_context is not None]
    if len(known) < len(source.streams.audio):
        warn("A sound track of an unknown kind is left out of the video.")
    return Tracks(_copying(source, out, {old.index: _track_like(old, out) for old in known}))


def _is_copied(old: Any) -> bool:
    codec = old.codec_context.codec.canonical_name
    return codec in _COPIED and (codec != "mp3" or old.rate >= 16_000)  # MP4 refuses MP3 at lower rates


def _track_like(old: Any, out: "OutputContainer") -> Any:
    if _is_copied(old):
        return out.add_stream_from_template(old)
    return out.add_stream("aac", _AAC_RATE, layout="mono" if old.channels == 1 else "stereo")


def _copying(source: "InputContainer", out: "OutputContainer", tracks: dict[int, Any]) -> Iterator[float]:
    import av

    with suppress(av.error.InvalidDataError):  # a damaged track is good up to there
        for packet in packets(source, *(source.streams[index] for index in tracks)) if tracks else ():
            track, seconds = tracks[packet.stream.index], float((packet.dts or 0) * (packet.time_base or 0))
            if not _is_copied(packet.stream):
                frames: list[Any] = [*packet.decode(), *([None] if packet.size == 0 else [])]
                out.mux([new for frame in frames for new in track.encode(frame)])
            elif packet.dts is not None:
                packet.stream = track
                out.mux(packet)
            yield seconds


def new_track(out: "OutputContainer", parts: Iterable[Tensor], rate: int, start: float = 0) -> Tracks:
    """Of the consecutive `parts` (samples,) of a wave that begins at the second `start`."""
    import av

    codec, own_rate = ("pcm_s16le", rate) if out.format.name == "wav" else ("aac", _AAC_RATE)
    stream: Any = out.add_stream(codec, own_rate, layout="mono")

    def steps() -> Iterator[float]:
        position = round(start * rate)
        for part in filter(len, parts):
            frame = av.AudioFrame.from_ndarray(part.clamp(-1, 1)[None].numpy(), "flt", "mono")
            frame.sample_rate, frame.pts, frame.time_base = rate, position, Fraction(1, rate)
            out.mux(stream.encode(frame))
            position += len(part)
            yield position / rate
        out.mux(stream.encode())

    return Tracks(steps())
