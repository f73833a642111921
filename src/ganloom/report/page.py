"""report.html: one file that needs no network and no other file."""

import base64
import io
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from ganloom.config.resolve import flatten
from ganloom.files import write_atomically
from ganloom.media.marking import xmp_packet
from ganloom.media.pictures import to_pil
from ganloom.report.card import model_card, write_card
from ganloom.report.charts import HEIGHT, WIDTH, make_charts
from ganloom.runs.callbacks import Callback, Preview, Run
from ganloom.runs.record import Record
from ganloom.storage.folder import RunFolder

MOST_PREVIEWS = 24  # of one name, spread over the run
LONGEST_SIDE = 1280


class Report(Callback):
    """It also keeps the model card up to date."""

    def __init__(self, record: Record) -> None:
        environment = Environment(
            loader=PackageLoader("ganloom.report", "."), autoescape=True, undefined=StrictUndefined
        )
        self.template, self.record = environment.get_template("report.html.jinja"), record
        self.embedded: dict[Path, str] = {}

    def on_start(self, run: Run) -> None:
        picture = run.recipe.data.preview
        self.data_preview = None if picture is None else _embed_picture(to_pil(picture), xmp=b"")
        self._write(run)

    def on_preview(self, run: Run, previews: Mapping[str, Preview]) -> None:
        self._write(run)

    def on_end(self, run: Run) -> None:
        self._write(run)

    def _write(self, run: Run) -> None:
        folder = RunFolder(run.folder)
        write_atomically(folder.report, self._render(run, folder).encode(errors="replace"))
        write_card(folder.card, model_card(self.record, run.recipe.data.summary, run.history, run.warnings))

    def _render(self, run: Run, folder: RunFolder) -> str:
        series: dict[str, list[tuple[int, Path]]] = {}
        for step, name, path in folder.previews():
            if step <= run.step:
                series.setdefault(name, []).append((step, path))
        series = {name: _spread(items) for name, items in series.items()}
        self.embedded = {
            path: self.embedded.get(path) or embedded_file(path)
            for items in series.values()
            for _, path in items
        }
        scored: Mapping[str, Any] = next(
            (row for row in reversed(run.history) if any(name.startswith("score/") for name in row)), {}
        )
        return self.template.render(
            title=f"{self.record.recipe}: {run.folder.resolve().name}",
            status=run.state,
            step=run.step,
            elapsed=timedelta(seconds=round(run.seconds)),
            data_summary=run.recipe.data.summary,
            data_preview=self.data_preview,
            warnings=list(dict.fromkeys(run.warnings)),
            previews={
                name: [(at, self.embedded[path]) for at, path in items] for name, items in series.items()
            },
            scores={
                name.removeprefix("score/"): value
                for name, value in scored.items()
                if name.startswith("score/")
            },
            charts=make_charts(run.history),
            chart_size=(WIDTH, HEIGHT),
            settings=flatten(self.record.settings | {"version": self.record.versions}),
        )


def _spread(items: list[tuple[int, Path]]) -> list[tuple[int, Path]]:
    """Every second, fourth, ... and the newest. Powers of two keep the choice steady as the run grows."""
    stride = 1
    while len(items) > stride * MOST_PREVIEWS:
        stride *= 2
    return [*items[:-1:stride], items[-1]]


def embedded_file(path: Path) -> str:
    if kind := {".mp4": "video/mp4", ".wav": "audio/wav"}.get(path.suffix):
        return f"data:{kind};base64," + base64.b64encode(path.read_bytes()).decode()
    try:
        with Image.open(path) as image:
            return _embed_picture(image, xmp_packet(edited=False).encode())
    except OSError:  # a damaged preview is no reason to stop training
        return ""


def _embed_picture(image: Image.Image, xmp: bytes) -> str:
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    file = io.BytesIO()
    image.save(file, "WEBP", quality=92, method=2, xmp=xmp)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()
