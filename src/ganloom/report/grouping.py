"""Runs that differ only in their seed as one, and what keeps runs from being compared."""

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from statistics import fmean, stdev
from typing import Any

from ganloom.runs.resuming import ADJUSTABLE

Summary = Mapping[str, Any]  # of a run, or of a group

# They change at most the rounding.
INCIDENTAL = ("seed", *(pattern for pattern in ADJUSTABLE if pattern != "train.clip"))
UNCERTAINTIES = ("_spread", "_low", "_high")  # of one run's score, which the deviation across seeds replaces
# What `evaluate` says of how it scored.
PROTOCOL = (
    "backbone",
    "encoder",
    "second_encoder",
    "samples",
    "swaps",
    "scored_against",
    "scored_on",
    "truncation",
    "variety",
    "width",
    "height",
)


def grouped(runs: Sequence[Summary]) -> list[Summary]:
    """In a group, a score is the mean, and NAME_spread is its sample standard deviation."""
    groups: list[list[Summary]] = []
    for run in runs:
        if group := next((group for group in groups if all(_are_twins(run, other) for other in group)), None):
            group.append(run)
        else:
            groups.append([run])
    return [_as_one(group) for group in groups]


def _are_twins(run: Summary, other: Summary) -> bool:
    def essentials(one: Summary) -> list[Any]:
        named = one["settings"].items()
        settings = {n: value for n, value in named if not any(fnmatchcase(n, p) for p in INCIDENTAL)}
        return [settings, _protocol(one), *(one[fact] for fact in ("recipe", "data", "state", "extended_to"))]

    return run["settings"]["seed"] != other["settings"]["seed"] and essentials(run) == essentials(other)


def _protocol(run: Summary) -> dict[str, Any]:
    return {name: run["scores"][name] for name in PROTOCOL if name in run["scores"]}


def _as_one(runs: Sequence[Summary]) -> Summary:
    first, seeds = runs[0], [run["settings"]["seed"] for run in runs]
    if len(runs) == 1:
        return {**first, "seeds": seeds}
    return {
        **first,
        "run": f"{first['run']} and {len(runs) - 1} more",
        "seeds": seeds,
        "steps": round(fmean(run["steps"] for run in runs)),
        "seconds": fmean(run["seconds"] for run in runs),
        "scores": _averaged([run["scores"] for run in runs]),
    }


def _averaged(scores: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Only what all of them have, so that every mean is over the same seeds."""
    averaged: dict[str, Any] = {}
    for name in scores[0]:
        values = [own.get(name) for own in scores]
        if name == "seed" or (name.endswith(UNCERTAINTIES) and name.rpartition("_")[0] in scores[0]):
            continue
        if all(isinstance(value, Mapping) for value in values):
            averaged[name] = _averaged([own[name] for own in scores])
        elif all(value == values[0] for value in values) and not isinstance(values[0], float):
            averaged[name] = values[0]
        elif all(isinstance(value, int | float) for value in values):
            numbers = [own[name] for own in scores]
            is_finite = all(map(math.isfinite, numbers))
            averaged |= {
                name: sum(numbers) / len(numbers),
                f"{name}_spread": stdev(numbers) if is_finite else math.nan,
            }
    return averaged


def cautions(groups: Sequence[Summary]) -> list[str]:
    """Sentences on why the columns' scores may not be comparable."""

    def listed(fact: str) -> str:
        return ", ".join(dict.fromkeys(str(group[fact]) for group in groups))

    def differ(fact: str) -> bool:
        return any(group[fact] != groups[0][fact] for group in groups)

    scored = [_protocol(group) for group in groups]
    ways = [name.replace("_", " ") for name in PROTOCOL if len({str(own.get(name)) for own in scored}) > 1]
    unfinished = [f"{group['run']} ({group['state']})" for group in groups if group["state"] != "finished"]
    sentences = {
        f"These runs are of different recipes ({listed('recipe')}), whose scores do not compare.": differ(
            "recipe"
        ),
        "These runs learned from different data, so their scores do not compare.": differ("data"),
        f"These runs used different methods ({listed('method')}), so check that they had equal time.": differ(
            "method"
        ),
        f"Not finished, so not comparable with finished runs: {', '.join(unfinished)}.": unfinished,
        f"These runs were scored in different ways ({', '.join(ways)}). Evaluate them alike.": ways,
    }
    return [sentence for sentence, applies in sentences.items() if applies]
