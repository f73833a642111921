"""The files that a table names, found by their paths. They may lie anywhere, so nothing else is searched."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from ganloom.data.sources import files_in
from ganloom.data.tables import is_file_name, plain


def locate(cells: Iterable[str], folder: Path, literal: bool) -> dict[str, Path]:
    """For those cells, of a table in `folder`, that name a file. With `literal`, none by an absolute path.

    A path from another machine is matched by its longest tail, and any path in any case.
    """
    entries, cells = cache(_entries), set(cells)

    def follow(start: Path, parts: list[str]) -> Path | None:
        for part in parts:
            if part == "..":
                start = start.parent
            elif os.path.lexists(start / part):
                start /= part
            elif name := entries(start).get(_key(part)):
                start /= name
            else:
                return None
        return start if os.path.isfile(start) else None  # noqa: PTH113 (is_file raises for a long name)

    def find(cell: str) -> Path | None:
        path = Path(os.path.normpath(cell))
        if path.is_absolute() and path.anchor == folder.anchor and not literal and os.path.isfile(path):  # noqa: PTH113
            return path
        parts = posixpath.normpath(cell.replace("\\", "/")).split("/")
        tails = [parts] if parts[0] == ".." else (parts[n:] for n in range(len(parts)) if parts[n])
        return next(filter(None, (follow(folder, tail) for tail in tails)), None)

    found = {cell: path for cell in cells if (path := find(cell))}
    files = set(filter(is_file_name, cells))
    bare = [cell for cell in files - found.keys() if not {"/", "\\"} & set(cell)]
    if bare and (literal or 4 * len(bare) >= len(files)):  # a column of them, and no slip
        found |= _within(folder, bare)
    return found


def _key(name: str) -> str:
    return plain(name).lower()


def _entries(folder: Path) -> dict[str, str]:
    with suppress(OSError):
        return {_key(entry.name): entry.name for entry in sorted(folder.iterdir())}
    return {}


def _within(folder: Path, names: list[str]) -> dict[str, Path]:
    """Bare names, where one file under the table's own folder has them."""
    alike = defaultdict(list)
    for name in files_in(folder):
        alike[_key(posixpath.basename(name))].append(folder / name)
    return {name: alike[_key(name)][0] for name in names if len(alike[_key(name)]) == 1}
