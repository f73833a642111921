"""report.html: one file that needs no network and no other file."""

import base64
import io
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image
from torch import Tensor

from ganloom.media.marking import xmp_packet
from ganloom.media.pictures import to_pil
from ganloom.report.charts import HEIGHT, WIDTH, make_charts

MOST_PREVIEWS = 24  # of one name, spread over the run
LONGEST_SIDE = 1280


class Page:
    def __init__(self, title: str, data_preview: Tensor | None) -> None:
        environment = Environment(
            loader=PackageLoader("ganloom.report", "."), autoescape=True, undefined=StrictUndefined
        )
        self.template = environment.get_template("report.html.jinja")
        self.title = title
        self.data_preview = None if data_preview is None else _embed_picture(to_pil(data_preview), xmp=b"")
        self.embedded: dict[Path, str] = {}

    def render(
        self,
        *,
        status: str,
        step: int,
        data_summary: str,
        warnings: Sequence[str],
        previews: Sequence[tuple[int, str, Path]],
        rows: Sequence[Mapping[str, Any]],
        settings: Mapping[str, Any],
    ) -> str:
        series: dict[str, list[tuple[int, Path]]] = {}
        for preview_step, name, path in previews:
            series.setdefault(name, []).append((preview_step, path))
        series = {name: _spread(items) for name, items in series.items()}
        self.embedded = {
            path: self.embedded.get(path) or _embed_file(path)
            for items in series.values()
            for _, path in items
        }
        scored: Mapping[str, Any] = next(
            (row for row in reversed(rows) if any(name.startswith("score/") for name in row)), {}
        )
        latest = rows[-1] if rows else {"seconds": 0}
        return self.template.render(
            title=self.title,
            status=status,
            step=step,
            elapsed=timedelta(seconds=round(latest["seconds"])),
            data_summary=data_summary,
            data_preview=self.data_preview,
            warnings=list(dict.fromkeys(warnings)),
            previews={
                name: [(at, self.embedded[path]) for at, path in items] for name, items in series.items()
            },
            scores={
                name.removeprefix("score/"): value
                for name, value in scored.items()
                if name.startswith("score/")
            },
            charts=make_charts(rows),
            chart_size=(WIDTH, HEIGHT),
            settings=settings,
        )


def _spread(items: list[tuple[int, Path]]) -> list[tuple[int, Path]]:
    """Every second, fourth, ... and the newest. Powers of two keep the choice steady as the run grows."""
    stride = 1
    while len(items) > stride * MOST_PREVIEWS:
        stride *= 2
    return [*items[:-1:stride], items[-1]]


def _embed_file(path: Path) -> str:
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
