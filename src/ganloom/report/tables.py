"""A run's scores, and several runs' facts in a table. This imports no torch."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import chain
from typing import Any

from ganloom.config.settings import Method
from ganloom.report.scores import shown_scores


def latest_scores(
    rows: Sequence[Mapping[str, Any]], evaluations: Sequence[Mapping[str, Any]], step: int
) -> dict[str, Any]:
    """The newest evaluation's of the weights at `step`, or else training's last."""
    scored = [
        {k.removeprefix("score/"): v for k, v in row.items() if k.startswith("score/")}
        for row in rows
        if row["step"] <= step
    ]
    scored += [entry["scores"] for entry in evaluations if entry["step"] == step]
    return next(filter(None, reversed(scored)), {})


def facts_of(method: Method | None, status: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """For a method that is not known here, such as a subclass's, those that the run's `status` has."""
    if method is None:
        unknown: dict[str, Any] = {"method": None, "paper": None, "departures": []}
        return {name: (status or {}).get(name, default) for name, default in unknown.items()}
    return {"method": method.name, "paper": method.paper, "departures": list(method.departures)}


def table_of(runs: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """A row for each fact, each score and each setting that differs, and a column for each run."""
    facts = [
        {
            "": run["run"],
            "recipe": run["recipe"],
            "method": run["method"] or run["settings"].get("method", ""),
            "paper": run["paper"] or "",
            "departures": "; ".join(run["departures"]) or ("none" if run["paper"] else ""),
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
    differing = [row for row in others if len(set(row[1:])) > 1 and row[0] != "method"]
    return [row for row in rows if any(row[1:])] + differing
