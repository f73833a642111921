"""Training curves as coordinates for the report's SVG."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby, pairwise
from statistics import fmean
from typing import Any

WIDTH, HEIGHT = 300, 90
MOST_POINTS = 300


@dataclass(frozen=True)
class Chart:
    name: str
    lines: list[str]  # one SVG polyline per stage
    boundaries: list[float]  # x of each change of stage
    lowest: float
    highest: float
    last: float
    end: str  # what the right end of the x axis stands for


def make_charts(rows: Sequence[Mapping[str, Any]]) -> list[Chart]:
    counts = Counter(name for row in rows for name in row if "/" in name)
    return [
        _chart(name, rows) for name in sorted(counts) if counts[name] > 1 or not name.startswith("score/")
    ]


def _chart(name: str, rows: Sequence[Mapping[str, Any]]) -> Chart:
    stride = math.ceil(sum(name in row for row in rows) / MOST_POINTS)
    by_stage = ([row for row in own if name in row] for _, own in groupby(rows, key=lambda row: row["stage"]))
    stages = [_downsampled(logged, name, "step", stride) for logged in by_stage if logged]
    values, end = [value for points in stages for _, value in points], rows[-1]["step"]
    lines = [_line(points, end, min(values), max(values)) for points in stages]
    changes = [row["step"] for row, following in pairwise(rows) if row["stage"] != following["stage"]]
    return Chart(
        name,
        lines,
        [round(WIDTH * step / end, 1) for step in changes],
        min(values),
        max(values),
        values[-1],
        f"step {end:,}",
    )


def overlaid_charts(runs: Sequence[Sequence[Mapping[str, Any]]]) -> list[Chart]:
    """With a line for each run, against the time. It is empty where a run lacks that metric."""
    longest, charts = max((rows[-1]["seconds"] for rows in runs if rows), default=0) or 1, []
    end = str(timedelta(seconds=math.ceil(longest)))
    for name in sorted({name for rows in runs for row in rows for name in row if "/" in name}):
        series = [_downsampled([row for row in rows if name in row], name, "seconds") for rows in runs]
        if all(len(points) < 2 for points in series):  # a single score is no curve, and the table has it
            continue
        values = [value for points in series for _, value in points]
        lines = [_line(points, longest, min(values), max(values)) for points in series]
        charts.append(Chart(name, lines, [], min(values), max(values), values[-1], end))
    return charts


def _downsampled(
    rows: list[Mapping[str, Any]], name: str, axis: str, stride: int = 0
) -> list[tuple[float, float]]:
    stride = stride or math.ceil(len(rows) / MOST_POINTS) or 1
    chunks = (rows[start : start + stride] for start in range(0, len(rows), stride))
    return [(chunk[-1][axis], fmean(row[name] for row in chunk)) for chunk in chunks]


def _line(points: list[tuple[float, float]], end: float, lowest: float, highest: float) -> str:
    """The first point is doubled, so that a line with only one still shows, as a dot."""

    def y(value: float) -> float:
        return HEIGHT * (highest - value) / (highest - lowest) if highest > lowest else HEIGHT / 2

    return " ".join(f"{WIDTH * x / end:.1f},{y(value):.1f}" for x, value in points[:1] + points)
