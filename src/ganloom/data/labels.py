"""Each picture's class: from NVIDIA's dataset.json, from Hugging Face's metadata, or from its folder."""

import csv
import io
import json
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from ganloom.base.errors import InputError, composed, converting, folded
from ganloom.data.sources import Source
from ganloom.data.tables import file_finder, text_of

TABLES = ("dataset.json", "metadata.csv", "metadata.jsonl")
LABEL_COLUMNS = ("label", "class", "labels", "category")


def tables_in(source: Source) -> list[str]:
    return [name for name in source.names if posixpath.basename(name).lower() in TABLES]


def read_labels(
    source: Source, names: list[str], tables: list[str], merge: bool, warnings: list[str]
) -> dict[str, str]:
    """For those of `names` that have a class. A table that gives classes overrules the folders.

    With `merge`, a class's spellings become one. Folders that differ in case were made so, and stay apart.
    """
    listed: dict[str, str] = {}
    for table in tables:
        find = file_finder(source, table)
        with converting(source.path / table, "a table of labels", "Repair it, or remove it."):
            listed |= {
                find(file): str(label)
                for file, label in _rows(table, text_of(source.read(table)))
                if label not in (None, "")
            }
    if listed:
        listed = {name: listed[name] for name in names if name in listed}
        usual = usual_spellings(listed.values(), "--pictures.merge-labels", warnings) if merge else {}
        return {name: usual.get(label, label) for name, label in listed.items()}
    root = posixpath.commonpath([posixpath.dirname(name) for name in names])
    folders = {
        name: name.removeprefix(root).lstrip("/").rpartition("/")[0].partition("/")[0] for name in names
    }
    if tables and all(re.fullmatch(r"\d{5}", folder) for folder in folders.values()):
        return {}  # NVIDIA's layout, whose folders only store the files
    if any(folders.values()) and (stray := next((name for name in names if not folders[name]), None)):
        raise InputError(
            f"{source.path / stray} is not in a class's folder. "
            "For labels, put every picture in one of at least two sub-folders."
        )
    return {name: composed(folder) if merge else folder for name, folder in folders.items() if folder}


def usual_spellings(labels: Iterable[str], flag: str, warnings: list[str]) -> dict[str, str]:
    """For each label as it was typed, the commonest of those that differ from it only in case or encoding."""
    counts = Counter(labels)
    plain = {label: composed(label.replace("\xa0", " ")).strip() or label for label in counts}
    # Single letters keep their case, since A and a are different classes in an alphabet.
    keys = {label: folded(name) if len(name) > 1 else name for label, name in plain.items()}
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for label in sorted(counts):
        groups[keys[label]][plain[label]] += counts[label]
    usual = {key: group.most_common(1)[0][0] for key, group in groups.items()}
    if merged := [
        f"{name} as {usual[key]} ({count:,})"
        for key, group in groups.items()
        for name, count in group.items()
        if name != usual[key]
    ]:
        warnings.append(
            f"Labels that differ only in case are one class: {', '.join(merged[:10])}. "
            f"To keep them apart, give {flag} false."
        )
    return {label: usual[key] for label, key in keys.items()}


def _rows(table: str, text: str) -> Iterable[tuple[str, Any]]:
    if table.lower().endswith(".json"):
        rows = json.loads(text).get("labels") or []
        if any(isinstance(label, list) for _, label in rows):
            raise ValueError("its labels are vectors, and ganloom takes one class for each picture")
        return rows
    if table.lower().endswith(".jsonl"):
        records = [json.loads(line) for line in text.splitlines() if line.strip()]
    else:
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        cells = csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter, restkey="", restval="")
        records = [
            {str(key).strip().lower(): from_cell(str(value)) for key, value in row.items()} for row in cells
        ]
    column = next((name for name in LABEL_COLUMNS if records and name in records[0]), None)
    return [(record["file_name"], record.get(column)) for record in records] if column else []


def as_cell(text: str) -> str:
    """So that a spreadsheet shows it, and does not take it for a formula."""
    return f"'{text}" if text.startswith(tuple("=+-@\t\r'")) else text


def from_cell(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if as_cell(cell[1:]) == cell else cell


def as_folder_name(label: str) -> str:
    return re.sub(r'^\.|[. ]$|[/\\:*?"<>|\x00-\x1f]', "_", label)


def folder_names(labels: Iterable[str]) -> dict[str, str]:
    """One for each label, which every file system tells from the others."""
    names, taken = {}, set()
    for label in labels:
        name = as_folder_name(label)
        while name.casefold() in taken:
            name += "_"
        names[label] = name
        taken.add(name.casefold())
    return names
