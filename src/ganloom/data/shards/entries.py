"""Where the bytes of a shard's files lie, and reading them from any thread."""

import io
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any

from ganloom.base.errors import InputError, cause_of

LABEL_KEYS = ("label", "labels", "fine_label", "class", "class_name", "cls", "category", "target")
PICTURE_KEYS = ("image", "img", "pixel_values", "picture", "photo", "jpg", "png")


class Spool:
    """A temporary file for what is compressed, and so cannot be read in place. Not even a kill leaves it."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._lock, self.size = threading.Lock(), 0

    def add(self, chunks: Iterable[bytes]) -> "Span":
        """From one thread, before others read."""
        start = self.size
        for chunk in chunks:
            try:
                if self._file is None:
                    self._file = TemporaryFile(prefix="ganloom-")  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                self._file.seek(self.size)
                self.size += self._file.write(chunk)
                self._file.flush()
            except OSError as error:
                raise InputError(
                    f"Cannot unpack the shards into {gettempdir()}: {cause_of(error)}. "
                    "Set TMPDIR to a folder with room."
                ) from None
        return Span(self, start, self.size - start)

    def read(self, start: int, count: int) -> bytes:
        assert self._file is not None
        with self._lock:
            self._file.seek(start)
            return self._file.read(count)


@dataclass(frozen=True, slots=True)
class Span:
    home: Path | Spool
    start: int
    size: int

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_SpanFile(self))

    def read(self, offset: int, count: int) -> bytes:
        if (count := min(count, self.size - offset)) <= 0:
            return b""
        if isinstance(self.home, Spool):
            return self.home.read(self.start + offset, count)
        with self.home.open("rb") as file:  # anew, since a set may have more shards than a process has files
            file.seek(self.start + offset)
            if len(content := file.read(count)) < count:
                raise OSError(f"{self.home.name} has been cut short")
            return content


@dataclass(frozen=True, slots=True)
class Entry:
    """A file of a shard."""

    name: str
    content: Span | str
    """Or why it has none."""
    label: str | None = None


def label_from(value: object) -> str | None:
    """None for what names no single class. Hugging Face marks an unlabelled row with −1."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (str(value).strip() or None) if isinstance(value, str | int) and value != -1 else None


class _SpanFile(io.RawIOBase):
    def __init__(self, span: Span) -> None:
        self.span, self.position = span, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self.position, self.span.size)[whence]) < 0:
            raise OSError("it points to before its start")
        self.position = position
        return position

    def readinto(self, buffer: Any) -> int:
        content = self.span.read(self.position, len(buffer))
        buffer[: len(content)] = content
        self.position += len(content)
        return len(content)
