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
    """A row for each fact, each score and each setting that differs, and a column for each run or group."""
    facts = [
        {
            "": run["run"],
            "recipe": run["recipe"],
            "method": run["method"] or run["settings"].get("method", ""),
            "paper": run["paper"] or "",
            "departures": "; ".join(run["departures"]) or ("none" if run["paper"] else ""),
            "seeds": ", ".join(map(str, run.get("seeds") or [run["settings"].get("seed", "")])),
            "steps": f"{run['steps']:,}",
            "time": str(timedelta(seconds=round(run["seconds"]))),
        }
        | shown_scores(run["scores"], False)
        for run in runs
    ]
    rows = [[name, *(own.get(name, "") for own in facts)] for name in dict.fromkeys(chain(*facts))]
    settings = [
        [f"--{name}" if name in facts[0] else name, *(str(run["settings"].get(name, "")) for run in runs)]
        for name in differing(runs)
    ]
    return [row for row in rows if any(row[1:])] + settings


def differing(runs: Sequence[Mapping[str, Any]]) -> list[str]:
    """The settings that are not the same in all, but for those that are among the facts."""
    settings = [run["settings"] for run in runs]
    names = (name for name in dict.fromkeys(chain(*settings)) if name not in ("method", "seed"))
    return [name for name in names if len({str(own.get(name, "")) for own in settings}) > 1]
