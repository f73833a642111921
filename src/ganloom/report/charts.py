"""Training curves as coordinates for the report's SVG."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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


def make_charts(rows: Sequence[Mapping[str, Any]]) -> list[Chart]:
    counts = Counter(name for row in rows for name in row if "/" in name)
    return [
        _chart(name, rows) for name in sorted(counts) if counts[name] > 1 or not name.startswith("score/")
    ]


def _chart(name: str, rows: Sequence[Mapping[str, Any]]) -> Chart:
    stride = math.ceil(sum(name in row for row in rows) / MOST_POINTS)
    stages = []
    for _, stage_rows in groupby(rows, key=lambda row: row["stage"]):
        logged = [row for row in stage_rows if name in row]
        chunks = [logged[start : start + stride] for start in range(0, len(logged), stride)]
        if chunks:
            stages.append([(chunk[-1]["step"], fmean(row[name] for row in chunk)) for chunk in chunks])
    values = [value for points in stages for _, value in points]
    lowest, highest = min(values), max(values)

    def x(step: int) -> float:
        return round(WIDTH * step / rows[-1]["step"], 1)

    def y(value: float) -> float:
        return round(HEIGHT * (highest - value) / (highest - lowest), 1) if highest > lowest else HEIGHT / 2

    # The first point is doubled so that a stage with only one still shows, as a dot.
    lines = [" ".join(f"{x(step)},{y(value)}" for step, value in points[:1] + points) for points in stages]
    boundaries = [x(row["step"]) for row, following in pairwise(rows) if row["stage"] != following["stage"]]
    return Chart(name, lines, boundaries, lowest, highest, values[-1])
