"""report.html: one file that needs no network and no other file."""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from ganloom.base.files import dispensable, write_atomically
from ganloom.base.nested import flatten
from ganloom.media.pictures import to_pil
from ganloom.report.card import model_card, write_card
from ganloom.report.charts import HEIGHT, WIDTH, make_charts
from ganloom.report.evaluations import card_with_evaluation, with_evaluation
from ganloom.report.rendering import embedded_file, embedded_picture, template
from ganloom.runs.callbacks import Callback, Preview, Run
from ganloom.runs.folder import RunFolder

MOST_PREVIEWS = 24  # of one name, spread over the run


class Report(Callback):
    """Rewrites the page and the model card at the start, with each preview and at the end."""

    def __init__(self) -> None:
        self.embedded: dict[Path, str] = {}

    def on_start(self, run: Run) -> None:
        picture = run.recipe.data.preview
        self.data_preview = None if picture is None else embedded_picture(to_pil(picture), xmp=b"")
        self._write(run)

    def on_preview(self, run: Run, previews: Mapping[str, Preview]) -> None:
        self._write(run)

    def on_end(self, run: Run) -> None:
        self._write(run)

    def _write(self, run: Run) -> None:
        folder = RunFolder(run.folder)
        with dispensable(folder.report):
            page = with_evaluation(self._render(run, folder), folder)
            write_atomically(folder.report, page.encode(errors="replace"))
        with dispensable(folder.card):
            write_card(folder.card, card_with_evaluation(model_card(run), folder))

    def _render(self, run: Run, folder: RunFolder) -> str:
        series: dict[str, list[tuple[int, Path]]] = {}
        for step, name, path in folder.previews():
            if step <= run.step:
                series.setdefault(name, []).append((step, path))
        series = {name: _subsampled(items) for name, items in series.items()}
        self.embedded = {
            path: self.embedded.get(path) or embedded_file(path)
            for items in series.values()
            for _, path in items
        }
        scored: Mapping[str, Any] = next(
            (row for row in reversed(run.outline) if any(name.startswith("score/") for name in row)), {}
        )
        return template("report").render(
            title=f"{run.record.recipe}: {run.folder.resolve().name}",
            method=run.method,
            status=run.state,
            reason=run.reason,
            conclusion=run.conclusion,
            kept_step=run.kept_step,
            saved_step=run.saved_step,
            step=run.step,
            elapsed=timedelta(seconds=round(run.seconds)),
            data_summary=run.recipe.data.summary,
            data_preview=self.data_preview,
            warnings=[text for text in run.warnings if text != run.reason],
            previews={
                name: [(at, self.embedded[path]) for at, path in items] for name, items in series.items()
            },
            scores={
                name.removeprefix("score/"): value
                for name, value in scored.items()
                if name.startswith("score/")
            },
            charts=make_charts(run.outline),
            chart_size=(WIDTH, HEIGHT),
            settings=flatten(run.record.settings | {"version": run.record.versions}),
        )


def _subsampled(items: list[tuple[int, Path]]) -> list[tuple[int, Path]]:
    """Every second, fourth, ... and the newest. Powers of two keep the choice steady as the run grows."""
    stride = 1
    while len(items) > stride * MOST_PREVIEWS:
        stride *= 2
    return [*items[:-1:stride], items[-1]]
