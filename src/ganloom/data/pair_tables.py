"""Pairs of pictures and sounds that a text file lists: a CSV, or Sub-URMP's lists."""

import csv
import io
import posixpath
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from ganloom.data.sources import Source
from ganloom.errors import InputError
from ganloom.media.pictures import is_still_picture

COLUMNS = {
    "picture": ("image", "img", "picture", "photo", "frame"),
    "sound": ("audio", "sound", "wav", "recording"),
    "label": ("label", "class", "category"),
}
DELIMITERS = ",;\t|"


class Row(NamedTuple):
    picture: str
    sound: str
    label: str | None = None
    is_held_out: bool = False


def text_of(source: Source, name: str) -> str:
    from charset_normalizer import from_bytes

    text = from_bytes(source.read(name), cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"]).best()
    return str(text or "").removeprefix("\ufeff")


def file_finder(source: Source, table: str) -> Callable[[str], str]:
    """From a path as a table has it to the file's name in `source`; unchanged if there is no such file.

    Paths from another machine are matched by their longest tail, and bare names anywhere if unique.
    """

    def key(path: str) -> str:
        return unicodedata.normalize("NFC", posixpath.normpath(path.replace("\\", "/"))).lower()

    exact, known = set(source.names), {key(name): name for name in source.names}
    by_base: dict[str, list[str]] = {}
    for name in source.names:
        by_base.setdefault(posixpath.basename(key(name)), []).append(name)

    def find(path: str) -> str:
        if (beside := posixpath.join(posixpath.dirname(table), path)) in exact:
            return beside
        parts = key(path).split("/")
        tails = (key(beside), *("/".join(parts[n:]) for n in range(len(parts))))
        alike = by_base.get(parts[0], []) if len(parts) == 1 else []
        return next((known[tail] for tail in tails if tail in known), alike[0] if len(alike) == 1 else path)

    return find


def read_csv(source: Source, name: str, skipped: dict[str, str]) -> list[Row]:
    """Columns are image, audio and optionally label, in that order unless a header names them."""
    text, find = text_of(source, name), file_finder(source, name)
    try:
        tables = [_cells(text, delimiter) for delimiter in DELIMITERS]
    except csv.Error as error:
        raise InputError(f"{source.path / name} is not a CSV: {error}. Save it again as CSV.") from None
    table = max(
        tables, key=lambda rows: sum(any(map(is_still_picture, row)) and len(row) > 1 for row in rows)
    )
    first = next((n for n, row in enumerate(table) if any(map(is_still_picture, row))), None)
    if first is None:
        raise InputError(f"{source.path / name} names no picture. Give it the columns image,audio[,label].")
    at = next(filter(None, map(_columns, table[:first])), None)
    if at is None:
        used = [n for n, cell in enumerate(table[first]) if cell]
        picture = next(n for n in used if is_still_picture(table[first][n]))
        at = {"picture": picture} | dict(
            zip(("sound", "label"), (n for n in used if n != picture), strict=False)
        )

    rows = []
    for number, cells in enumerate(table[first:], start=first + 1):
        values = {column: cells[n] if n < len(cells) else "" for column, n in at.items()}
        if missing := [column for column in ("picture", "sound", *at) if not values.get(column)]:
            if any(cells):
                skipped[f"{name}, row {number}"] = f"it has no {missing[0]}"
        elif not _columns(cells):  # a header may be repeated
            rows.append(Row(find(values["picture"]), find(values["sound"]), values.get("label")))
    return rows


def _cells(text: str, delimiter: str) -> list[list[str]]:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


def _columns(header: list[str]) -> dict[str, int] | None:
    at: dict[str, int] = {}
    for number, cell in enumerate(header):
        for column, words in COLUMNS.items():
            if cell.lower().startswith(words) and "." not in cell:
                at.setdefault(column, number)
    return at if {"picture", "sound"} <= at.keys() else None


def read_lists(source: Source) -> list[Row]:
    """Text files of "path number" lines, a picture list and a sound list for each split, aligned by line.

    Splits whose path or list has "val" or "test" in its name are held out. Empty if there are no lists.
    """
    lists: dict[bool, list[tuple[str, list[tuple[str, str]]]]] = {True: [], False: []}
    for name in source.names:
        if name.lower().endswith(".txt"):
            lines = filter(None, map(str.strip, text_of(source, name).splitlines()))
            matches = [re.fullmatch(r"(.+\.\w+)\s+([0-9]+)", line) for line in lines]
            if matches and all(matches):
                find = file_finder(source, name)
                entries = [(find(match[1]), match[2]) for match in matches if match]
                lists[is_still_picture(entries[0][0])].append((name, entries))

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
