"""Opening video and sound files with FFmpeg, as data and nothing more."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from av.container import InputContainer

# Formats that hold their own content. Playlists and the like would make FFmpeg open other files and hosts.
_FORMATS = "mov,matroska,avi,gif,mpeg,mpegts,flv,asf,ogg,wav,w64,aiff,caf,au,flac,mp3,aac"


class UnreadableMedia(ValueError):
    """Its message is the cause alone."""


@contextmanager
def open_container(file: IO[bytes], kind: str) -> "Iterator[InputContainer]":
    """`kind` is "video" or "audio". The container has a stream of that kind."""
    import av  # slow to import, and most commands need neither

    file.seek(0)
    if not file.read(1):
        raise UnreadableMedia("it is empty")
    file.seek(0)
    try:
        container = av.open(file, "r", options={"format_whitelist": _FORMATS}, metadata_errors="replace")
    except (av.FFmpegError, OSError):
        raise UnreadableMedia(f"it is not in a known {kind} format, or is cut short") from None
    with container:
        if not getattr(container.streams, kind):
            raise UnreadableMedia(f"it has no {kind} track")
        try:
            yield container
        except av.FFmpegError as error:
            raise UnreadableMedia(f"it is damaged ({error.strerror})") from None
