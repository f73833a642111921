"""Minutes to a fixed held-out score, for each default, its published method and an older checkout.

A schedule is fitted to its minutes, so no run can be stopped on the way. Each try is a run of its own.
"""

import json
import math
import shutil
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import tomli_w

import ganloom
from benchmarks import tasks
from benchmarks.measuring import ganloom_command

MINUTES = (1 / 3, 1 / 2, 2 / 3, 1, 1.5, 2, 3, 5, 7, 10, 15)  # that may be tried
FIRST_TRY = 2 / 3


class Goal(NamedTuple):
    task: type[tasks.Task]
    entry: str  # of the task, which gives the default its data and options
    score: str
    value: float
    is_distance: bool = False

    def is_met(self, score: float) -> bool:
        return score <= self.value if self.is_distance else score >= self.value


# Each value is what the default of commit efdac83 reached in one minute on two cores of a 2.6 GHz Xeon.
GOALS = {
    "singan": Goal(tasks.Gravel, tasks.DEFAULT, "SIFID", 0.406, is_distance=True),
    "stylegan2": Goal(tasks.Horses, tasks.DEFAULT, "Fréchet distance", 793, is_distance=True),
    "mocogan-hd": Goal(tasks.Shapes, tasks.DEFAULT, "clip distance", 3.71, is_distance=True),
    "cmcgan": Goal(tasks.Digits, tasks.DEFAULT, "sounds right", 0.913),
    "simswap": Goal(tasks.RealSwaps, "no file, split 0", "source_retrieval_in_targets_colour", 0.648),
    "vec2face": Goal(tasks.RealRedrawings, "no file, split 0", "retrieval", 0.552),
}


class Racer:
    """One method of one recipe. `source` is the `src` folder of another checkout, whose default it runs."""

    def __init__(self, recipe: str, name: str, data: Path, out: Path, source: Path | None = None) -> None:
        self.goal, self.name, self.source = GOALS[recipe], name, source
        self.task = self.goal.task(data, out / recipe)
        self.scores: dict[float, float] = {}  # by minutes

    def score(self, minutes: float) -> float:
        """It is kept in a file, so that repeating the command does only what is missing."""
        file = self.task.made(f"{self.name}-{60 * minutes:.0f}s.json", lambda new: self._try(minutes, new))
        self.scores[minutes] = json.loads(file.read_text())[self.goal.score]
        return self.scores[minutes]

    def _try(self, minutes: float, file: Path) -> None:
        task, entry, run = self.task, self.goal.entry, file.with_name("run")
        options = task.published_options(entry) if self.name == "published" else task.options(entry)
        (config := file.with_name("options.toml")).write_text(tomli_w.dumps(options))
        flags = ["--out", run, "--config", config, "--minutes", minutes, "--device", "cpu"]
        ganloom_command("train", task.recipe, task.data(entry), *flags, source=self.source)
        file.write_text(json.dumps(task.scores(ganloom.load(run), entry)[0]))
        shutil.rmtree(run)
        config.unlink()

    def search(self, most: float) -> Iterator[None]:
        """Bisects `MINUTES`, and pauses after each try. A rival begins at the most: one miss ends it."""
        left = [minutes for minutes in MINUTES if minutes <= most]
        tried = FIRST_TRY if self.name == "default" and FIRST_TRY in left else left[-1]
        while left:
            is_met, place = self.goal.is_met(self.score(tried)), left.index(tried)
            left = left[:place] if is_met else left[place + 1 :]
            yield
            if left:
                tried = left[(len(left) - 1) // 2] if self.name != "default" else left[-is_met]

    def result(self) -> str:
        least = min((m for m, score in self.scores.items() if self.goal.is_met(score)), default=math.inf)
        shown = min(least, max(self.scores))
        return f"{'over ' * math.isinf(least)}{shown:.2g} ({self.scores[shown]:.4g})"


def race(recipe: str, data: Path, out: Path, older: Path | None, most: float) -> dict[str, object]:
    """They take turns, so that a machine whose speed drifts treats them alike."""
    racers = [Racer(recipe, "default", data, out), Racer(recipe, "published", data, out)]
    racers += [Racer(recipe, "older", data, out, older / "src")] if older else []
    list(zip_longest(*(racer.search(most) for racer in racers)))
    goal = GOALS[recipe]
    return {"goal": f"{goal.score} {goal.value:g}"} | {racer.name: racer.result() for racer in racers}
