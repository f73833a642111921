"""Which folders under the studio's are runs."""

import os
import re
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from ganloom.runs.folder import RunFolder

DEEPEST, MOST_ENTRIES = 8, 200_000  # levels of folders; files and folders that one search looks at
REST = 20  # times as long as a search took, before the next
NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")


def is_run(path: Path) -> bool:
    """Other programs have a config.toml and checkpoints too. A damaged run is known by its status."""
    folder = RunFolder(path)
    with suppress(OSError):
        if folder.config.is_file() and folder.has_been_trained():
            config = folder.config.read_bytes()
            is_ours = re.search(rb"(?ms)^\W*format_version ?=.*^\[run\].*^data_fingerprint ?=", config)
            return bool(is_ours) or {"format_version", "saved_step"} <= folder.read_status().keys()
    return False


class RunFinder:
    """The page asks every few seconds, so a large tree is searched less often than that."""

    def __init__(self, top: Path, left_out: tuple[Path, ...]) -> None:
        self.top, self.left_out = top, left_out
        self._found, self._next_search = list[Path](), 0.0

    def expect_new(self) -> None:
        self._next_search = 0

    def runs(self) -> list[Path]:
        if (began := time.monotonic()) >= self._next_search:
            self._found = self._search()
            self._next_search = began + (REST * spent if (spent := time.monotonic() - began) > 0.05 else 0)
        return self._found

    def _search(self) -> list[Path]:
        """Breadth first, and through each link once."""
        found, waiting, seen, entries = [], deque([(self.top, 0)]), set(self.left_out), 0
        while waiting:
            folder, depth = waiting.popleft()
            with suppress(OSError):
                if (real := Path(os.path.realpath(folder))) in seen:
                    continue
                seen.add(real)
                if is_found := is_run(folder):
                    found.append(folder)
                if depth < DEEPEST and entries < MOST_ENTRIES and not (is_found and depth):
                    with os.scandir(folder) as listed:
                        inside = sorted(listed, key=lambda entry: (entry.is_symlink(), entry.name))
                    entries += len(inside)
                    waiting += ((Path(entry), depth + 1) for entry in inside if _is_searched(entry))
        return found


def _is_searched(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        return entry.is_dir() and not entry.name.startswith(".") and entry.name not in NOT_SEARCHED
    return False
