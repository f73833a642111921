"""A run's scores, and several runs' facts in a table. This imports no torch."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import chain
from typing import Any

from ganloom.report.scores import shown_scores


def latest_scores(
    rows: Sequence[Mapping[str, Any]], evaluations: Sequence[Mapping[str, Any]], step: int
) -> dict[str, Any]:
    """The newest evaluation's of the weights at `step`, or else training's last."""
    scored = [{k.removeprefix("score/"): v for k, v in row.items() if k.startswith("score/")} for row in rows]
    scored += [entry["scores"] for entry in evaluations if entry["step"] == step]
    return next(filter(None, reversed(scored)), {})


def table_of(runs: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """A row for each fact, each score and each setting that differs, and a column for each run."""
    facts = [
        {
            "": run["run"],
            "recipe": run["recipe"],
            "steps": f"{run['steps']:,}",
            "time": str(timedelta(seconds=round(run["seconds"]))),
        }
        | shown_scores(run["scores"], False)
        for run in runs
    ]
    settings = [run["settings"] for run in runs]
    rows = [[name, *(own.get(name, "") for own in facts)] for name in dict.fromkeys(chain(*facts))]
    others = (
        [name, *(str(own.get(name, "")) for own in settings)] for name in dict.fromkeys(chain(*settings))
    )
    return rows + [row for row in others if len(set(row[1:])) > 1]
