"""Writing files so that nothing is left half-written or overwritten by accident."""

import os
from collections.abc import Iterable
from pathlib import Path

from ganloom.errors import InputError

PARTIAL_SUFFIX = ".partial"


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash at any moment, `path` holds either all of `content` or what it held before."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def require_new(paths: Iterable[Path]) -> None:
    """Refuse outputs that exist already or cannot be created, before any work is spent on them."""
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists already, and ganloom never overwrites. Choose another --out.")
        parent = next(folder for folder in path.absolute().parents if folder.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise InputError(f"Cannot write {path}: {parent} is not a writable folder. Choose another --out.")
