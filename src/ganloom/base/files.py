"""Reading text files, and writing files so that nothing is left half-written or overwritten by accident."""

import codecs
import errno
import hashlib
import io
import math
import os
import shlex
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Protocol

from ganloom.base.errors import DataMissing, InputError, cause_of
from ganloom.base.warnings import warn

ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]  # in order of preference
NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)  # as NFS, Lustre and some FUSE mounts answer
PARTIAL_SUFFIX = ".partial"
FOLDER_LEVELS = 200  # Python makes and removes folders by recursion, which ends near 1,000


class Command(Protocol):
    """A command that remembers its results until it has finished, so that it can be repeated."""

    key: str
    is_repeat: bool
    written: int

    def covers(self, path: Path) -> bool:
        """Whether `path` is among its results."""

    def wrote(self, path: Path) -> bool:
        """Whether an earlier try left the file, and nobody has changed it."""

    def begin(self, path: Path) -> None:
        """Before `path` is written."""

    def note(self, path: Path, content: Path) -> None:
        """Before `content` is renamed to `path`, so that no result is ever there without its note."""


RUNNING_COMMAND: ContextVar[Command | None] = ContextVar("running_command", default=None)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """After an error or a crash at any moment, `path` holds all that was written or what it held before."""
    command = RUNNING_COMMAND.get()
    if command := command if command and command.covers(path) else None:
        command.begin(path)
    new_folders = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    # A repeated command uses the same name again, and so clears away what a kill has left.
    partial = path.with_name(f".{path.name}.{command.key[:7] if command else os.getpid()}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if command:
            command.note(path, partial)
        partial.replace(path)
    except BaseException:
        with suppress(OSError):
            partial.unlink(missing_ok=True)
            for folder in new_folders:
                folder.rmdir()
        raise


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def numbered(stem: str | Path, index: int) -> str:
    """Results count from 0, and sort in their order."""
    return f"{stem}-{index:04d}"


def quoted(word: Path | str) -> str:
    """For a command that the user will paste. Windows's command prompt does not know single quotes."""
    return subprocess.list2cmdline([word]) if os.name == "nt" else shlex.quote(str(word))


def decoded(content: bytes, path: object) -> str:
    """UTF-8, or what Windows tools save: UTF-16 and Windows-1252. Every line end becomes a line feed."""
    from charset_normalizer import from_bytes

    # Ranked by their looks, as `best` does it, a short "€5" in UTF-8 would be read as Windows-1252.
    readings = from_bytes(content, threshold=math.inf, cp_isolation=ENCODINGS, preemptive_behaviour=False)
    text = min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default=None)
    if text is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    return str(text).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    try:
        return decoded(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def tolerate_any_text(stream: object) -> None:
    """Print a stand-in for what its encoding lacks. On Windows, a pipe or a file gets a narrow code page."""
    if isinstance(stream, io.TextIOWrapper) and stream.errors in ("strict", "surrogateescape"):
        codecs.register_error("ganloom", _stand_in)
        if (stream.encoding, stream.errors) != ("utf-8", "surrogateescape"):  # which can write any name
            stream.reconfigure(errors="ganloom")


def _stand_in(error: UnicodeError) -> tuple[bytes, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].replace("−", "-").replace("×", "x").replace("…", "...")
    return text.encode("ascii", "backslashreplace"), error.end


@contextmanager
def exclusively(folder: Path, shown: Path | None = None) -> Iterator[None]:
    """The right to write in `folder`. The system releases it if the process dies."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"{shown or folder} is in use by another ganloom command. Stop it or wait."
        ) from None
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in NO_LOCKS:
            raise
        warn(
            f"The file system of {shown or folder} has no locks, so start no second command on it meanwhile."
        )
    try:
        yield
    finally:
        lock.release()


@contextmanager
def dispensable(file: Path) -> Iterator[None]:
    """Around writing a file that only shows a run, and so is not worth ending it for."""
    try:
        yield
    except OSError as error:
        warn(f"{file.name} could not be updated at least once ({cause_of(error)}). Training goes on.")


def existing_data(path: object) -> Path:
    if not isinstance(path, str | os.PathLike | None):
        raise InputError(f"The data must be a path here, and not a {type(path).__name__}. Save it first.")
    if path is None or not Path(path).exists():
        raise DataMissing(
            f"The data is {f'not at {path}' if path else 'unknown'}.", "Say where it is with --data."
        )
    return Path(path)


def is_done(path: Path, *sources: object) -> bool:
    """Whether an earlier try of the running command wrote `path`, after the last change to its `sources`."""
    if not ((command := RUNNING_COMMAND.get()) and command.wrote(path)):
        return False
    files = (Path(source) for source in sources if isinstance(source, str | Path))
    # The time of a copy or a move counts too, and they keep the time of the last change.
    times = (
        max(facts.st_mtime_ns, facts.st_ctime_ns) for facts in map(Path.stat, filter(Path.exists, files))
    )
    return all(time < path.stat().st_mtime_ns for time in times)


def take_back(paths: Iterable[Path]) -> None:
    """Remove results of the running command."""
    for path in paths:
        path.unlink()
        if command := RUNNING_COMMAND.get():
            command.written -= 1


def _holds_others(folder: Path) -> bool:
    """Anything but hidden files, and what an earlier try of the running command left."""
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith("."))
    if not ((command := RUNNING_COMMAND.get()) and command.is_repeat):
        return any(entries)
    return any(_holds_others(entry) if entry.is_dir() else not is_done(entry) for entry in entries)


def require_empty(folder: Path) -> None:
    """It need not exist yet, and hidden files do not count."""
    if folder.is_dir() and _holds_others(folder):
        raise InputError(f"{folder} is not empty. Choose a new or empty folder for --out.")
    _require_writable(folder, folder)


def require_new(paths: Iterable[Path]) -> None:
    """Refuse outputs that exist already or cannot be created, before any work is spent on them."""
    for path in paths:
        if path.exists() and not is_done(path):
            raise InputError(f"{path} exists already, and ganloom never overwrites. Choose another --out.")
        _require_writable(path, path.absolute().parent)


def _require_writable(path: Path, folder: Path) -> None:
    nearest = next(filter(Path.exists, (folder, *folder.absolute().parents)))
    if len(folder.absolute().parts) - len(nearest.absolute().parts) > FOLDER_LEVELS:
        raise InputError(
            f"Cannot write {path}: it is over {FOLDER_LEVELS} levels deep. Choose another --out."
        )
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {path}: {nearest} is not a writable folder. Choose another --out.")
