"""Which files a run learns from, so that a change can be named, and which of them are generated."""

import json
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import partial
from io import FileIO
from pathlib import Path
from typing import IO

from ganloom.base.errors import InputError
from ganloom.base.files import write_atomically
from ganloom.base.progress import current_sink
from ganloom.base.version import FORMAT_VERSION
from ganloom.base.warnings import warn
from ganloom.data.base import Data
from ganloom.data.sources import Source
from ganloom.media.kinds import medium_by_name
from ganloom.media.marking import source_type

# Of each end of a file. That is all of most pictures, and holds a film's index and any format's metadata.
END_BYTES = 256 << 10
MOST_NAMED = 5
_MARKS = [source_type(edited).encode() for edited in (False, True)]


@dataclass
class DataFiles:
    fingerprint: str
    checksums: dict[str, str] = field(default_factory=dict)
    marked: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, path: Path, data: Data) -> "DataFiles":
        found, openers = cls(data.fingerprint), _openers(path, data)
        for name in current_sink().track(openers, len(openers), "listing", "file"):
            with suppress(OSError), openers[name]() as file:
                ends, size = file.read(END_BYTES), file.seek(0, 2)
                if size > END_BYTES:
                    file.seek(max(END_BYTES, size - END_BYTES))
                    ends += file.read(END_BYTES)
                found.checksums[name] = f"{size}-{zlib.crc32(ends):08x}"
                if name not in data.skipped and medium_by_name(name) and any(mark in ends for mark in _MARKS):
                    found.marked.append(name)
        return found

    def write(self, path: Path) -> None:
        stored = {"format_version": FORMAT_VERSION, "fingerprint": self.fingerprint, "files": self.checksums}
        write_atomically(path, json.dumps(stored, indent=0).encode())

    @classmethod
    def read(cls, path: Path, fingerprint: str) -> "DataFiles | None":
        """None if it is absent, unreadable or of other data. A run resumes without it."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads(path.read_bytes())
            if stored["format_version"] <= FORMAT_VERSION and stored["fingerprint"] == fingerprint:
                return cls(fingerprint, dict(stored["files"]))
        return None

    def warnings(self) -> list[str]:
        if not self.marked:
            return []
        return [
            f"Some of the data is marked as generated, as ganloom's output is: {_listed(self.marked)}. "
            "Move those files out, unless you mean to train on them."
        ]

    def changes_since(self, before: "DataFiles | None") -> str:
        if before is None:
            return "The run has no list of its files, so the change cannot be named."
        now, then = self.checksums, before.checksums
        kinds = {
            "Added": [name for name in now if name not in then],
            "Removed": [name for name in then if name not in now],
            "Changed": [name for name in now if then.get(name, now[name]) != now[name]],
        }
        return " ".join(f"{kind} {_listed(names)}." for kind, names in kinds.items() if names) or (
            "Its files have the same names and sizes, so one has changed inside or is now read differently."
        )


def warn_of_data(data: Data, files: DataFiles, with_skipped: bool = True) -> None:
    skipped = data.lines_on_skipped() if with_skipped else []
    for text in (*skipped, *data.warnings, *files.warnings()):
        warn(text)


def _openers(path: Path, data: Data) -> dict[str, Callable[[], AbstractContextManager[IO[bytes]]]]:
    openers: dict[str, Callable[[], AbstractContextManager[IO[bytes]]]] = {}
    with suppress(InputError, OSError):  # a user's recipe may read something else than files
        source = Source(path, may_be_one_file=True)
        openers |= {name: partial(source.open, name) for name in source.names}
    for name, file in data.pointed_to.items():
        openers[name] = partial(FileIO, file)
    return openers


def _listed(names: Sequence[str]) -> str:
    listed = [*names[:MOST_NAMED], "..."] if len(names) > MOST_NAMED else names
    return f"{len(names):,} {'files' if len(names) > 1 else 'file'} ({', '.join(listed)})"
