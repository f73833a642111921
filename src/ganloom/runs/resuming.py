"""Preparing a run that exists: whether it may continue, with its settings and data as they are now."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ganloom.base.errors import DataChanged, DataMissing, DataUnfit, InputError, in_lines
from ganloom.base.files import existing_data, quoted
from ganloom.base.nested import flatten
from ganloom.base.warnings import warn
from ganloom.config.resolve import stored_settings
from ganloom.config.settings import Settings
from ganloom.data.base import Data
from ganloom.data.in_memory import DataLike, as_path
from ganloom.data.items import is_path
from ganloom.engine.distributed import World
from ganloom.engine.recipe import Recipe, build_recipe, read_data
from ganloom.engine.trainer import Position
from ganloom.nets.backbones import restoring
from ganloom.runs import checkpoints, given_models
from ganloom.runs.callbacks import Run
from ganloom.runs.data_files import DataFiles, warn_of_data
from ganloom.runs.folder import RunFolder
from ganloom.runs.metrics_log import MetricsLog
from ganloom.runs.processes import name_for_workers, share_batch
from ganloom.runs.record import Record
from ganloom.runs.training import train_as_main
from ganloom.storage.archive import Archive
from ganloom.storage.model import Model
from ganloom.weights.hub import located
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
    "check_device",
    "compile",
    "cuda_graphs",
    "device",
    "processes",
    "strict",
)


@contextmanager
def reopened(folder: RunFolder) -> Iterator[Record]:
    """The record of a run that exists, with its folder locked."""
    folder.require_run()
    Record.read(folder.config)  # before the lock, which would leave a file in a folder that is not ours
    with folder.locked():
        yield Record.read(folder.config)


def resumed_settings(
    recipe_cls: type[Recipe],
    record: Record,
    folder: RunFolder,
    device: str | None = None,
    processes: int | None = None,
) -> Settings:
    """The record's settings, on the hardware that is asked for now."""
    if processes is None and World.from_environment().size > 1:
        processes = 1  # torchrun has started them
    hardware = {"device": device, "processes": processes}
    changes = {name: value for name, value in hardware.items() if value is not None}
    origins = dict.fromkeys(flatten(record.settings).keys() - changes.keys(), folder.config)
    settings = stored_settings(recipe_cls.settings_type, record.settings | changes, origins)
    return given_models.with_kept_copies(folder, share_batch(settings, may_grow=False))


def resume_run(
    run: Run,
    recipe_cls: type[Recipe],
    settings: Settings,
    record: Record,
    data: DataLike | None = None,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    from_step: int | None = None,
    allow_changed_data: bool = False,
) -> Model:
    """Within `reopened`. The keywords are those of `ganloom.resume`."""
    folder, run.record = RunFolder(run.folder), record
    run.announce_method(recipe_cls, settings)
    name_for_workers(recipe_cls, settings)  # for what it refuses
    checkpoint = checkpoints.choose(folder, from_step)
    if checkpoint:
        _require_same_settings(record, checkpoint, folder, settings.adjustable)
    step = checkpoint.config["step"] if checkpoint else 0

    given = _recorded_data(folder, record, allow_changed_data) if data is None else data
    with as_path(given, recipe_cls.learns_from, settings) as path:
        found = read_data(recipe_cls, existing_data(path), settings)
        changed = _changed_files(recipe_cls, record, folder, path, found, allow_changed_data)
        if changed and settings.strict:
            found.require_all_usable()
        with restoring() if checkpoint else nullcontext():
            run.recipe = build_recipe(recipe_cls, settings, found)
        if changed and checkpoint:
            _require_same_networks(run.recipe, checkpoint, path)
        if steps is not None:
            _extend(record, steps, step, folder)
        if minutes is not None:
            record.train_for(60 * minutes, step, Position.of(checkpoint).seconds if checkpoint else 0)
        if checkpoint is None and settings.init_from:
            given_models.init_from(run, recipe_cls, located(settings.init_from))

        if changed:
            folder.set_copy_aside(record.data, unless=path)
        if data is not None or changed:
            record.data = folder.lasting_path(path, is_temporary=not is_path(given))
            if found.stands_alone:
                folder.keep_copy(path, at_any_size=not is_path(given))
        record.data_fingerprint = found.fingerprint
        MetricsLog(folder).migrate()
        record.write(folder.config)
        if changed or not folder.data_files.exists():
            (changed or DataFiles.of(path, found)).write(folder.data_files)

        run.deliver_warnings()
        run.say(f"Resuming {folder.path} from step {step}.")
        if record.stages[-1].settled and step >= record.steps:
            command = f"ganloom resume {quoted(folder.path)}"
            run.say(f"It has finished. To train on, use: {command} --minutes 5, or --steps with a new total.")
        return train_as_main(run, recipe_cls, path, checkpoint)


def _recorded_data(folder: RunFolder, record: Record, may_have_changed: bool) -> Path:
    """If changes are allowed, the original: the run's own copy would hide them."""
    original = Path(record.data)
    return original if may_have_changed and original.exists() else folder.find_data(record.data)


def _require_same_settings(
    record: Record, checkpoint: Archive, folder: RunFolder, adjustable: Sequence[str]
) -> None:
    for name, now, then in differences(record.settings, checkpoint.config["settings"], adjustable):
        raise InputError(
            f"{name} is {now} in {folder.config}, but was {then} when the run was trained. "
            "Undo that edit, or start a new run with --init-from."
        )


def differences(
    first: Mapping[str, Any], second: Mapping[str, Any], adjustable: Sequence[str] = ()
) -> Iterator[tuple[str, Any, Any]]:
    """The stored settings that differ and may not be adjusted, with both values."""
    first, second = flatten(first), flatten(second)
    for name in sorted(first.keys() | second.keys()):
        is_adjustable = any(fnmatchcase(name, pattern) for pattern in (*ADJUSTABLE, *adjustable))
        if first.get(name) != second.get(name) and not is_adjustable:
            yield name, first.get(name, "unset"), second.get(name, "unset")


def _changed_files(
    recipe_cls: type[Recipe], record: Record, folder: RunFolder, path: Path, data: Data, is_allowed: bool
) -> DataFiles | None:
    """None if `data` is what the run was trained on."""
    if data.fingerprint == record.data_fingerprint:
        return None
    files = DataFiles.of(path, data)
    changes = files.changes_since(DataFiles.read(folder.data_files, record.data_fingerprint))
    is_one_picture = recipe_cls.learns_from == "picture"  # such a model keeps its picture among its weights
    if is_one_picture or not is_allowed:
        remedy = "Undo the change, or give the original with --data. " + (
            "A model of one picture cannot continue on another: train a new run for that."
            if is_one_picture
            else "To continue on the data as it is now, add --allow-changed-data."
        )
        cause = f"{path} is not the data that this run was trained on. {changes}"
        raise (DataMissing if is_one_picture else DataChanged)(in_lines([cause, *files.warnings()]), remedy)
    warn(
        f"The data has changed. {changes} Scores from here on may not compare with earlier ones, and "
        "examples that are now held out may have been trained on."
    )
    warn_of_data(data, files)
    return files


def _require_same_networks(recipe: Recipe, checkpoint: Archive, path: Path) -> None:
    """For changed data, which can call for other layers, or give the same layers another meaning."""
    now, then = recipe.model.spec.model_dump(mode="json"), checkpoint.config["spec"]
    remedy = "Undo the change, or start a new run on this data with --init-from."
    for key in ("classes", "class_names"):
        if key in now and key in then and now[key] != then[key]:
            names = ", ".join(sorted(map(str, set(now[key]) ^ set(then[key])))[:10]) or "in another order"
            raise DataUnfit(f"{path} now has other classes than the run's networks ({names}).", remedy)
    if now.get("value_scale") != then.get("value_scale"):
        raise DataUnfit(f"{path} now has another range of values than the run has learned.", remedy)
    try:
        load_strict(recipe, checkpoint.recipe_state or {})
    except InputError as error:
        cause = "Their shape follows the data's, such as its channels or, for fitted codes, its count."
        raise DataUnfit(
            f"{path} has changed so that the run's networks do not fit. {cause}", remedy
        ) from error


def _extend(record: Record, steps: int, done: int, folder: RunFolder) -> None:
    planned = max(done, sum(stage.steps for stage in record.stages))
    if steps < max(1, planned):
        raise InputError(
            f"steps is {steps}, but {folder.path} is planned for {planned}. "
            "--steps is the run's new total and can only extend it."
        )
    if not record.stages[-1].settled:
        warn(f"The run first uses up its --minutes, which may take it past {steps} steps.")
    record.extended_to, record.deadline = steps, 0
