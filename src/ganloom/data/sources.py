"""The files of a folder tree or a zip archive, behind one interface."""

import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from ganloom.errors import InputError

LARGEST_FILE_BYTES = 1 << 30
_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini")  # and every name that starts with a dot


class Source:
    """Names are relative, with forward slashes, in sorted order. `read` is safe in several threads."""

    def __init__(self, path: Path, may_be_one_file: bool = False) -> None:
        self.path, self.archive = path, None
        if path.is_dir():
            names = _walk(path, "", {os.path.realpath(path)})
        elif zipfile.is_zipfile(path):
            try:
                self.archive = zipfile.ZipFile(path)
            except zipfile.BadZipFile as error:
                raise InputError(f"{path} is a damaged zip file: {error}. Pack it again.") from None
            names = (member.filename for member in self.archive.infolist() if not member.is_dir())
        elif may_be_one_file and path.is_file():
            self.path, names = path.parent, iter([path.name])
        else:
            cause = "is neither a folder nor a whole zip file" if path.exists() else "does not exist"
            raise InputError(f"{path} {cause}. Give the folder that holds the data.")
        self.names = sorted(name for name in names if not any(map(_is_clutter, PurePosixPath(name).parts)))

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        """Raises OSError, with the cause, for a file that cannot be had."""
        if self.archive is None and not (self.path / name).is_file():
            (self.path / name).stat()  # says why, if it is missing
            raise OSError("it is not a regular file")
        try:
            with self.archive.open(name) if self.archive else (self.path / name).open("rb") as file:
                yield file
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:  # damaged or encrypted
            if self.archive is None:
                raise
            raise OSError(str(error)) from None

    def read(self, name: str) -> bytes:
        size = self.archive.getinfo(name).file_size if self.archive else (self.path / name).stat().st_size
        if size > LARGEST_FILE_BYTES:
            raise OSError(f"it is larger than {LARGEST_FILE_BYTES >> 30} GiB")
        with self.open(name) as file:
            return file.read()


def without_suffixes(names: Iterable[Path]) -> list[Path]:
    """For naming results. a.wav and a.mp3 keep theirs, so that their results still differ."""
    names = list(names)
    counts = Counter(str(name.with_suffix("")).lower() for name in names)
    return [name if counts[str(name.with_suffix("")).lower()] > 1 else name.with_suffix("") for name in names]


def _is_clutter(part: str) -> bool:
    return part.startswith(".") or part.lower() in _CLUTTER


def _is_run(folder: Path) -> bool:
    """A run may lie inside its own data, and its previews must not join that."""
    return all((folder / name).exists() for name in ("config.toml", "log.txt"))


def _walk(folder: Path, prefix: str, visited: set[str]) -> Iterator[str]:
    """Follows links, but into no folder twice."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if _is_clutter(entry.name):
            continue
        if not os.path.isdir(entry):  # noqa: PTH112 (unlike entry.is_dir, it survives a link to itself)
            yield prefix + entry.name
        elif (real := os.path.realpath(entry)) not in visited and not _is_run(Path(entry)):
            visited.add(real)
            yield from _walk(Path(entry), f"{prefix}{entry.name}/", visited)
