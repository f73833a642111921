"""Opening video and sound files with FFmpeg, as data and nothing more."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any

from ganloom.media import limits

if TYPE_CHECKING:
    from av import Packet
    from av.container import InputContainer

# Formats that hold their own content. Playlists and the like would make FFmpeg open other files and hosts.
_FORMATS = "mov,matroska,avi,gif,mpeg,mpegts,flv,asf,ogg,wav,w64,aiff,caf,au,flac,mp3,aac"


class UnreadableMedia(ValueError):
    """Its message is the cause alone."""


class _Content:
    """A file without its name, since FFmpeg would let a wrong suffix sway it."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.read, self.tell = file, file.read, file.tell

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self.file.seek(offset, whence)
        except (
            OSError,
            ValueError,
            OverflowError,
        ):  # a damaged index points anywhere; PyAV prints what is raised
            return -1


def require_hours(seconds: float) -> None:
    if seconds > 3600 * limits.HOURS:
        raise UnreadableMedia(f"it lasts more than {limits.HOURS} hours")


def require_frame_size(height: int, width: int) -> None:
    if height * width > limits.FRAME_PIXELS:
        raise UnreadableMedia(f"its frames have more than {limits.FRAME_PIXELS:,} pixels")


@contextmanager
def open_container(file: IO[bytes], kind: str) -> "Iterator[InputContainer]":
    """`kind` is "video" or "audio". The container has a stream of that kind."""
    import av  # slow to import, and most commands need neither

    file.seek(0)
    if not file.read(1):
        raise UnreadableMedia("it is empty")
    file.seek(0)
    content: Any = _Content(file)
    # Opening decodes a frame of each stream, so the limit on pixels must hold already.
    options = {"format_whitelist": _FORMATS, "max_pixels": str(limits.FRAME_PIXELS)}
    # Before version 19, PyAV refuses tags that are not UTF-8 unless it is told otherwise.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        container = av.open(content, "r", options=options, **lenient)
    except (av.FFmpegError, OSError):
        raise UnreadableMedia(f"it is not in a known {kind} format, or is cut short") from None
    with container:
        if not (streams := getattr(container.streams, kind)):
            raise UnreadableMedia(f"it has no {kind} track")
        if streams[0].codec_context is None:
            raise UnreadableMedia(f"its {kind} track is in an unknown coding")
        try:
            yield container
        except av.FFmpegError as error:
            raise UnreadableMedia(f"it is damaged ({error.strerror})") from None


def packets(container: "InputContainer", *streams: Any) -> "Iterator[Packet]":
    """A recording that was cut off is good up to there."""
    import av

    with suppress(av.FFmpegError, IndexError):  # PyAV raises the latter if a stream appears midway
        yield from container.demux(*streams)


def refuse_endless(file: IO[bytes], kind: str) -> None:
    """Spares reading up to the limit. Headers often misstate the length, so a packet must confirm it."""
    import av

    with open_container(file, kind) as container:
        longest, start = 3600 * limits.HOURS * av.time_base, container.start_time or 0
        if (container.duration or 0) > longest:
            with suppress(av.FFmpegError):
                container.seek(int(start + longest))
            for packet in packets(container, getattr(container.streams, kind)[0]):
                require_hours(float((packet.pts or 0) * (packet.time_base or 0)) - start / av.time_base)
