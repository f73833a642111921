"""A comparison as CSV, Markdown or LaTeX. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import chain

from ganloom.base.errors import printable
from ganloom.base.nested import flatten
from ganloom.data.tables import as_cell
from ganloom.report.grouping import Summary

Rows = Sequence[Sequence[str]]  # the first has the headings

_LATEX = {char: f"\\{char}" for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line's end, it would begin an argument, as would a star
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "-",
}


def as_csv(groups: Sequence[Summary], settings: Sequence[str], cautions: Sequence[str]) -> str:
    """A row for each group, with unrounded numbers. NAME_sd is a score's deviation across seeds."""
    rows = []
    for group in groups:
        scores = {name: value for name, value in flatten(group["scores"]).items() if name != "closest_pairs"}
        if len(group["seeds"]) > 1:
            scores = {re.sub("_spread$", "_sd", name): value for name, value in scores.items()}
        rows.append(
            {fact: group[fact] for fact in ("run", "recipe", "method", "data", "state", "steps", "seconds")}
            | {"seeds": " ".join(map(str, group["seeds"]))}
            | scores
            | {f"setting {name}": group["settings"].get(name) for name in settings}
            | {"cautions": " ".join(cautions)}
        )
    columns = list(dict.fromkeys(chain(*rows)))
    writer = csv.writer(text := io.StringIO())
    for row in (dict(zip(columns, columns, strict=True)), *rows):
        cells = map(row.get, columns)
        writer.writerow(as_cell(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue()


def as_markdown(rows: Rows, notes: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[][\\`*_<>|&~$#]", r"\\\g<0>", printable(text))

    lines = [f"| {' | '.join(map(escaped, row))} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:])]
    return "\n\n".join(["\n".join(lines), *map(escaped, notes)]) + "\n"


def as_latex(rows: Rows, notes: Sequence[str]) -> str:
    """A tabular for the package booktabs, with the notes as a paragraph under it."""

    def escaped(text: str) -> str:
        return printable(text).translate(str.maketrans(_LATEX))

    head, *body = (" & ".join(map(escaped, row)) + r" \\" for row in rows)
    opening = [r"% Needs \usepackage{booktabs}", rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"]
    table = [*opening, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join([*table, "", *map(escaped, notes)]) + "\n"
