"""Checking data, training and resuming."""

import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ganloom.api.models import model_of
from ganloom.backend.devices import choose_device
from ganloom.base.errors import InputError
from ganloom.base.files import existing_data, write_atomically
from ganloom.base.nested import flatten
from ganloom.base.progress import in_notebook
from ganloom.base.streams import surviving_closed_output
from ganloom.config.files import read_config
from ganloom.config.methods import OtherMethod, preset_names
from ganloom.config.resolve import resolve, shared_settings, stored_settings
from ganloom.config.settings import Settings, files_in, with_files
from ganloom.data.base import Data
from ganloom.data.in_memory import DataLike, as_path, is_path
from ganloom.engine.distributed import World, connected
from ganloom.engine.plan import plan_stages
from ganloom.engine.recipe import Recipe, build_recipe, class_to_train, read_data
from ganloom.nets.naming import require_named_networks
from ganloom.recipes import BUILT_IN, RecipeLike, file_of, find_recipe, name_of, recipe_for_stored
from ganloom.report.notebook import Notebook
from ganloom.report.page import Report
from ganloom.report.status import Status
from ganloom.report.terminal import Log, Terminal
from ganloom.report.trackers import trackers_for
from ganloom.runs import checkpoints, launch, resuming
from ganloom.runs.callbacks import Callback, Run
from ganloom.runs.data_files import DataFiles
from ganloom.runs.folder import RunFolder
from ganloom.runs.metrics_log import MetricsLog
from ganloom.runs.record import Record
from ganloom.storage.archive import Archive, is_archive
from ganloom.storage.loading import read_model
from ganloom.storage.model import Model
from ganloom.tools.flags import command_line
from ganloom.weights.hub import is_on_hub, located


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
    started, recipe_cls, folder = time.monotonic(), find_recipe(recipe), RunFolder(Path(out))
    if World.from_environment().rank:
        return _train_as_worker(recipe_cls, data)
    callbacks, usual = _checked(callbacks), _usual_callbacks()
    run = Run(folder.path, usual + callbacks)
    asked = _resolve(recipe_cls, options, config, ["train", _typed(recipe), _typed(data), "--out", out])
    _name_method(run, recipe_cls, asked)
    settings = launch.share_batch(asked, run, may_grow=True)
    trackers = trackers_for(settings.log)
    stored = settings.model_dump(mode="json", exclude_none=True)
    if settings.init_from and not is_on_hub(settings.init_from):
        stored["init_from"] = str(Path(settings.init_from).absolute())
    if resuming.is_restart(folder, name_of(recipe_cls), stored):
        return resume(out, recipe=recipe_cls, data=data, callbacks=callbacks)
    folder.require_unused()
    source = _importable_name(recipe_cls, settings)
    _require_named_files(recipe_cls, settings)
    with as_path(data, recipe_cls.learns_from, settings) as path:
        found = _read_data(recipe_cls, path, settings)
        run.say(f"Data: {path if is_path(data) else 'in memory'}: {found.summary}")
        files = DataFiles.of(path, found)
        for warning in (*found.lines_on_skipped(), *found.warnings, *files.warnings()):
            run.warn(warning)
        for note in settings.notes():
            run.say(note)
        run.recipe = build_recipe(recipe_cls, settings, found)
        if settings.init_from:
            _init_from(recipe_cls, run, located(settings.init_from))
        stages = plan_stages(run.recipe.stages(), settings)
        record = Record(
            settings=stored,
            recipe=name_of(recipe_cls),
            data=_lasting_path(folder, data, path),
            data_fingerprint=found.fingerprint,
            stages=stages,
            fits_microbatch=asked.train.microbatch is None,
        )
        with folder.locked():
            folder.require_unused()  # again: another command may have come first
            record.write(folder.config)
            files.write(folder.data_files)
            if found.stands_alone:
                folder.keep_copy(path, at_any_size=not is_path(data))
            _keep_given_models(folder, settings)
            run.callbacks = [*usual, Report(record), *trackers, *callbacks]
            launch.train_as_main(run, source, record, path, None, started)
    return _trained(recipe_cls, run.recipe, folder.find_data(record.data))


@surviving_closed_output()
def resume(
    run: str | Path,
    *,
    steps: int | None = None,
    from_step: int | None = None,
    data: DataLike | None = None,
    allow_changed_data: bool = False,
    recipe: "RecipeLike | None" = None,
    device: str | None = None,
    processes: int | None = None,
    callbacks: Iterable[Callback] = (),
) -> Model:
    """Continue a run from its newest whole checkpoint, or from the one at `from_step`.

    `steps` is a new total, reached by extending the last stage at its final learning rate.
    With `allow_changed_data` it goes on although files were added, removed or changed.
    """
    started, folder = time.monotonic(), RunFolder(Path(run))
    if World.from_environment().rank:
        return _train_as_worker(find_recipe(recipe) if recipe else None, data)
    callbacks, usual = _checked(callbacks), _usual_callbacks()
    resumed = Run(folder.path, usual + callbacks)
    folder.require_run()
    Record.read(folder.config)  # before the lock, which would leave a file in a folder that is not ours
    with folder.locked(), ExitStack() as held:
        record = Record.read(folder.config)
        recipe_cls = recipe_for_stored(record.recipe, recipe, folder.path)
        settings = _resumed_settings(recipe_cls, record, resumed, device, processes)
        resumed.callbacks = [*usual, Report(record), *trackers_for(settings.log), *callbacks]
        checkpoint = checkpoints.choose(folder, from_step, resumed.warn)
        if checkpoint:
            resuming.require_same_settings(record, checkpoint, folder, settings.adjustable)
        given = _recorded_data(folder, record, allow_changed_data) if data is None else data
        path = held.enter_context(as_path(given, recipe_cls.learns_from, settings))
        found = read_data(recipe_cls, existing_data(path), settings)
        changed = resuming.changed_files(recipe_cls, record, path, found, resumed, allow_changed_data)
        if changed and settings.strict:
            found.require_all_usable()
        resumed.recipe = build_recipe(recipe_cls, settings, found)
        if changed and checkpoint:
            resuming.require_same_networks(resumed.recipe, checkpoint, path)
        step = checkpoint.config["step"] if checkpoint else 0
        if steps is not None:
            resuming.extend(record, steps, step, folder, resumed)
        if checkpoint is None and settings.init_from:
            _init_from(recipe_cls, resumed, located(settings.init_from))
        source = _importable_name(recipe_cls, settings)
        if changed:
            folder.set_copy_aside(record.data, unless=path)
        if data is not None or changed:
            record.data = _lasting_path(folder, given, path)
            if found.stands_alone:
                folder.keep_copy(path, at_any_size=not is_path(given))
        record.data_fingerprint = found.fingerprint
        MetricsLog(folder).migrate()
        record.write(folder.config)
        if changed or not folder.data_files.exists():
            (changed or DataFiles.of(path, found)).write(folder.data_files)
        resumed.say(f"Resuming {folder.path} from step {step}.")
        if record.stages[-1].settled and step >= record.steps:
            resumed.say("It has reached its planned end. To train on, give a larger total as --steps.")
        launch.train_as_main(resumed, source, record, path, checkpoint, started)
    return _trained(recipe_cls, resumed.recipe, folder.find_data(record.data))


def check(
    recipe: RecipeLike, data: DataLike, *, config: str | Path | None = None, **options: Any
) -> dict[str, Any]:
    """What training with these options would find in `data`: "summary", "skipped" and "warnings"."""
    recipe_cls = find_recipe(recipe)
    settings = _resolve(recipe_cls, options, config, ["check", _typed(recipe), _typed(data)])
    launch.share_batch(settings, Run(Path(), []), may_grow=True)  # for what it refuses
    _require_named_files(recipe_cls, settings)
    with as_path(data, recipe_cls.learns_from, settings) as path:
        found = _read_data(recipe_cls, path, settings)
        warnings = [*found.warnings, *DataFiles.of(path, found).warnings()]
    return {"summary": found.summary, "skipped": found.skipped, "warnings": warnings}


def _checked(callbacks: Iterable[Callback]) -> list[Callback]:
    callbacks = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    for wrong in (callback for callback in callbacks if not isinstance(callback, Callback)):
        raise InputError(f"{wrong!r} is not a callback. Give instances of a subclass of ganloom.Callback.")
    return callbacks


def _usual_callbacks() -> list[Callback]:
    return [Log(), Notebook() if in_notebook() else Terminal(), Status()]


def _recorded_data(folder: RunFolder, record: Record, may_have_changed: bool) -> Path:
    """The run's own copy would hide a change to the original."""
    original = Path(record.data)
    return original if may_have_changed and original.exists() else folder.find_data(record.data)


def _lasting_path(folder: RunFolder, data: DataLike, path: Path) -> str:
    return str((path if is_path(data) else folder.data / path.name).absolute())


def _trained(recipe_cls: type[Recipe], recipe: Recipe, data: Path | None) -> Model:
    recipe.model.training_data, recipe.model.recipe_type = data, recipe_cls
    return recipe.model.eval()


def _train_as_worker(recipe_cls: type[Recipe] | None, data: DataLike | None) -> Model:
    world = World.from_environment()
    with connected(world):
        return _trained(
            *launch.train_as_worker(world, lambda name: recipe_cls or find_recipe(name), data), None
        )


def _resumed_settings(
    recipe_cls: type[Recipe], record: Record, run: Run, device: str | None, processes: int | None
) -> Settings:
    folder = RunFolder(run.folder)
    if processes is None and World.from_environment().size > 1:
        processes = 1
    changes = {
        name: value for name, value in (("device", device), ("processes", processes)) if value is not None
    }
    origins = dict.fromkeys(flatten(record.settings).keys() - changes.keys(), folder.config)
    settings = stored_settings(recipe_cls.settings_type, record.settings | changes, origins)
    _name_method(run, recipe_cls, settings)
    settings = launch.share_batch(settings, run, may_grow=False)
    return settings.model_copy(
        update={option: _kept(folder, option, getattr(settings, option)) for option in settings.model_options}
    )


def _kept(folder: RunFolder, option: str, value: Any) -> Any:
    """The value of one of `model_options`, naming the run's own copies where it has them."""
    copies = ((folder.given_model(option, index=index), given) for index, given in enumerate(files_in(value)))
    return with_files(value, [str(copy) if copy.exists() else given for copy, given in copies])


def _keep_given_models(folder: RunFolder, settings: Settings) -> None:
    for option in settings.model_options:
        for index, path in enumerate(map(located, files_in(getattr(settings, option)))):
            if path.is_dir() or is_archive(path):
                read_model(path).without_training().write(folder.given_model(option, index=index))
            else:
                write_atomically(folder.given_model(option, path.suffix or ".bin", index), path.read_bytes())


def _resolve(
    recipe_cls: type[Recipe], options: dict[str, Any], config: str | Path | None, command: list[str | Path]
) -> Settings:
    """`command` is how the user's begins, for the message that corrects it."""
    file = Path(config) if config else None
    settings = shared_settings(options, file, ("device", "init_from"))
    has_gpu = choose_device(settings.device).type != "cpu" and "gpu" in preset_names(recipe_cls.settings_type)
    resolved = partial(
        resolve,
        recipe_cls.settings_type,
        options,
        file,
        "gpu" if has_gpu else "cpu",
        subclass=None if name_of(recipe_cls) in BUILT_IN else recipe_cls.__name__,
    )
    implied = {}
    if settings.init_from:
        model, archive = _source(recipe_cls, located(settings.init_from))
        implied = flatten(recipe_cls.settings_to_match(model, archive.recipe_state))
    try:
        settings = resolved(implied=implied, is_draft=True)
    except OtherMethod as error:
        flags = ({"config": config} if config else {}) | error.options
        raise InputError(f"{error.cause} Use: {command_line(command, flags)}") from None
    if file and "run" in read_config(file):  # which has settled everything
        return resolved(implied=implied)
    return resolved(implied=flatten(class_to_train(recipe_cls, settings).defaults_here(settings)) | implied)


def _typed(argument: object) -> str | Path:
    if isinstance(argument, type):
        return name_of(argument)
    return argument if isinstance(argument, str | Path) else "DATA"


def _name_method(run: Run, recipe_cls: type[Recipe], settings: Settings) -> None:
    if method := settings.method_named(settings.method):
        changes = [] if name_of(recipe_cls) in BUILT_IN else [f"whatever {recipe_cls.__name__} overrides"]
        run.method = replace(method, departures=[*method.departures, *changes])
        run.say(f"Method: {method.name}. {run.method.description()}")


def _require_named_files(recipe_cls: type[Recipe], settings: Settings) -> None:
    """Reading the data may take hours, and these are opened only after it."""
    for option in settings.model_options:
        for file in files_in(getattr(settings, option)):
            if file != "none" and not located(file).exists():
                flag = option.replace("_", "-")
                raise InputError(f"{file} does not exist. Check the path that --{flag} gives.")
    if name_of(recipe_cls) in BUILT_IN:  # another recipe may mean something else by a backbone
        values = flatten(settings.model_dump())
        require_named_networks({name: values[name] for name in values if not settings.unused_unless(name)})


def _importable_name(recipe_cls: type[Recipe], settings: Settings) -> str:
    """How the processes that --processes starts will find the recipe."""
    name, file = name_of(recipe_cls), file_of(recipe_cls)
    if ":" not in name or settings.processes == 1:
        return name
    if file is None:
        raise InputError(
            f"processes above 1 needs {recipe_cls.__name__} to be defined in a file. Move it to one."
        )
    return f"{file}:{recipe_cls.__name__}"


def _read_data(recipe_cls: type[Recipe], path: Path, settings: Settings) -> Data:
    data = read_data(recipe_cls, path, settings)
    if settings.strict:
        data.require_all_usable()
    return data


def _source(recipe_cls: type[Recipe], path: Path) -> tuple[Model, Archive]:
    archive = read_model(path, prefer_checkpoint=True)
    bases = (
        base
        for base in recipe_cls.__mro__
        if issubclass(base, Recipe) and name_of(base) == archive.config["recipe"]
    )
    return model_of(archive, next(bases, recipe_cls), path), archive


def _init_from(recipe_cls: type[Recipe], run: Run, path: Path) -> None:
    model, archive = _source(recipe_cls, path)
    theirs = archive.config.get("settings", {})
    try:
        note = run.recipe.init_from(model, archive.recipe_state)
    except InputError as error:
        flags = " ".join(f"--{name} {theirs[name]}" for name in ("method", "preset") if theirs.get(name))
        hint = f": {flags}" if flags else ""
        raise InputError(
            f"Cannot start from {path}: {error}. Train with the settings that made it{hint}."
        ) from None
    networks = "generator and critics" if archive.recipe_state else "generator"
    run.say(f"Starting from the {networks} of {path}. {note or ''}".rstrip())
    if run.method and (method := theirs.get("method", run.method.name)) != run.method.name:
        run.warn(f"{path} was trained with --method {method}. Give that to go on in the same way.")
