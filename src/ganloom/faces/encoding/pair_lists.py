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

from ganloom.base.errors import InputError, composed
from ganloom.base.files import read_text
from ganloom.data.pictures import read_pictures
from ganloom.faces.data.people import People
from ganloom.faces.encoding.scores import pair_accuracy


def read_pair_list(file: Path, folder: Path, side: int) -> tuple[People, Tensor, Tensor]:
    """The pictures in `folder`, the pairs (count, 2) as indices into them, and whether each is one person.

    A line is `name i j`, `name i other j`, or `file file 1|0`. Number i is the file name_000i in the folder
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

    pairs, is_same = list[list[int]](), list[bool]()
    for number, line in enumerate(composed(read_text(file)).splitlines(), 1):
        match line.split("\t") if "\t" in line.strip() else line.split():
            case [] | [_] | [_, _] if not line.strip() or not pairs:  # the first line counts folds and pairs
                continue
            case [person, i, j] if i.isdecimal() and j.strip().isdecimal():
                names, same = [f"{person}/{person}_{int(n):04d}" for n in (i, j)], True
            case [person, i, other, j] if i.isdecimal() and j.strip().isdecimal():
                names, same = [f"{p}/{p}_{int(n):04d}" for p, n in ((person, i), (other, j))], False
            case [first, second, verdict] if verdict.strip() in ("0", "1"):
                names, same = [first, second], verdict.strip() == "1"
            case _:
                raise InputError(
                    f"Line {number} of {file} is not a pair. "
                    "Write `name 1 2`, `name 1 other 2`, or two files and then 1 or 0."
                )
        for missing in (name for name in names if name not in known):
            raise InputError(
                f"Line {number} of {file} names {missing}, which is not a picture in {folder}. "
                "Give the folder of these pictures."
            )
        pairs.append([known[name] for name in names])
        is_same.append(same)
    if len(set(is_same)) < 2:
        raise InputError(f"{file} needs pairs of one person and pairs of two. Give a whole list.")
    used, places = torch.tensor(pairs).unique(return_inverse=True)
    return People.of(files, {"": used.tolist()}), places, torch.tensor(is_same)


def score_pair_list(
    file: Path, folder: Path, side: int, encode: Callable[[Iterable[Tensor]], Tensor]
) -> dict[str, Any]:
    people, pairs, is_same = read_pair_list(file, folder, side)
    return {"verification": accuracy_on(encode(people.batches()), pairs, is_same), "pairs": len(pairs)}


def accuracy_on(vectors: Tensor, pairs: Tensor, is_same: Tensor) -> float | None:
    return pair_accuracy(F.cosine_similarity(vectors[pairs[:, 0]], vectors[pairs[:, 1]]), is_same)
