"""What a set's tables say of its pictures: Hugging Face's metadata, NVIDIA's dataset.json, or one's own."""

import json
import posixpath
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from ganloom.base.errors import InputError, converting
from ganloom.base.files import decoded
from ganloom.data.sources import Source
from ganloom.data.splits import names_held_out
from ganloom.data.tables import (
    JSON_LINES,
    Row,
    Table,
    cell_of,
    file_finder,
    from_cell,
    is_file_name,
    table_in,
)

STANDARD_TABLES = ("dataset.json", "metadata.csv", "metadata.jsonl")
TABLE_STEMS = ("metadata", "dataset", "label", "labels", "classes", "annotations")  # and each split's name
TABLE_SUFFIXES = (".csv", ".tsv", *JSON_LINES)
SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
FILE_COLUMNS = ("file_name", "file", "path", "file_path", "image", "image_path", "image_name", "image_id")
LABEL_COLUMNS = ("label", "class", "labels", "category", "class_name", "label_name", "class_label", "target")
SPLIT_COLUMNS = ("split", "set", "subset", "partition", "dataset")
CAPTION_COLUMNS = ("text", "caption", "prompt", "description")
NO_LABEL = ("#N/A", "N/A", "n/a", "nan", "NaN", "NULL", "null", "[]")  # as spreadsheets and pandas write it
WITHOUT_TABLES = "To go by the folders instead, give --pictures.labels-from folders."


@dataclass
class Listing:
    labels: dict[str, str] = field(default_factory=dict)
    held_out: set[str] = field(default_factory=set)
    tables: list[str] = field(default_factory=list)
    """Those that were read."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Tables and rows that were of no use, with the reason."""


def standard_tables(source: Source) -> list[str]:
    return [name for name in source.names if posixpath.basename(name).lower() in STANDARD_TABLES]


def tables_in(source: Source) -> list[str]:
    """Those whose names say that they describe the set or, if there are none, all."""
    paths = {name: PurePosixPath(name.lower()) for name in source.names}
    named = [
        name
        for name, path in paths.items()
        if path.suffix in (*TABLE_SUFFIXES, ".json", ".txt")
        and (path.stem in TABLE_STEMS or names_held_out(path.stem) is not None)
        and not re.search(r"\d.*\.(json|txt)$", path.name)  # such as train_001.txt, a picture's caption
    ]
    if any(paths[name].suffix in TABLE_SUFFIXES for name in named):
        return named
    return named + [name for name, path in paths.items() if path.suffix in TABLE_SUFFIXES]


def read_listing(source: Source, pictures: list[str], labelled: bool, column: str | None = None) -> Listing:
    """Unless `labelled`, only for the held-out part, and a table that cannot be read is skipped."""
    listing, finder = Listing(), _Finder(source, pictures)
    origins: dict[str, str] = {}  # the row that gave each label
    for name in tables_in(source):
        try:
            table, rows = _rows_by_file(source, name, finder.near(name), listing, labelled)
        except InputError as error:
            if labelled:
                raise
            listing.skipped[name] = str(error).removeprefix(str(source.path / name)).lstrip(", ")
            continue
        if not rows:
            continue
        listing.tables.append(name)
        listing.held_out |= _held_out(table, rows)
        if not labelled:
            continue
        if (at := _label_column(table, rows, finder.near(name), column)) is None:
            listing.skipped[name] = "it gives no classes"
            continue
        for file, row in rows:
            if label := _label(table, row, at):
                if (before := listing.labels.setdefault(file, label)) != label:
                    cause = f"it gives {file} the class {label}, and {origins[file]} gives it {before}."
                    raise table.refusal(row, f"{cause} Keep one row for each picture.")
                origins.setdefault(file, f"row {row.number} of {name}")
    if labelled and not listing.labels:
        for name in (name for name in source.names if name.lower().endswith(SPREADSHEETS)):
            raise InputError(f"{source.path / name} is a spreadsheet. Save it as CSV. {WITHOUT_TABLES}")
    return listing


def literal_labels(source: Source) -> dict[str, str]:
    """Of the standard tables whose first line has `file_name` and a label column. Nothing is checked."""
    labels: dict[str, str] = {}
    for name in standard_tables(source):
        table, find = _read(source, name, is_file_name, strict=False), file_finder(source, name)
        header = [cell.lower() for cell in table.header] if table.header_row <= 1 else []
        if "file_name" in header and (column := next((c for c in LABEL_COLUMNS[:4] if c in header), None)):
            for row in table.rows:
                file, label = (row.cell(header.index(key)) for key in ("file_name", column))
                labels |= {find(from_cell(file)): from_cell(label)} if label else {}
    return labels


class _Finder:
    """From a cell to the picture that it names, with or without its suffix."""

    def __init__(self, source: Source, pictures: list[str]) -> None:
        self.source = source
        self.pictures = sorted({*pictures, *filter(is_file_name, source.names)})  # the unreadable ones too
        self.within = cache(self._within)

    def _within(self, folder: str) -> Callable[[str], str | None] | None:
        start, end = (bisect_left(self.pictures, folder + mark) for mark in "/0")  # "0" follows "/"
        if not (names := self.pictures[start:end] if folder else self.pictures):
            return None
        stems = Counter(posixpath.splitext(name)[0] for name in names)
        known = {stem: name for name in names if stems[stem := posixpath.splitext(name)[0]] == 1}
        known |= {name: name for name in names}
        find = file_finder(self.source, posixpath.join(folder, "table"), known)
        return lambda cell: known.get(find(cell))

    def near(self, table: str) -> Callable[[str], str | None]:
        """A bare name means a picture of the table's own folder, since train/ and val/ may both have it."""
        folder = posixpath.dirname(table)
        own, anywhere = self.within(folder), self.within("")
        assert anywhere

        def find(cell: str) -> str | None:
            if not (cell := from_cell(cell).replace("\\", "/")):
                return None
            if own and ((found := own(cell)) or "/" not in cell):
                return found
            return anywhere(posixpath.join(folder, cell)) or anywhere(cell)

        return cache(find)


def _read(source: Source, name: str, names_file: Callable[[str], bool], strict: bool = True) -> Table:
    if not name.lower().endswith(".json"):
        headers = (*FILE_COLUMNS, *LABEL_COLUMNS)
        spaces = name.lower().endswith(".txt")
        return table_in(source, name, headers=headers, names_file=names_file, spaces=spaces, strict=strict)
    with converting(path := source.path / name, "a table of labels", "Repair it, or remove it."):
        try:
            content = json.loads(decoded(source.read(name), path))
        except OSError as error:
            raise ValueError(error) from None
        if isinstance(content, dict):
            content = content.get("labels", content) or []
        header = ["file_name", "label"]
        rows: list[Any] = list(content.items() if isinstance(content, dict) else content)
        if rows and isinstance(rows[0], dict):
            header = list(rows[0])
            rows = [[row.get(key) for key in header] for row in rows]
        rows = [row if isinstance(row, list | tuple) else [row] for row in rows]
        return Table(path, header, [Row(n, list(map(cell_of, row))) for n, row in enumerate(rows, 1)])


def _rows_by_file(
    source: Source, name: str, find: Callable[[str], str | None], listing: Listing, labelled: bool
) -> tuple[Table, list[tuple[str, Row]]]:
    """The rows that name a picture of the set. The others go into `listing.skipped`."""
    table = _read(source, name, lambda cell: is_file_name(cell) or bool(find(cell)))
    at = _file_column(table, find)
    if at is None:
        named = ((row, cell) for row in table.rows for cell in row.cells if is_file_name(cell))
        for row, cell in named if labelled else ():
            cause = f"it names {cell}, and neither that nor any other row's picture is in the data."
            raise table.refusal(row, f"{cause} Give paths from the table's folder. {WITHOUT_TABLES}")
        if (
            labelled
            and table.rows
            and not name.lower().endswith((".json", ".txt"))
            and _expects_labels(table)
        ):
            raise InputError(
                f"{table.path} has no column that names the pictures. {_columns_of(table)} "
                f"Add a column file_name. {WITHOUT_TABLES}"
            )
        if labelled and not table.rows and not name.lower().endswith(".json"):  # NVIDIA's may have no labels
            raise InputError(f"{table.path} has no rows. Export it again, or remove it.")
        if table.rows:
            listing.skipped[name] = "it lists none of the pictures"
        return table, []
    for row in table.rows if labelled else ():
        if not find(cell := row.cell(at)):
            cause = f"{cell} is not in the data, or is there twice" if cell else "it names no picture"
            listing.skipped[f"{name}, row {row.number}"] = cause
    return table, [(file, row) for row in table.rows if (file := find(row.cell(at)))]


def _expects_labels(table: Table) -> bool:
    return bool(table.columns(*LABEL_COLUMNS)) or table.path.name.lower() in STANDARD_TABLES


def _file_column(table: Table, find: Callable[[str], str | None]) -> int | None:
    """Names with a suffix count first, since a row's number or its class may be the stem of a file too."""
    named, labels = table.columns(*FILE_COLUMNS), table.columns(*LABEL_COLUMNS)
    cells = {(n, cell) for row in table.rows for n, cell in enumerate(row.cells) if find(cell)}
    counts = Counter(n for n, _ in cells if n not in labels)
    suffixed = {n for n, cell in cells if is_file_name(cell)}
    return max(sorted(counts), key=lambda n: (n in suffixed, n in named, counts[n]), default=None)


def _columns_of(table: Table) -> str:
    if not table.header:
        return f"It has {table.width} columns and no header."
    return f"Its columns are {', '.join(filter(None, table.header[:30]))}."


def _label_column(
    table: Table, rows: list[tuple[str, Row]], find: Callable[[str], str | None], asked: str | None
) -> int | None:
    """None for a table of only files, splits and captions."""
    if asked and table.columns(asked):
        return table.columns(asked)[0]
    if names_held_out(table.path.stem) and all(len(row.cells) == 1 for _, row in rows):
        return None  # a competition's test.csv
    filled = {n for _, row in rows for n, cell in enumerate(row.cells) if cell}
    filled -= {_file_column(table, find), _split_column(table, rows), *table.columns(*CAPTION_COLUMNS)}
    if not asked and (empty := table.columns(*LABEL_COLUMNS)) and not filled.intersection(empty):
        raise InputError(
            f"{table.path} has nothing in its column {table.header[empty[0]]}. Fill it in. {WITHOUT_TABLES}"
        )
    if not filled and not (asked and table.width > 1):
        return None
    if asked and not table.header and asked.isdecimal() and int(asked) - 1 in filled:
        return int(asked) - 1
    named = [n for n in table.columns(*LABEL_COLUMNS) if n in filled] if table.header else sorted(filled)
    # A class's name beside its number is one column twice.
    combinations = {tuple(row.cell(n) for n in named) for _, row in rows}
    if named and not asked and all(len(set(own)) == len(own) for own in zip(*combinations, strict=True)):
        return min(named, key=lambda n: all(row.cell(n).isdecimal() for _, row in rows))
    problem = (
        f"no column {asked}"
        if asked
        else "several columns that could hold the classes"
        if named
        else "no column named label or class"
    )
    raise InputError(
        f"{table.path} has {problem}. {_columns_of(table)} Give the {'name' if table.header else 'number'} "
        f"of the one with the classes as --pictures.label-column. {WITHOUT_TABLES}"
    )


def _label(table: Table, row: Row, column: int) -> str:
    if (label := from_cell(row.cell(column))) in NO_LABEL:
        return ""
    if listed := re.fullmatch(r"\[\s*(?:'([^']*)'|\"([^\"]*)\"|(\d+))\s*\]", label):
        return listed[1] or listed[2] or listed[3] or ""
    if re.fullmatch(r"\[[\s'\"\d.-].*\]|\{.*\}", label):
        raise table.refusal(row, f"its label is {label[:40]}. Give one class, and not lists or vectors.")
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", label)  # pandas writes 1.0 in a column that has a gap


def _split_column(table: Table, rows: list[tuple[str, Row]]) -> int | None:
    def names_splits(column: int) -> bool:
        return any(names_held_out(word) is not None for word in {row.cell(column) for _, row in rows})

    return next(filter(names_splits, table.columns(*SPLIT_COLUMNS)), None)


def _held_out(table: Table, rows: list[tuple[str, Row]]) -> set[str]:
    """By a column such as `split`, or else by the table's own name, such as val.csv."""
    at = _split_column(table, rows)
    return {file for file, row in rows if names_held_out(table.path.stem if at is None else row.cell(at))}
