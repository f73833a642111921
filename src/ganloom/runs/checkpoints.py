"""Which of a run's checkpoints it continues from, which stay, and going back to one."""

import shutil
from collections.abc import Collection
from pathlib import Path

from ganloom.base.errors import InputError
from ganloom.runs.folder import RunFolder
from ganloom.runs.metrics_log import MetricsLog
from ganloom.storage.archive import Archive, DamagedFile
from ganloom.storage.loading import model_step, newest_checkpoint


def choose(folder: RunFolder, step: int | None) -> Archive | None:
    """The one at `step`, or else the newest whole one. None means step 0, which the seed rebuilds."""
    if step is None:
        newest = newest_checkpoint(folder)
        if newest is None and model_step(folder):
            raise InputError(
                f"{folder.path} has a trained model but no checkpoint to continue from. "
                "Fine-tune it with `ganloom train --init-from`, or start over with --from 0."
            )
        return newest
    if step == 0:
        try:
            return Archive.read(folder.checkpoint(0))
        except (FileNotFoundError, DamagedFile):
            return None
    if step not in folder.checkpoint_steps():
        kept = ", ".join(map(str, sorted({0, *folder.checkpoint_steps()})))
        raise InputError(f"{folder.path} has no checkpoint at step {step}. Choose --from among: {kept}.")
    return Archive.read(folder.checkpoint(step))


def prune(folder: RunFolder, keep_last: int, keep_every: int | None, keep: Collection[int]) -> None:
    for step in folder.checkpoint_steps()[:-keep_last]:
        if step not in keep and (not keep_every or step % keep_every):
            folder.checkpoint(step).unlink()


def rewind(folder: RunFolder, step: int) -> Path | None:
    """Remove the checkpoints, previews and metrics that come after `step`.

    If there are later weights, all of that moves to a new folder in superseded/, which is returned.
    Otherwise it is about to be computed again, and is deleted.
    """
    later_checkpoints = [folder.checkpoint(later) for later in folder.checkpoint_steps() if later > step]
    later_previews = [path for later, _, path in folder.previews() if later > step]
    kept = None
    if later_checkpoints or model_step(folder) > step:
        kept = folder.new_superseded()
        for path in filter(Path.exists, (folder.model, folder.metrics)):
            shutil.copyfile(path, kept / path.name)
        for path in (*later_checkpoints, *later_previews):
            path.rename(kept / path.name)
    for path in later_previews:
        path.unlink(missing_ok=True)
    MetricsLog(folder).truncate(step)
    return kept
