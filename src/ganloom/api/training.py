"""Checking data, training and resuming: this picks the settings and callbacks, and runs/ does the rest."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ganloom.api.options import settings_from
from ganloom.base.errors import InputError
from ganloom.base.progress import in_notebook
from ganloom.base.streams import surviving_closed_output
from ganloom.base.warnings import collecting_warnings
from ganloom.config.resolve import validate
from ganloom.config.settings import Settings
from ganloom.data.in_memory import DataLike
from ganloom.engine.distributed import World, connected
from ganloom.recipes import RecipeLike, find_recipe, recipe_for_stored
from ganloom.report.notebook import Notebook
from ganloom.report.page import Report
from ganloom.report.status import Status
from ganloom.report.terminal import Log, Terminal
from ganloom.report.trackers import trackers_for
from ganloom.runs.callbacks import Callback, Run
from ganloom.runs.folder import RunFolder
from ganloom.runs.resuming import reopened, resume_run, resumed_settings
from ganloom.runs.starting import dry_run, start_run
from ganloom.runs.training import train_as_worker
from ganloom.storage.model import Model


@surviving_closed_output()
def train(
    recipe: RecipeLike,
    data: DataLike,
    out: str | Path,
    *,
    config: str | Path | None = None,
    callbacks: Iterable[Callback] = (),
    **options: Any,
) -> Model:
    """Train into the new folder `out` and return the model.

    `data` is a path, or pictures in memory: a tensor, an array, a list or a Dataset.
    `options` are the command's flags, with sections as dicts: `minutes=3, train={"batch": 2}`.
    """
    started = time.monotonic()
    if World.from_environment().rank:
        return _join_under_torchrun(recipe, data)
    with collecting_warnings() as warnings:
        recipe_cls = find_recipe(recipe)
        settings = settings_from(recipe_cls, options, config, ["train", recipe, data, "--out", out])
        run = Run(Path(out), _all_callbacks(settings, callbacks), warnings, started)
        return start_run(run, recipe_cls, settings, data)


@surviving_closed_output()
def resume(
    run: str | Path,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    from_step: int | None = None,
    data: DataLike | None = None,
    allow_changed_data: bool = False,
    recipe: "RecipeLike | None" = None,
    device: str | None = None,
    processes: int | None = None,
    callbacks: Iterable[Callback] = (),
) -> Model:
    """Continue a run from its newest whole checkpoint, or from the one at `from_step`.

    `steps` is a new total, reached by extending the last stage. `minutes` is how long to train from now:
    the run stops then, and if its plan ends sooner, the last stage is extended.
    With `allow_changed_data` it goes on although files were added, removed or changed.
    """
    started, folder = time.monotonic(), RunFolder(Path(run))
    minutes = validate(Settings, {"steps": steps, "minutes": minutes}, {}).minutes
    if World.from_environment().rank:
        return _join_under_torchrun(recipe, data)
    with collecting_warnings() as warnings, reopened(folder) as record:
        recipe_cls = recipe_for_stored(record.recipe, recipe, folder.path)
        settings = resumed_settings(recipe_cls, record, folder, device, processes)
        return resume_run(
            Run(folder.path, _all_callbacks(settings, callbacks), warnings, started),
            recipe_cls,
            settings,
            record,
            data,
            steps=steps,
            minutes=minutes,
            from_step=from_step,
            allow_changed_data=allow_changed_data,
        )


def check(
    recipe: RecipeLike, data: DataLike, *, config: str | Path | None = None, **options: Any
) -> dict[str, Any]:
    """What training with these options would find in `data`.

    The keys are "summary", "classes" (each with its count of training examples), "skipped" and "warnings".
    """
    with collecting_warnings() as warnings:
        recipe_cls = find_recipe(recipe)
        found = dry_run(recipe_cls, settings_from(recipe_cls, options, config, ["check", recipe, data]), data)
        return {
            "summary": found.summary,
            "classes": found.class_counts(),
            "skipped": found.skipped,
            "warnings": list(warnings.drain()),
        }


def _all_callbacks(settings: Settings, given: Iterable[Callback]) -> list[Callback]:
    users = list(given) if isinstance(given, Iterable) else [given]
    for callback in users:
        if not isinstance(callback, Callback):
            raise InputError(
                f"{callback!r} is not a callback. Give instances of a subclass of ganloom.Callback."
            )
    screen = Notebook() if in_notebook() else Terminal()
    return [Log(), screen, Status(), Report(), *trackers_for(settings.log), *users]


def _join_under_torchrun(recipe: "RecipeLike | None", data: DataLike | None) -> Model:
    """torchrun runs the user's command in every process, and all but rank 0 come here."""
    world = World.from_environment()
    with collecting_warnings() as warnings:
        recipe_cls = find_recipe(recipe) if recipe else None
        with connected(world):
            return train_as_worker(world, warnings, recipe_cls, data)
