"""Pairs of pictures and sounds that a text file lists: a table, or Sub-URMP's lists.

With `literal`, nothing is refused that can be passed over, and no column gives the split.
"""

import functools
import posixpath
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ganloom.base.errors import InputError
from ganloom.data.label_tables import NO_LABEL
from ganloom.data.sources import Source
from ganloom.data.splits import names_held_out
from ganloom.data.tables import Row, Table, file_finder, is_file_name, plain, table_in

LABEL_HEADERS = ("label", "class", "category")
HEADERS = ("image", "picture", "audio", "sound", "split", *LABEL_HEADERS)


class Pair(NamedTuple):
    picture: str
    sound: str
    label: str | None = None
    is_held_out: bool = False


class NoPairs(InputError):
    """A table of something else."""


def read_csv(source: Source, name: str, skipped: dict[str, str], literal: bool = False) -> list[Pair]:
    find = functools.cache(file_finder(source, name))
    table = table_in(
        source,
        name,
        headers=HEADERS,
        names_file=lambda cell: bool(source.medium(find(cell))),
        strict=not literal,
    )
    return pairs_in(table, source, find, skipped, literal)


def pairs_in(
    table: Table, source: Source, find: Callable[[str], str], skipped: dict[str, str], literal: bool
) -> list[Pair]:
    """The picture and sound columns are known by their cells. `find` gives a cell's name in `source`."""
    medium = functools.cache(lambda cell: source.medium(find(cell)))

    def file_columns(row: Row) -> tuple[int, int] | None:
        media = list(map(medium, row.cells))
        return (media.index("picture"), media.index("sound")) if {"picture", "sound"} <= {*media} else None

    if not (found := Counter(filter(None, map(file_columns, table.rows)))):
        first = table.header or (table.rows[0].cells if table.rows else [])
        columns = f" Its columns are {', '.join(first[:30]):.300}." if first else ""
        raise NoPairs(
            f"{table.path} names no picture with a sound.{columns} "
            "Give it the columns image,audio with the files' paths, or move it out of the data."
        )
    ((at, _),) = found.most_common(1)
    rows = [row for row in table.rows if file_columns(row) == at]
    others = [n for n in range(table.width) if n not in at and any(row.cell(n) for row in rows)]
    split_at = None if literal else _split_column(table, rows, others)
    label_at = _label_column(table, rows, [n for n in others if n != split_at], literal)

    pairs = []
    for row in table.rows:
        label = None if label_at is None else plain(row.cell(label_at))
        if file_columns(row) != at:
            skipped[f"{table.path.name}, row {row.number}"] = "it has no picture with a sound"
        elif label == "" or (label in NO_LABEL and not literal):
            skipped[f"{table.path.name}, row {row.number}"] = "it has no label"
        else:
            is_held_out = split_at is not None and bool(names_held_out(row.cell(split_at)))
            pairs.append(Pair(find(row.cell(at[0])), find(row.cell(at[1])), label, is_held_out))
    return pairs


def _split_column(table: Table, rows: list[Row], others: list[int]) -> int | None:
    """The one that is named so, or that holds nothing but the likes of train and val."""
    for column in others:
        unknown = [row for row in rows if names_held_out(row.cell(column)) is None]
        if not unknown and column not in table.columns(*LABEL_HEADERS):
            return column
        if unknown and column in table.columns("split"):
            cause = f"its split is {unknown[0].cell(column) or 'empty'}. Write train, val or test."
            raise table.refusal(unknown[0], cause)
    return None


def _label_column(table: Table, rows: list[Row], others: list[int], literal: bool) -> int | None:
    """The one whose header says so, or else the only one in which values recur."""
    if named := [
        n for n in others if n < len(table.header) and table.header[n].lower().startswith(LABEL_HEADERS)
    ]:
        return named[0]
    if not table.header and others == [2]:
        return 2
    recurring = [n for n in others if 1 < len({row.cell(n) for row in rows}) <= len(rows) // 2]
    if len(recurring) > 1 and not literal:
        names = (table.header[n] if table.header else f"column {n + 1}" for n in recurring)
        raise InputError(
            f"In {table.path}, each of {' and '.join(names)} could hold the classes. Name that column label."
        )
    return recurring[0] if len(recurring) == 1 else None


def read_lists(source: Source, literal: bool = False) -> list[Pair]:
    """Text files of "path number" lines, a picture list and a sound list for each split, aligned by line.

    Splits whose path or list has "val" or "test" in its name are held out. Empty if there are no lists.
    """
    lists: dict[bool, dict[str, list[tuple[str, str]]]] = {True: {}, False: {}}  # by whether of pictures
    for name in source.names:
        if name.lower().endswith(".txt") and (entries := _entries(source, name, literal)):
            lists[source.medium(entries[0][0]) == "picture"][name] = entries
    if literal and not all(lists.values()):
        return []

    def stems(entries: list[tuple[str, str]]) -> list[tuple[str, str]]:
        return [(posixpath.splitext(posixpath.basename(path))[0], label) for path, label in entries]

    pairs, unused = [], dict(lists[False])
    for name, pictures in lists[True].items():
        partner = next((n for n, entries in lists[False].items() if stems(entries) == stems(pictures)), None)
        if partner is None:
            raise _unmatched(source, name, "sound")
        unused.pop(partner, None)
        is_held_out = bool(
            re.search(r"(?<![a-z])(val|test)", f"{name} {posixpath.dirname(pictures[0][0])}".lower())
        )
        for (picture, label), (sound, _) in zip(pictures, lists[False][partner], strict=True):
            pairs.append(Pair(picture, sound, label, is_held_out))
    if unused and not literal:
        raise _unmatched(source, min(unused), "picture")
    return pairs


def _unmatched(source: Source, name: str, medium: str) -> InputError:
    return InputError(
        f"{source.path / name} has no {medium} list with the same names and labels, line by line. "
        "Restore the pair of lists, or move it out of the data."
    )


def _entries(source: Source, name: str, literal: bool) -> list[tuple[str, str]]:
    """Each line's file and label. Empty for a text that does not begin as a list does."""

    def is_entry(row: Row) -> bool:
        return len(row.cells) > 1 and row.cells[-1].isdecimal() and is_file_name(row.cells[-2])

    try:
        table = table_in(source, name, spaces=True, strict=False)
    except InputError:  # not even text
        return []
    if not any(map(is_entry, table.rows[:3])):
        return []
    if literal and (table.header or not all(map(is_entry, table.rows))):
        return []
    table, find = table_in(source, name, spaces=True, strict=not literal), file_finder(source, name)
    for row in table.rows:
        if not is_entry(row):
            raise table.refusal(row, "it is not a file's path and its class's number. Repair or remove it.")
    return [(find(" ".join(row.cells[:-1])), row.cells[-1]) for row in table.rows]
