"""Pairs of pictures and sounds that a text file lists: a CSV, or Sub-URMP's lists."""

import csv
import functools
import io
import posixpath
import re
from collections import Counter
from typing import NamedTuple

from ganloom.base.errors import InputError
from ganloom.data.sources import Source
from ganloom.data.tables import file_finder, plain, text_of

LABEL_HEADERS = ("label", "class", "category")
DELIMITERS = ",;\t|"


class Row(NamedTuple):
    picture: str
    sound: str
    label: str | None = None
    is_held_out: bool = False


def read_csv(source: Source, name: str, skipped: dict[str, str]) -> list[Row]:
    """The picture and sound columns are known by their cells. The label's is the one whose header says so,
    or else the only other column in which values recur."""
    text, find = text_of(source.read(name)), file_finder(source, name)
    medium = functools.cache(lambda cell: source.medium(find(cell)))

    def file_columns(cells: list[str]) -> tuple[int, int] | None:
        media = list(map(medium, cells))
        return (media.index("picture"), media.index("sound")) if {"picture", "sound"} <= {*media} else None

    try:
        tables = [_cells(text, delimiter) for delimiter in DELIMITERS]
    except csv.Error as error:
        raise InputError(f"{source.path / name} is not a CSV: {error}. Save it again as CSV.") from None
    table = max(tables, key=lambda rows: sum(map(bool, map(file_columns, rows))))
    found = Counter(filter(None, map(file_columns, table)))
    if not found:
        raise InputError(
            f"{source.path / name} names no picture with a sound. Give it the columns image,audio."
        )
    ((at, _),) = found.most_common(1)
    first, width = next(n for n, row in enumerate(table) if file_columns(row)), max(map(len, table))
    table = [row + [""] * (width - len(row)) for row in table]
    label_at = _label_column(table[:first], [row for row in table if file_columns(row) == at], at)

    rows = []
    for number, cells in enumerate(table[first:], start=first + 1):
        label = None if label_at is None else plain(cells[label_at])
        if file_columns(cells) == at and label != "":
            rows.append(Row(find(cells[at[0]]), find(cells[at[1]]), label))
        elif any(cells) and cells not in table[:first]:  # a header may be repeated
            skipped[f"{name}, row {number}"] = (
                f"it has no {'label' if file_columns(cells) == at else 'picture with a sound'}"
            )
    return rows


def _label_column(headers: list[list[str]], rows: list[list[str]], taken: tuple[int, int]) -> int | None:
    others = [n for n in range(len(rows[0])) if n not in taken and any(row[n] for row in rows)]
    named = [n for n in others if any(header[n].lower().startswith(LABEL_HEADERS) for header in headers)]
    is_plain = not headers and others == [2]
    recurring = [n for n in others if is_plain or 1 < len({row[n] for row in rows}) <= len(rows) // 2]
    return next(iter(named), recurring[0] if len(recurring) == 1 else None)


def _cells(text: str, delimiter: str) -> list[list[str]]:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return [[cell.strip("\0").strip() for cell in row] for row in rows]


def read_lists(source: Source) -> list[Row]:
    """Text files of "path number" lines, a picture list and a sound list for each split, aligned by line.

    Splits whose path or list has "val" or "test" in its name are held out. Empty if there are no lists.
    """
    lists: dict[bool, list[tuple[str, list[tuple[str, str]]]]] = {True: [], False: []}
    for name in source.names:
        if name.lower().endswith(".txt"):
            lines = filter(None, map(str.strip, text_of(source.read(name)).splitlines()))
            matches = [re.fullmatch(r"(.+\.\w+)\s+([0-9]+)", line) for line in lines]
            if matches and all(matches):
                find = file_finder(source, name)
                entries = [(find(match[1]), match[2]) for match in matches if match]
                lists[source.medium(entries[0][0]) == "picture"].append((name, entries))

    def stems(entries: list[tuple[str, str]]) -> list[tuple[str, str]]:
        return [(posixpath.splitext(posixpath.basename(path))[0], label) for path, label in entries]

    rows = []
    for name, pictures in lists[True] if lists[False] else []:
        sounds = next((entries for _, entries in lists[False] if stems(entries) == stems(pictures)), None)
        if sounds is None:
            raise InputError(
                f"{source.path / name} has no sound list with the same names and labels, line by line. "
                "Restore the pair of lists."
            )
        is_held_out = bool(
            re.search(r"(?<![a-z])(val|test)", f"{name} {posixpath.dirname(pictures[0][0])}".lower())
        )
        for (picture, label), (sound, _) in zip(pictures, sounds, strict=True):
            rows.append(Row(picture, sound, label, is_held_out))
    return rows
