"""What lets a command that was cut short be repeated: a hidden record of the files that it has written.

The record is named after the command's options and model, so no other command finds it. It knows each file by
its name, size and time, so one that a user has put there or changed since is not the command's to replace.
"""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from ganloom.base.errors import InputError
from ganloom.base.files import RUNNING_COMMAND, exclusively
from ganloom.weights.state_dicts import checksum_of

PREFIX = ".unfinished-v1-"  # another layout must get another number
STAMP = np.dtype("<u8")


class Unfinished:
    """`out` is a folder, or a file whose sidecars and variations lie beside it."""

    def __init__(self, out: Path, *command: object) -> None:
        self.out, self.held = out.absolute(), ExitStack()
        described = json.dumps([self.out.name, *command], default=_identity, sort_keys=True)
        self.key = hashlib.sha256(described.encode()).hexdigest()[:16]
        places = (folder / (PREFIX + self.key) for folder in (self.out, self.out.parent))
        self.folder = next(filter(os.path.isdir, places), None)
        self.is_repeat = self.folder is not None
        self.earlier, self.written = np.zeros(0, STAMP), 0
        self.new_folders: list[Path] = []

    def is_abandoned(self) -> bool:
        """Whether the command was begun, and is not still running."""
        if self.folder is not None:
            with suppress(InputError), exclusively(self.folder):
                return True
        return False

    def covers(self, path: Path) -> bool:
        path = path.absolute()
        return path.is_relative_to(self.out) or (
            path.parent == self.out.parent and path.name.startswith(self.out.stem)
        )

    def wrote(self, path: Path) -> bool:
        if not (len(self.earlier) and self.covers(path) and path.is_file()):
            return False
        stamp = np.frombuffer(self._stamp(path, path), STAMP)[0]
        return stamp in self.earlier[self.earlier.searchsorted(stamp) :][:1]

    def begin(self, path: Path) -> None:
        """Nothing is made before the first result, so that a refused command leaves no trace."""
        if self.folder is None:
            home = self.out if self.out in path.absolute().parents else self.out.parent
            self.new_folders = [folder for folder in (home, *home.parents) if not folder.exists()]
            self.open(home / (PREFIX + self.key))

    def open(self, folder: Path) -> None:
        self.held.enter_context(exclusively(folder, folder.parent))
        self.folder, stamps = folder, folder / "stamps"
        self.log = self.held.enter_context(stamps.open("ab", buffering=0))
        self.written = stamps.stat().st_size // STAMP.itemsize
        self.log.truncate(self.written * STAMP.itemsize)  # a full disk may have cut the last one short
        self.earlier = np.fromfile(stamps, STAMP)
        self.earlier.sort()

    def note(self, path: Path, content: Path) -> None:
        rest = self._stamp(path, content)
        while rest:
            rest = rest[self.log.write(rest) :]
        self.written += 1

    def remove(self) -> None:
        self.held.close()
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)
        with suppress(OSError):
            for folder in self.new_folders:
                folder.rmdir()

    def _stamp(self, path: Path, content: Path) -> bytes:
        facts, name = content.stat(), path.absolute().relative_to(self.out.parent)
        text = f"{name.as_posix()!a} {facts.st_size} {facts.st_mtime_ns}"
        return hashlib.blake2b(text.encode(), digest_size=STAMP.itemsize).digest()


@contextmanager
def completing(out: object, *command: object) -> Iterator[None]:
    """If the block is cut short, one with the same `out` and `command` may replace or keep what it wrote."""
    if not isinstance(out, str | Path) or RUNNING_COMMAND.get():  # or a tool that another tool runs
        yield
        return
    record = Unfinished(Path(out), *command)
    with record.held:
        if record.folder:
            record.open(record.folder)
        token = RUNNING_COMMAND.set(record)
        try:
            yield
        except BaseException:
            if not (record.written or record.is_repeat):
                record.remove()
            raise
        finally:
            RUNNING_COMMAND.reset(token)
        record.remove()


def _identity(value: Any) -> object:
    """For what JSON cannot hold. What cannot be told apart counts as different."""
    if isinstance(value, nn.Module):
        return [type(value).__name__, repr(getattr(value, "spec", None)), checksum_of(value)]
    if isinstance(value, Path):
        return str(value.absolute())
    if isinstance(value, Tensor):
        value = value.detach().float().cpu().numpy()
    if hasattr(value, "__array_interface__"):  # an array or a PIL image
        return hashlib.sha256(np.asarray(value).tobytes()).hexdigest()
    return uuid.uuid4().hex
