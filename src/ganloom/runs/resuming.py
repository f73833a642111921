"""Which checkpoint a run continues from, and whether it may."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from ganloom.config.resolve import flatten
from ganloom.errors import InputError
from ganloom.runs.callbacks import Run
from ganloom.runs.record import Record
from ganloom.storage.archive import Archive, DamagedFile
from ganloom.storage.folder import RunFolder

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


def extend(record: Record, steps: int, done: int, folder: RunFolder, run: Run) -> None:
    planned = max(done, sum(stage.steps for stage in record.stages))
    if steps < max(1, planned):
        raise InputError(
            f"steps is {steps}, but {folder.path} is planned for {planned}. "
            "--steps is the run's new total and can only extend it."
        )
    if not record.stages[-1].settled:
        run.warn(f"The run first uses up its --minutes, which may take it past {steps} steps.")
    rows = [row for row in folder.read_metrics() if row["stage"] == record.stages[-1].name]
    lrs = [next((v for name, v in row.items() if name.endswith("/lr")), 0) for row in rows]
    if lrs and steps > planned and lrs[-1] < 0.01 * max(lrs):
        run.warn(
            "The learning rate has fallen to almost 0. To train further, start a new run with --init-from."
        )
    record.extended_to = steps


def choose_checkpoint(folder: RunFolder, step: int | None, run: Run) -> Archive | None:
    if step is None:
        newest = folder.newest_checkpoint(run.warn)
        if newest is None and folder.model_step():
            raise InputError(
                f"{folder.path} has a trained model but no checkpoint to continue from. "
                "Fine-tune it with `ganloom train --init-from`, or start over with --from 0."
            )
        return newest
    if step == 0:
        try:
            return Archive.read(folder.checkpoint(0))
        except (FileNotFoundError, DamagedFile):
            return None  # the seed rebuilds it
    if step not in folder.checkpoint_steps():
        kept = ", ".join(map(str, sorted({0, *folder.checkpoint_steps()})))
        raise InputError(f"{folder.path} has no checkpoint at step {step}. Choose --from among: {kept}.")
    return Archive.read(folder.checkpoint(step))
