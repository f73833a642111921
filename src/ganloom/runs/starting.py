"""Preparing a new run. All of its input is checked before its folder is written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ganloom.base.classes import line_on_classes
from ganloom.base.errors import InputError
from ganloom.config.settings import Settings
from ganloom.data.base import Data
from ganloom.data.in_memory import DataLike, as_path
from ganloom.data.items import is_path
from ganloom.engine.plan import plan_stages
from ganloom.engine.recipe import Recipe, build_recipe, class_to_train, read_data
from ganloom.recipes import name_of
from ganloom.runs import given_models
from ganloom.runs.callbacks import Run
from ganloom.runs.data_files import DataFiles, warn_of_data
from ganloom.runs.folder import RunFolder
from ganloom.runs.processes import name_for_workers, share_batch
from ganloom.runs.record import Record
from ganloom.runs.resuming import differences, reopened, resume_run, resumed_settings
from ganloom.runs.training import train_as_main
from ganloom.storage.model import Model
from ganloom.weights.hub import is_on_hub, located


def start_run(run: Run, recipe_cls: type[Recipe], asked: Settings, data: DataLike) -> Model:
    folder, settings = RunFolder(run.folder), share_batch(asked, may_grow=True)
    if _is_restart(folder, recipe_cls, settings):
        with reopened(folder) as record:
            return resume_run(run, recipe_cls, resumed_settings(recipe_cls, record, folder), record, data)
    run.announce_method(recipe_cls, settings)
    folder.require_unused()
    name_for_workers(recipe_cls, settings)  # for what it refuses
    given_models.require_present(recipe_cls, settings)
    class_to_train(recipe_cls, settings).require_downloads(settings)
    with _opened_data(recipe_cls, settings, data) as (path, found, files):
        warn_of_data(found, files)
        run.say(f"Data: {path if is_path(data) else 'in memory'}: {found.summary}")
        if counts := found.class_counts():
            run.say(line_on_classes(counts))
        for note in settings.notes():
            run.say(note)
        run.recipe = build_recipe(recipe_cls, settings, found)
        if settings.init_from:
            given_models.init_from(run, recipe_cls, located(settings.init_from))
        if held := run.recipe.model.held_data():
            run.say(held)
        run.record = Record(
            settings=_to_store(settings),
            recipe=name_of(recipe_cls),
            data=folder.lasting_path(path, is_temporary=not is_path(data)),
            data_fingerprint=found.fingerprint,
            stages=plan_stages(run.recipe.stages(), settings),
            fits_microbatch=asked.train.microbatch is None,
        )
        with folder.locked():
            folder.require_unused()  # again: another command may have come first
            run.record.write(folder.config)
            files.write(folder.data_files)
            if found.stands_alone:
                folder.keep_copy(path, at_any_size=not is_path(data))
            given_models.keep_copies(folder, settings)
            return train_as_main(run, recipe_cls, path, checkpoint=None)


def dry_run(recipe_cls: type[Recipe], asked: Settings, data: DataLike) -> Data:
    """Read the data, and refuse and warn as `start_run` would up to there. It downloads nothing."""
    given_models.require_present(recipe_cls, asked)
    with _opened_data(recipe_cls, share_batch(asked, may_grow=True), data) as (_, found, files):
        warn_of_data(found, files, with_skipped=False)
    return found


@contextmanager
def _opened_data(
    recipe_cls: type[Recipe], settings: Settings, data: DataLike
) -> Iterator[tuple[Path, Data, DataFiles]]:
    with as_path(data, recipe_cls.learns_from, settings) as path:
        found = read_data(recipe_cls, path, settings)
        if settings.strict:
            found.require_all_usable()
        found.require_variety(path)
        class_to_train(recipe_cls, settings).require_learnable(found, settings)
        yield path, found, DataFiles.of(path, found)


def _to_store(settings: Settings) -> dict[str, Any]:
    stored = settings.model_dump(mode="json", exclude_none=True)
    if settings.init_from and not is_on_hub(settings.init_from):
        stored["init_from"] = str(Path(settings.init_from).absolute())
    return stored


def require_same_command(folder: RunFolder, recipe_cls: type[Recipe], asked: Settings) -> None:
    """That the run in `folder` is the one that `asked` would begin, on whatever hardware."""
    record = Record.read(folder.config)
    stored = record.settings | {"recipe": record.recipe}
    wanted = _to_store(share_batch(asked, may_grow=True)) | {"recipe": name_of(recipe_cls)}
    for name, then, now in differences(stored, wanted):
        raise InputError(
            f"{folder.path} holds a run whose {name} is {then}, and not {now}. "
            "Repeat the command that began it, or choose another --out."
        )


def _is_restart(folder: RunFolder, recipe_cls: type[Recipe], settings: Settings) -> bool:
    """Whether torchrun or Slurm is repeating the very command that began the run in `folder`."""
    counts = (os.getenv(name, "0") for name in ("TORCHELASTIC_MAX_RESTARTS", "SLURM_RESTART_COUNT"))
    if all(count == "0" for count in counts) or not folder.config.is_file():
        return False
    record = Record.read(folder.config)
    return (record.recipe, record.settings) == (name_of(recipe_cls), _to_store(settings))
