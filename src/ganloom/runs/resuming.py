"""Which checkpoint a run continues from, and whether it may."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ganloom.base.errors import InputError, in_lines
from ganloom.base.nested import flatten
from ganloom.data.base import Data
from ganloom.engine.recipe import Recipe
from ganloom.runs.callbacks import Run
from ganloom.runs.data_files import DataFiles
from ganloom.runs.folder import RunFolder
from ganloom.runs.metrics_log import MetricsLog
from ganloom.runs.record import Record
from ganloom.storage.archive import Archive
from ganloom.weights.state_dicts import load_strict

# What may be edited in config.toml between a stop and a resume. A recipe's settings add their own.
ADJUSTABLE = (
    "log.*",
    "train.clip",
    "train.keep_last",
    "train.microbatch",
    "train.threads",
    "train.workers",
    "checkpoint_every",
    "keep_every",
    "compile",
    "cuda_graphs",
    "device",
    "processes",
    "strict",
)


def is_restart(folder: RunFolder, recipe: str, settings: dict[str, Any]) -> bool:
    """Whether torchrun or Slurm is repeating the very command that began the run in `folder`."""
    counts = (os.getenv(name, "0") for name in ("TORCHELASTIC_MAX_RESTARTS", "SLURM_RESTART_COUNT"))
    if all(count == "0" for count in counts) or not folder.config.is_file():
        return False
    record = Record.read(folder.config)
    return (record.recipe, record.settings) == (recipe, settings)


def require_same_settings(
    record: Record, checkpoint: Archive, folder: RunFolder, adjustable: Sequence[str]
) -> None:
    now, then = flatten(record.settings), flatten(checkpoint.config["settings"])
    for name in sorted(now.keys() | then.keys()):
        is_adjustable = any(fnmatchcase(name, pattern) for pattern in (*ADJUSTABLE, *adjustable))
        if now.get(name) != then.get(name) and not is_adjustable:
            raise InputError(
                f"{name} is {now.get(name, 'unset')} in {folder.config}, but the run was trained with "
                f"{then.get(name, 'it unset')}. Undo that edit, or start a new run with --init-from."
            )


def changed_files(
    recipe_cls: type[Recipe], record: Record, path: Path, data: Data, run: Run, is_allowed: bool
) -> DataFiles | None:
    """None if `data` is what the run was trained on."""
    if data.fingerprint == record.data_fingerprint:
        return None
    files = DataFiles.of(path, data)
    changes = files.changes_since(DataFiles.read(RunFolder(run.folder).data_files, record.data_fingerprint))
    is_one_picture = recipe_cls.learns_from == "picture"  # such a model keeps its picture among its weights
    if is_one_picture or not is_allowed:
        remedy = "Undo the change, or give the original with --data. " + (
            "A model of one picture cannot continue on another: train a new run for that."
            if is_one_picture
            else "To continue on the data as it is now, add --allow-changed-data."
        )
        cause = f"{path} is not the data that this run was trained on. {changes}"
        raise InputError(in_lines([cause, *files.warnings(), remedy]))
    run.warn(
        f"The data has changed. {changes} Scores from here on may not compare with earlier ones, and "
        "examples that are now held out may have been trained on."
    )
    for warning in (*data.lines_on_skipped(), *data.warnings, *files.warnings()):
        run.warn(warning)
    return files


def require_same_networks(recipe: Recipe, checkpoint: Archive, path: Path) -> None:
    """For changed data, which can call for other layers, or give the same layers another meaning."""
    now, then = recipe.model.spec.model_dump(mode="json"), checkpoint.config["spec"]
    remedy = "Undo the change, or start a new run on this data with --init-from."
    for key in ("classes", "class_names"):
        if key in now and key in then and now[key] != then[key]:
            names = ", ".join(sorted(map(str, set(now[key]) ^ set(then[key])))[:10]) or "in another order"
            raise InputError(f"{path} now has other classes than the run's networks ({names}). {remedy}")
    try:
        load_strict(recipe, checkpoint.recipe_state or {})
    except InputError as error:
        raise InputError(
            f"{path} has changed so that the run's networks do not fit: {error}. {remedy}"
        ) from None


def extend(record: Record, steps: int, done: int, folder: RunFolder, run: Run) -> None:
    planned = max(done, sum(stage.steps for stage in record.stages))
    if steps < max(1, planned):
        raise InputError(
            f"steps is {steps}, but {folder.path} is planned for {planned}. "
            "--steps is the run's new total and can only extend it."
        )
    if not record.stages[-1].settled:
        run.warn(f"The run first uses up its --minutes, which may take it past {steps} steps.")
    rows = [row for row in MetricsLog(folder).outline() if row["stage"] == record.stages[-1].name]
    lrs = [next((v for name, v in row.items() if name.endswith("/lr")), 0) for row in rows]
    if lrs and steps > planned and lrs[-1] < 0.01 * max(lrs):
        run.warn(
            "The learning rate has fallen to almost 0. To train further, start a new run with --init-from."
        )
    record.extended_to = steps
