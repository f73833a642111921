"""The one reader of tables that list files, and the files that their cells name."""

import csv
import io
import json
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ganloom.base.errors import InputError, cause_of
from ganloom.base.files import decoded
from ganloom.data.sources import Source
from ganloom.media.kinds import medium_by_name

DELIMITERS = "\t|;,"  # on a tie the first wins, which is the rarest within a cell
JSON_LINES = (".jsonl", ".ndjson")
SAMPLED_LINES, LONGEST_SAMPLED = 200, 10_000  # to find the delimiter
MOST_COLUMNS = 1000  # of JSON lines, where each row could bring new ones
QUOTE_HINT = 'Close or remove the quote. Within a quoted cell, write a quote twice, as in "5"" disk".'


@dataclass(frozen=True)
class Row:
    number: int
    """Of the line on which it begins, from 1."""
    cells: list[str]
    """Stripped, and without the empty ones at the end."""

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    """As it was typed. Empty if there is none."""
    rows: list[Row]
    """Without titles, empty rows and repeated headers."""
    header_row: int = 0

    @property
    def width(self) -> int:
        return len(self.header) or max((len(row.cells) for row in self.rows), default=0)

    def columns(self, *names: str) -> list[int]:
        """Those whose header is one of `names` in any spelling, in the order of `names`."""
        keys = list(map(header_key, self.header))
        wanted = dict.fromkeys(map(header_key, names))
        return [column for name in wanted for column, key in enumerate(keys) if key == name]

    def refusal(self, row: Row, cause_and_remedy: str) -> InputError:
        return _refusal(self.path, row.number, cause_and_remedy)


def header_key(name: str) -> str:
    """The same for `file_name`, `File Name` and `filename:`."""
    return re.sub(r"[\W_]", "", plain(name).casefold())


def is_file_name(cell: str) -> bool:
    return medium_by_name(cell) is not None


def table_in(source: Source, name: str, **options: Any) -> Table:
    """`read_table` for a file of a folder or an archive."""
    try:
        content = source.read(name)
    except OSError as error:
        raise InputError(f"Cannot read {source.path / name}: {cause_of(error)}. Restore it.") from None
    return read_table(content, source.path / name, **options)


def read_table(
    content: bytes,
    path: Path,
    *,
    headers: Collection[str] = (),
    names_file: Callable[[str], bool] = is_file_name,
    spaces: bool = False,
    strict: bool = True,
) -> Table:
    """CSV in any usual delimiter or, by the suffix of `path`, JSON lines.

    The header stands above the first row with a cell that `names_file`: it is the row with the most of the
    expected `headers`, or else the widest. With `spaces`, they separate the cells if nothing else does.
    Without `strict`, a stray quote takes in the rows after it, and a row may be wider than the header.
    """
    text = decoded(content, path).rstrip("\0\x1a")  # padding, and the end mark of DOS
    if path.suffix.lower() in JSON_LINES:
        return _json_lines(text, path)
    if declared := re.match(r'(?i)"?sep=([^\w\n"])"?[,;\t]*\n', text):  # Excel's
        text, delimiter = "\n" + text[declared.end() :], declared[1]
    else:
        delimiter = _delimiter(text, spaces)
    rows = list(_rows(text, delimiter, path, strict))
    table = _with_header(path, rows, {*map(header_key, headers)}, names_file)
    for row in table.rows if strict and table.header else ():
        if len(row.cells) > table.width:
            raise table.refusal(
                row,
                f"it has {len(row.cells)} cells, and the header has {table.width}. "
                f"Name every column, and put quotes around a cell that holds {delimiter!r}.",
            )
    return table


def _refusal(path: Path, number: int, cause_and_remedy: str) -> InputError:
    return InputError(f"{path}, row {number}: {cause_and_remedy}")


def _delimiter(text: str, spaces: bool) -> str:
    """The one that sets the most file names apart and, after that, gives the most lines one width."""
    lines = [line[:LONGEST_SAMPLED] for line in islice(filter(str.strip, io.StringIO(text)), SAMPLED_LINES)]

    def split(delimiter: str) -> list[list[str]]:  # each line alone, so that a stray quote spoils only one
        rows = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines)
        return [cells for cells in rows if len(cells) > 1]

    def fit(delimiter: str) -> tuple[int, int]:
        rows = split(delimiter)
        files = sum(is_file_name(cell.strip()) for cells in rows for cell in cells)
        return files, max(Counter(map(len, rows)).values(), default=0)

    best = max(DELIMITERS, key=fit)
    return " " if spaces and 2 * len(split(best)) < len(lines) else best


def _rows(text: str, delimiter: str, path: Path, strict: bool) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for cells in reader:
            if strict and reader.line_num > number and _holds_rows(cells, delimiter):
                cause = f"a quote that opens here takes in the rows down to {reader.line_num}."
                raise _refusal(path, number, f"{cause} {QUOTE_HINT}")
            row = _row(number, cells)
            if any("\0" in cell for cell in row.cells):
                raise _refusal(path, number, "it is not plain text. Save the table as CSV in UTF-8.")
            if row.cells:
                yield row
            number = reader.line_num + 1
    except csv.Error as error:
        raise _refusal(path, number, f"a quote does not end with its cell ({error}). {QUOTE_HINT}") from None


def _row(number: int, cells: list[str]) -> Row:
    cells = [cell.strip().strip("\0") for cell in cells]  # fixed-width exports pad with zeros
    while cells and not cells[-1]:
        cells.pop()
    return Row(number, cells)


def _holds_rows(cells: list[str], delimiter: str) -> bool:
    """Two stray quotes make a valid cell of all between them. Unlike a caption's, its lines are rows."""
    broken = [cell for cell in cells if "\n" in cell]
    pieces = (piece for cell in broken for piece in cell.replace("\n", delimiter).split(delimiter))
    if any(is_file_name(piece.strip(' "')) for piece in pieces):
        return True
    lines = delimiter.join(cells).split("\n")
    return not any(map(is_file_name, cells)) and all(delimiter in line for line in lines)


def _with_header(path: Path, rows: list[Row], expected: set[str], names_file: Callable[[str], bool]) -> Table:
    def known(row: Row) -> int:
        return len(expected.intersection(map(header_key, row.cells)))

    first = next((n for n, row in enumerate(rows) if any(map(names_file, row.cells))), None)
    # A title can name a file too, so an expected header counts wherever it is among the first rows.
    likely = [row for row in rows[:SAMPLED_LINES] if known(row) > 1][:1]
    above = likely or (rows[:first] if first is not None else list(filter(known, rows[:SAMPLED_LINES]))[:1])
    if not above:
        return Table(path, [], rows)
    header = max(above, key=lambda row: (known(row), sum(map(bool, row.cells)), row.number))
    if first and not known(header) and len(header.cells) == 1 < len(rows[first].cells):  # only a title
        return Table(path, [], rows[first:])
    body = [row for row in rows if row.number > header.number and row.cells != header.cells]
    return Table(path, header.cells, body, header.number)


def _json_lines(text: str, path: Path) -> Table:
    columns: dict[str, int] = {}
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            cells = {columns.setdefault(key, len(columns)): cell_of(value) for key, value in record.items()}
        except (ValueError, RecursionError, AttributeError) as error:
            cause = f" ({error.msg})" if isinstance(error, json.JSONDecodeError) else ""
            raise _refusal(
                path, number, f"it is not a JSON object{cause}. Write one whole object on each line."
            ) from None
        if len(columns) > MOST_COLUMNS:
            raise _refusal(path, number, f"there are over {MOST_COLUMNS} keys. Give each row the same ones.")
        if (row := _row(number, [cells.get(column, "") for column in range(len(columns))])).cells:
            rows.append(row)
    return Table(path, list(columns), rows)


def cell_of(value: Any) -> str:
    """A JSON value as text. Null is an empty cell."""
    return "" if value is None else str(value)


def as_cell(text: str) -> str:
    """So that a spreadsheet shows it, and does not take it for a formula."""
    return f"'{text}" if text.startswith(tuple("=+-@\t\r'")) else text


def from_cell(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if as_cell(cell[1:]) == cell else cell


def plain(text: str) -> str:
    """So that spellings which look the same are the same."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def file_finder(source: Source, table: str, among: Collection[str] | None = None) -> Callable[[str], str]:
    """From a path as a table has it to the file's name in `source`; unchanged if there is no such file.

    Paths from another machine are matched by their longest tail, and bare names anywhere if unique.
    `among` are the names to choose from, if not all.
    """

    def key(path: str) -> str:
        return plain(posixpath.normpath(path.replace("\\", "/"))).lower()

    names = source.names if among is None else among
    exact, known = set(names), {key(name): name for name in names}
    by_base: dict[str, list[str]] = {}
    for name in names:
        by_base.setdefault(posixpath.basename(key(name)), []).append(name)

    def find(path: str) -> str:
        if (beside := posixpath.join(posixpath.dirname(table), path)) in exact:
            return beside
        parts = key(path).split("/")
        tails = (key(beside), *("/".join(parts[n:]) for n in range(len(parts))))
        alike = by_base.get(parts[0], []) if len(parts) == 1 else []
        return next((known[tail] for tail in tails if tail in known), alike[0] if len(alike) == 1 else path)

    return find
