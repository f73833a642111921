"""Several runs side by side: a table, and a page with their curves and samples."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from ganloom.base.errors import printable
from ganloom.base.nested import flatten
from ganloom.base.progress import plain_console
from ganloom.config.settings import Method
from ganloom.report.charts import HEIGHT, WIDTH, overlaid_charts
from ganloom.report.rendering import embedded_file, template
from ganloom.report.tables import facts_of, latest_scores
from ganloom.runs.folder import RunFolder
from ganloom.runs.metrics_log import MetricsLog
from ganloom.runs.record import Record
from ganloom.storage.loading import model_step

COLOURS = ("#2f7ed8", "#e0662b", "#2a9d62", "#b052c0", "#c9a227", "#d6455d", "#1fa5b5", "#808080")


def summary_of(path: Path, method_of: Callable[[str, object], Method | None]) -> dict[str, Any]:
    """`method_of` finds a method by its recipe's name and its own."""
    (folder := RunFolder(path)).require_run()
    record, rows, step = Record.read(folder.config), MetricsLog(folder).outline(), model_step(folder)
    status = folder.read_status()
    return {
        "run": str(path),
        "recipe": record.recipe,
        **facts_of(method_of(record.recipe, record.settings.get("method")), status),
        "data": record.data_fingerprint,
        "state": status.get("state", "unknown"),
        "extended_to": record.extended_to,
        "steps": step,
        "seconds": rows[-1]["seconds"] if rows else 0,
        "scores": latest_scores(rows, folder.read_evaluations(), step),
        "settings": flatten(record.settings),
    }


def with_footnotes(rows: list[list[str]]) -> tuple[list[list[str]], list[str]]:
    """The papers and departures are too long for cells, and become sentences."""
    long = {row[0]: row[1:] for row in rows if row[0] in ("paper", "departures")}
    described = zip(rows[0][1:], long.get("paper", []), long.get("departures", []), strict=False)
    notes = [f"{run}: {paper}. Departures: {changes}." for run, paper, changes in described if paper]
    return [row for row in rows if row[0] not in long], notes


def as_text(rows: list[list[str]], notes: Sequence[str]) -> str:
    table, console = Table(box=box.SIMPLE_HEAD, show_edge=False), plain_console()
    for heading in rows[0]:
        table.add_column(Text(printable(heading)), overflow="fold")
    for row in rows[1:]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    if not console.is_terminal:
        console.width = 10_000
    with console.capture() as captured:
        console.print(table, soft_wrap=False)
    return "\n\n".join([captured.get().rstrip(), *map(printable, notes)])


def comparison_page(paths: Sequence[Path], rows: list[list[str]], cautions: Sequence[str]) -> str:
    folders = list(map(RunFolder, paths))
    samples = [[file for _, name, file in folder.previews() if name == "samples"][-1:] for folder in folders]
    return template("comparison").render(
        rows=rows,
        cautions=cautions,
        runs=[
            (str(path), COLOURS[n % len(COLOURS)], list(map(embedded_file, samples[n])))
            for n, path in enumerate(paths)
        ],
        charts=overlaid_charts([MetricsLog(folder).outline() for folder in folders]),
        chart_size=(WIDTH, HEIGHT),
    )
