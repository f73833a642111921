"""The names of very many results, which are worked out when they are asked for instead of being held."""

import glob
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from ganloom.base.files import numbered, require_new

MOST_LISTED = 10_000


class Paths(Sequence[Path]):
    def __init__(self, count: int, at: Callable[[int], Path]) -> None:
        self.numbers, self.at = range(count), at

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        chosen = self.numbers[index]
        return list(map(self.at, chosen)) if isinstance(chosen, range) else self.at(chosen)


def new_numbered(stem: Path, count: int, suffix: str) -> Sequence[Path]:
    """Refuses if any of them exists. Of many, that is quicker to tell from what the folder holds."""
    paths = Paths(count, lambda index: Path(numbered(stem, index) + suffix))
    if count <= MOST_LISTED:
        require_new(paths)
        return paths
    found = stem.parent.glob(f"{glob.escape(stem.name)}-*{suffix}")
    numbers = (path.name.removesuffix(suffix).rpartition("-")[2] for path in found)
    require_new(chain(paths[:1], (paths[int(n)] for n in numbers if n.isdecimal() and int(n) < count)))
    return paths


def joined(parts: Iterable[Sequence[Path]]) -> Sequence[Path]:
    """For a result's `files`: a plain list, unless that would be long."""
    parts = list(parts)
    starts = [0, *accumulate(map(len, parts))]

    def at(index: int) -> Path:
        part = bisect_right(starts, index) - 1
        return parts[part][index - starts[part]]

    return list(chain(*parts)) if starts[-1] <= MOST_LISTED else Paths(starts[-1], at)
