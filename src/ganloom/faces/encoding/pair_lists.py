"""Verification on a list of pairs in the style of LFW's pairs.txt."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.base.errors import InputError, cause_of, composed
from ganloom.data.pictures import read_pictures
from ganloom.data.tables import Table, file_finder, is_file_name, read_table
from ganloom.faces.data.people import People
from ganloom.faces.encoding.scores import pair_accuracy

NUMBER = re.compile(r"(\d{1,9})(?:[.,]0+)?")  # as a spreadsheet may write a whole one
VERDICTS = {"1": True, "true": True, "yes": True, "same": True} | dict.fromkeys(
    ("0", "false", "no", "different"), False
)


def read_pair_list(file: Path, folder: Path, side: int) -> tuple[People, Tensor, Tensor]:
    """The pictures in `folder`, the pairs (count, 2) as indices into them, and whether each is one person.

    A row is `name i j`, `name i other j`, or `file file 1|0`. Number i is the file name_000i in the folder
    name or, if no file there is so named, the i-th there.
    """
    files = read_pictures(folder, (side, side), channels=3, cache_bytes=0)
    known: dict[str, int] = {}
    folders: dict[str, list[int]] = defaultdict(list)
    found = list(map(composed, files.names))
    for index, name in enumerate(found):
        person = posixpath.basename(posixpath.dirname(name))
        folders[person].append(index)
        known |= {name: index, f"{person}/{Path(name).stem}": index}
    for person, indices in folders.items():
        if not any(re.fullmatch(re.escape(person) + r"_\d{4}", Path(found[n]).stem) for n in indices):
            known |= {f"{person}/{person}_{place:04d}": index for place, index in enumerate(indices, 1)}

    table, find = _table(file), file_finder(files.source, "")
    pairs, is_same = list[list[int]](), list[bool]()
    for row in table.rows:
        cells = list(filter(None, row.cells)) if len(row.cells) > 1 else row.cells[0].split()
        if (pair := _pair(list(map(composed, cells)))) is None:
            words = re.split(r"[\s,;|]+", composed(" ".join(cells)))
            is_count = all(map(NUMBER.fullmatch, words)) and len(words) < 3  # of LFW's folds and pairs
            is_title = not any(word in folders or is_file_name(word) for word in words)
            if not pairs and (is_count or is_title):
                continue
            raise table.refusal(
                row, "it is not a pair. Write `name 1 2`, `name 1 other 2`, or two files and then 1 or 0."
            )
        names = [name if name in known else composed(find(name)) for name in pair[0]]
        for missing in (name for name in names if name not in known):
            raise table.refusal(
                row, f"{missing} is not a picture in {folder}. Give the folder of these pictures."
            )
        pairs.append([known[name] for name in names])
        is_same.append(pair[1])
    if len(set(is_same)) < 2:
        raise InputError(f"{file} needs pairs of one person and pairs of two. Give a whole list.")
    used, places = torch.tensor(pairs).unique(return_inverse=True)
    return People.of(files, {"": used.tolist()}), places, torch.tensor(is_same)


def _table(file: Path) -> Table:
    try:
        content = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {cause_of(error)}. Check --pairs.") from None
    # Not strict, since LFW's pairs.csv has rows wider than its header. What a stray quote joins is no pair.
    return read_table(
        content,
        file,
        names_file=_is_of_a_pair,
        spaces=True,
        strict=False,
    )


def _is_of_a_pair(cell: str) -> bool:
    """And of no header. A row that has another delimiter than the rest is one cell."""
    return bool(is_file_name(cell) or NUMBER.fullmatch(cell) or _pair(cell.split()))


def _pair(cells: list[str]) -> tuple[list[str], bool] | None:
    """Its two pictures, and whether they show one person."""
    numbers = [int(found[1]) if (found := NUMBER.fullmatch(cell)) else None for cell in cells]
    match cells, numbers:
        case [person, *_], [_, int(i), int(j)]:
            return [f"{person}/{person}_{n:04d}" for n in (i, j)], True
        case [person, _, other, _], [_, int(i), _, int(j)]:
            return [f"{person}/{person}_{i:04d}", f"{other}/{other}_{j:04d}"], False
        case [first, second, word], [*_, number]:
            verdict = VERDICTS.get(word.lower() if number is None else str(number))
            return None if verdict is None else ([first, second], verdict)
    return None


def score_pair_list(
    file: Path, folder: Path, side: int, encode: Callable[[Iterable[Tensor]], Tensor]
) -> dict[str, Any]:
    people, pairs, is_same = read_pair_list(file, folder, side)
    return {"verification": accuracy_on(encode(people.batches()), pairs, is_same), "pairs": len(pairs)}


def accuracy_on(vectors: Tensor, pairs: Tensor, is_same: Tensor) -> float | None:
    return pair_accuracy(F.cosine_similarity(vectors[pairs[:, 0]], vectors[pairs[:, 1]]), is_same)
