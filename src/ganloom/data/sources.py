"""The files of a folder tree, a zip archive or a set of shards, behind one interface."""

import lzma
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ganloom.base.errors import InputError, cause_of
from ganloom.base.files import FOLDER_LEVELS
from ganloom.data.names import is_clutter
from ganloom.data.shards import Unpacked, is_shard, unpack
from ganloom.media import limits
from ganloom.media.containers import UnreadableMedia
from ganloom.media.kinds import Medium, medium_by_name, medium_of
from ganloom.media.picture_files import UnreadablePicture
from ganloom.storage.layout import RunLayout

# A damaged or encrypted zip raises all of these.
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    RuntimeError,
    EOFError,
    UnicodeError,
    OverflowError,
)
_UTF8_FLAG = 0x800


class Source:
    """Names are relative, with forward slashes, in sorted order. `read` is safe in several threads."""

    def __init__(self, path: Path, may_be_one_file: bool = False, only: Iterable[str] | None = None) -> None:
        """With `only`, it has those files of the folder, which is then not searched."""
        self.path, self.archive = path, None
        self._members: dict[str, zipfile.ZipInfo] = {}
        self._unpacked = Unpacked()
        names: Iterable[str]
        if only is not None:
            names = set(only)
        elif path.is_dir():
            names = files_in(path)
            if shards := shards_among(names):
                self._unpacked = unpack(path, shards)
                names = {*names} - {*shards} | self._unpacked.keys()
        elif is_shard(path.name) and path.is_file():
            names = self._unpacked = unpack(path.parent, [path.name])
        elif zipfile.is_zipfile(path):
            try:
                self.archive = zipfile.ZipFile(path)
            except (OSError, *_ZIP_ERRORS) as error:
                raise InputError(f"{path} is a damaged zip file: {cause_of(error)}. Pack it again.") from None
            self._members = {_name_of(member): member for member in self.archive.infolist()}
            size = sum(member.file_size for member in self._members.values() if not _expands_too_far(member))
            if limits.expands_too_far(size, path.stat().st_size):
                raise InputError(
                    f"{path} expands more than {limits.EXPANSION} times. If you trust it, unpack it first."
                )
            names = (name for name in self._members if not name.endswith("/"))
        elif may_be_one_file and path.is_file():
            self.path, names = path.parent, [path.name]
        else:
            cause = "is not a folder, a shard or a whole zip file" if path.exists() else "does not exist"
            raise InputError(f"{path} {cause}. Give the folder that holds the data.")
        self.names = sorted(name for name in names if not any(map(is_clutter, set(name.split("/")) - {"."})))
        self._known, self._media = set(self.names), dict[str, Medium | None]()

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        """Raises OSError, with the cause, for a file that cannot be had."""
        if _is_too_deep(name):
            raise OSError(f"it lies more than {FOLDER_LEVELS} levels deep")
        if self.archive is None and name not in self._unpacked:
            if is_shard(name):
                raise OSError("it is a shard among loose files, and shards need a folder of their own")
            if not (path := self.path / name).is_file():
                path.stat()  # says why, if it is missing
                raise OSError(
                    "it is a folder that may not be read" if path.is_dir() else "it is not a regular file"
                )
            with path.open("rb") as file:
                yield file
            return
        if re.match("/|[A-Za-z]:/", name) or ".." in name.split("/"):  # results are named after their inputs
            raise OSError("its name leads out of the archive")
        if self.archive is None:
            if isinstance(content := self._unpacked[name], str):
                raise OSError(content)
            with content.open() as file:
                yield file
            return
        if _expands_too_far(self._members[name]):
            raise OSError(f"it expands more than {limits.EXPANSION} times")
        try:
            with self.archive.open(self._members[name]) as file:
                yield file
        except _ZIP_ERRORS as error:
            raise OSError(str(error) or "it is cut short") from None

    def size(self, name: str) -> int:
        if (content := self._unpacked.get(name)) is not None:
            return 0 if isinstance(content, str) else content.size
        return self._members[name].file_size if self.archive else (self.path / name).stat().st_size

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            if (size := self.size(name)) > limits.FILE_BYTES:
                raise OSError(f"it is larger than {limits.FILE_BYTES >> 30} GiB")
            return file.read(size)  # unbounded, a member that understates its size would be inflated whole

    @contextmanager
    def reading_again(self, name: str) -> Iterator[None]:
        """For a file that was whole when the set was first read."""
        try:
            yield
        except (OSError, UnreadableMedia, UnreadablePicture) as error:
            raise InputError(f"{self.path / name} can no longer be read: {error}. Restore it.") from None

    def medium(self, name: str) -> Medium | None:
        """A file that is absent or cannot be had goes by its name."""
        if name not in self._known:
            return medium_by_name(name)
        if name not in self._media:
            self._media[name] = medium_by_name(name)
            with suppress(OSError), self.open(name) as file:
                self._media[name] = medium_of(file, name)
        return self._media[name]

    def names_of(self, medium: Medium) -> list[str]:
        return [name for name in self.names if self.medium(name) == medium]


def files_in(folder: Path) -> list[str]:
    """The names of a tree's own files, with shards left as they are."""
    if not os.access(folder, os.R_OK | os.X_OK):
        raise InputError(f"{folder} may not be read. Change its permissions.")
    real = Path(os.path.realpath(folder))
    return sorted(_walk(folder, "", set(map(str, (real, *real.parents)))))


def shards_among(names: list[str]) -> list[str]:
    """None beside loose media, where a tar is mostly what those were unpacked from."""
    return [] if any(map(medium_by_name, names)) else list(filter(is_shard, names))


def without_suffixes(names: Iterable[Path]) -> list[Path]:
    """For naming results. a.wav and a.mp3 keep theirs, so that their results still differ."""
    names = list(names)
    counts = Counter(str(name.with_suffix("")).lower() for name in names)
    return [name if counts[str(name.with_suffix("")).lower()] > 1 else name.with_suffix("") for name in names]


def _name_of(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, and PowerShell writes backslashes."""
    name = member.filename
    if not member.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _expands_too_far(member: zipfile.ZipInfo) -> bool:
    return limits.expands_too_far(member.file_size, member.compress_size)


def _is_too_deep(name: str) -> bool:
    return name.count("/") >= FOLDER_LEVELS


def _walk(folder: Path, prefix: str, visited: set[str]) -> Iterator[str]:
    """Follows links, but into no folder twice, nor into one that holds the whole tree."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_clutter(entry.name):
            continue
        is_folder = os.path.isdir(entry)  # noqa: PTH112 (unlike entry.is_dir, it survives a link to itself)
        if not is_folder or _is_too_deep(prefix) or not os.access(entry, os.R_OK | os.X_OK):
            yield prefix + entry.name
        elif RunLayout(Path(entry)).has_been_trained():
            continue  # a run may lie inside its own data, and its previews must not join that
        elif (real := os.path.realpath(entry)) not in visited:
            visited.add(real)
            yield from _walk(Path(entry), f"{prefix}{entry.name}/", visited)
