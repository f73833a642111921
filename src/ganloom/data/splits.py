"""The training and the held-out part, where a set's folders, tables or columns name them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

_WORD = re.compile(r"(?i)(train(?:ing)?)|val(?:id(?:ation)?)?|test(?:ing)?")
_FILLER = re.compile(r"(?i)(?:data)?set|data|images?|imgs?|split|labels?|[\W\d_]")
_NEVER_A_CLASS = ("val", "validation")  # unlike train, test and valid


class Split(NamedTuple):
    is_held_out: bool
    rest: str
    """What else the name says: A for trainA, and nothing for train2017 or training_set."""


class Place(NamedTuple):
    is_held_out: bool
    name: str
    """Without the split's folder: cats/0.png for val/cats/0.png."""


def split_named(name: str) -> Split | None:
    if not (word := _WORD.search(name)):
        return None
    return Split(not word[1], _FILLER.sub("", name[: word.start()] + name[word.end() :]))


def names_held_out(word: str) -> bool | None:
    """False for the training part, and None for a word that names no split."""
    split = split_named(word)
    return split.is_held_out if split and not split.rest else None


def places_of(names: Iterable[str]) -> dict[str, Place]:
    """For each file. Splits are the shallowest folders that name them, above or below the classes."""
    paths = {name: name.split("/") for name in names}
    children: dict[int, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))  # by depth and folder
    for *folders, _ in paths.values():
        for depth, folder in enumerate(folders):
            children[depth][folder].add(folders[depth + 1] if depth + 1 < len(folders) else "")
    depth, splits = next(((n, found) for n in sorted(children) if (found := _splits(children[n]))), (0, {}))

    def place(parts: list[str]) -> Place:
        if depth >= len(parts) - 1 or not (split := splits.get(folder := parts[depth])):
            return Place(False, "/".join(parts))
        inner = depth + (2 if children[depth][folder] == {folder} else 1)  # unpacking makes train/train/
        return Place(split.is_held_out, "/".join(filter(None, [*parts[:depth], split.rest, *parts[inner:]])))

    places = {name: place(parts) for name, parts in paths.items()}
    if all(place.is_held_out for place in places.values()):  # then the user has chosen to learn from these
        return {name: Place(False, place.name) for name, place in places.items()}
    return places


def _splits(children: dict[str, set[str]]) -> dict[str, Split]:
    """Among folders of one depth. Alone, `train` may be a vehicle and `valid` a verdict."""
    named = {folder: split for folder in children if (split := split_named(folder))}
    kinds = set(named.values())
    is_all_splits = len(children) > 1 and all(names_held_out(folder) is not None for folder in children)

    def is_split(folder: str, split: Split) -> bool:
        if Split(not split.is_held_out, split.rest) in kinds:
            return True
        if split.rest or not split.is_held_out:
            return False
        return folder.lower() in _NEVER_A_CLASS or is_all_splits or "" not in children[folder]

    return {folder: split for folder, split in named.items() if is_split(folder, split)}
