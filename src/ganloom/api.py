"""The commands as Python functions. Each checks all of its input before it writes anything."""

import copy
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from ganloom.config.resolve import flatten, resolve, shared_settings, validate
from ganloom.config.settings import Settings
from ganloom.engine import launch, resuming
from ganloom.engine.archive import Archive, is_archive
from ganloom.engine.devices import choose_device
from ganloom.engine.distributed import World, connected
from ganloom.engine.exporting import export_model
from ganloom.engine.folder import RunFolder
from ganloom.engine.model import Model
from ganloom.engine.opening import build_model, read_model
from ganloom.engine.plan import make_plan
from ganloom.engine.recipe import Data, Recipe
from ganloom.engine.record import Record
from ganloom.errors import InputError, require_accepted
from ganloom.files import require_new, write_atomically
from ganloom.hub import is_on_hub, located
from ganloom.randomness import preserved_random_state
from ganloom.recipes import BUILT_IN, RecipeLike, file_of, find_recipe, name_of, recipe_for_stored
from ganloom.report.terminal import Terminal
from ganloom.report.trackers import require_trackers


def train(
    recipe: RecipeLike, data: str | Path, out: str | Path, *, config: str | Path | None = None, **options: Any
) -> Model:
    """Train into the new folder `out` and return the model.

    `options` are the command's flags, with sections as dicts: `minutes=3, train={"batch": 2}`.
    """
    started = time.monotonic()
    kind, data, folder, terminal = find_recipe(recipe), Path(data), RunFolder(Path(out)), Terminal()
    if World.from_environment().rank:
        return _follow(kind, data)
    settings = _share_batch(_resolve(kind, options, config), terminal, may_grow=True)
    require_trackers(settings.log)
    stored = settings.model_dump(mode="json", exclude_none=True)
    if settings.init_from and not is_on_hub(settings.init_from):
        stored["init_from"] = str(Path(settings.init_from).absolute())
    if resuming.is_restart(folder, name_of(kind), stored):
        return resume(out, recipe=kind, data=data)
    folder.require_unused()
    found = _read_data(kind, data, settings)
    _describe(data, found, terminal)
    built = launch.build(kind, settings, found)
    if settings.init_from:
        _init_from(built, located(settings.init_from), terminal)
    record = Record(
        settings=stored,
        recipe=name_of(kind),
        data=str(data.absolute()),
        data_fingerprint=found.fingerprint,
        stages=make_plan(built.stages(), settings),
    )
    source = _importable_name(kind, settings)
    with folder.locked():
        folder.require_unused()  # again: another command may have come first
        record.write(folder.config)
        if found.stands_alone:
            folder.keep_copy(data)
        for option, path in _given_models(settings).items():
            path = located(path)
            if path.is_dir() or is_archive(path):
                read_model(path).without_training().write(folder.given_model(option))
            else:
                write_atomically(folder.given_model(option, path.suffix or ".bin"), path.read_bytes())
        terminal.keep_log(folder.log)
        launch.lead(built, source, record, data, None, folder, terminal, started)
    built.model.training_data = folder.find_data(str(data))
    return built.model.eval()


def resume(
    run: str | Path,
    *,
    steps: int | None = None,
    from_step: int | None = None,
    data: str | Path | None = None,
    recipe: "RecipeLike | None" = None,
    device: str | None = None,
    processes: int | None = None,
) -> Model:
    """Continue a run from its newest whole checkpoint, or from the one at `from_step`.

    `steps` is a new total, reached by extending the last stage at its final learning rate.
    """
    started = time.monotonic()
    folder, terminal = RunFolder(Path(run)), Terminal()
    if World.from_environment().rank:
        return _follow(find_recipe(recipe) if recipe else None, Path(data) if data else None)
    folder.require_run()
    Record.read(folder.config)  # before the lock, which would leave a file in a folder that is not ours
    with folder.locked():
        record = Record.read(folder.config)
        kind = recipe_for_stored(record.recipe, recipe, folder.path)
        if processes is None and World.from_environment().size > 1:
            processes = 1
        changes = {
            name: value for name, value in (("device", device), ("processes", processes)) if value is not None
        }
        origins = dict.fromkeys(flatten(record.settings).keys() - changes.keys(), folder.config)
        settings = validate(kind.settings_type, record.settings | changes, origins)
        settings = _share_batch(settings, terminal, may_grow=False)
        copies = {option: folder.given_model(option) for option in _given_models(settings)}
        settings = settings.model_copy(update={o: str(file) for o, file in copies.items() if file.exists()})
        require_trackers(settings.log)
        path = Path(data) if data else folder.find_data(record.data)
        checkpoint = resuming.choose_checkpoint(folder, from_step, terminal)
        if checkpoint:
            resuming.require_same_settings(record, checkpoint, folder, settings.adjustable)
        found = launch.read_same_data(kind, path, settings, record)
        built = launch.build(kind, settings, found)
        step = checkpoint.config["step"] if checkpoint else 0
        if steps is not None:
            resuming.extend(record, steps, step, folder, terminal)
        if checkpoint is None and settings.init_from:
            _init_from(built, located(settings.init_from), terminal)
        source = _importable_name(kind, settings)

        if data:
            record.data = str(path.absolute())
            if found.stands_alone:
                folder.keep_copy(path)
        record.write(folder.config)
        terminal.keep_log(folder.log)
        terminal.say(f"Resuming {folder.path} from step {step}.")
        if record.stages[-1].settled and step >= max(record.extended_to, sum(s.steps for s in record.stages)):
            terminal.say("It has reached its planned end. To train on, give a larger total as --steps.")
        launch.lead(built, source, record, path, checkpoint, folder, terminal, started)
    built.model.training_data = path
    return built.model.eval()


def load(model: str | Path, *, device: str = "auto", recipe: "RecipeLike | None" = None) -> Model:
    """Open a run folder, a checkpoint, a model file or hf://owner/name. Name your own recipe again."""
    chosen, path = choose_device(device), located(model)
    archive = read_model(path)
    built = build_model(recipe_for_stored(archive.config["recipe"], recipe, path).model_type, archive, path)
    for folder in (RunFolder(path), RunFolder(path.parent), RunFolder(path.parent.parent)):
        if built.training_data is None and "step" in archive.config and folder.config.is_file():
            with suppress(InputError):
                built.training_data = folder.find_data(Record.read(folder.config).data)
    for caveat in built.caveats():
        warnings.warn(f"{path}: {caveat}", stacklevel=2)
    return built.to(chosen)


def check(
    recipe: RecipeLike, data: str | Path, *, config: str | Path | None = None, **options: Any
) -> dict[str, Any]:
    """What training with these options would find in `data`: "summary", "skipped" and "warnings"."""
    kind = find_recipe(recipe)
    found = _read_data(kind, Path(data), _resolve(kind, options, config))
    return {"summary": found.summary, "skipped": found.skipped, "warnings": found.warnings}


def import_model(recipe: RecipeLike, path: str | Path, out: str | Path, **options: Any) -> Model:
    """Convert weights from the method's original repository to the file, or into the folder, `out`."""
    kind, out = find_recipe(recipe), Path(out)
    file = out if out.suffix == ".safetensors" else RunFolder(out).model
    require_new([file])
    require_accepted(options, f"importing {name_of(kind)}", kind.import_model)
    with preserved_random_state(choose_device("cpu")):
        model, others = kind.import_model(Path(path), **options)
    archive = Archive.of_model(model, name_of(kind))
    (archive.with_recipe_state(others) if others else archive).write(file)
    return model.eval()


def export(
    model: Model | str | Path, out: str | Path, *, recipe: "RecipeLike | None" = None
) -> dict[str, Any]:
    """Write a new .onnx or .pt2 file. Returns "file", "inputs", "outputs" and "largest_difference"."""
    on_cpu = (
        copy.deepcopy(model).cpu() if isinstance(model, Model) else load(model, device="cpu", recipe=recipe)
    )
    return export_model(on_cpu.eval().requires_grad_(False), Path(out))


def _follow(kind: type[Recipe] | None, data: Path | None) -> Model:
    world = World.from_environment()
    with connected(world):
        return launch.follow(world, lambda name: kind or find_recipe(name), data).model.eval()


def _resolve(kind: type[Recipe], options: dict[str, Any], config: str | Path | None) -> Settings:
    file = Path(config) if config else None
    settings = shared_settings(options, file, ("device", "init_from"))
    has_gpu = choose_device(settings.device).type != "cpu" and "gpu" in kind.settings_type.presets
    matched = {}
    if settings.init_from:
        model, archive = _source(kind, located(settings.init_from))
        matched = kind.settings_to_match(model, archive.recipe_state)
    return resolve(kind.settings_type, options, file, "gpu" if has_gpu else "cpu", matched)


def _given_models(settings: Settings) -> dict[str, Path]:
    return {option: Path(path) for option in settings.model_options if (path := getattr(settings, option))}


def _share_batch(settings: Settings, terminal: Terminal, may_grow: bool) -> Settings:
    """Fix the microbatch, and give every process at least one. Only a new run's batch `may_grow` for that."""
    processes, batch = launch.process_count(settings), settings.train.batch
    microbatch = settings.train.microbatch or max(1, batch // processes)
    if batch < microbatch * processes and may_grow:
        terminal.warn(
            f"train.batch rises from {batch} to {microbatch * processes}, to give every process work."
        )
        batch = microbatch * processes
    elif batch < microbatch * processes and batch % processes == 0:
        terminal.warn(
            f"train.microbatch falls from {microbatch} to {batch // processes}, so results will differ."
        )
        microbatch = batch // processes
    if batch % (microbatch * processes):
        raise InputError(
            f"train.batch {batch} cannot feed {processes} processes in microbatches of {microbatch}. "
            "Change --processes, or train with a --train.batch that is a multiple of their product."
        )
    values = settings.model_dump()
    values["train"] |= {"batch": batch, "microbatch": microbatch}
    return validate(type(settings), values, {})


def _importable_name(kind: type[Recipe], settings: Settings) -> str:
    """How the processes that --processes starts will find the recipe."""
    name, file = name_of(kind), file_of(kind)
    if name in BUILT_IN or settings.processes == 1:
        return name
    if file is None:
        raise InputError(f"processes above 1 needs {kind.__name__} to be defined in a file. Move it to one.")
    return f"{file}:{kind.__name__}"


def _read_data(kind: type[Recipe], path: Path, settings: Settings) -> Data:
    data = kind.read_data(path, settings)
    if settings.strict:
        data.require_all_usable()
    return data


def _describe(path: Path, data: Data, terminal: Terminal) -> None:
    terminal.say(f"Data: {path}: {data.summary}")
    for warning in (*data.lines_on_skipped(), *data.warnings):
        terminal.warn(warning)


def _source(kind: type[Recipe], path: Path) -> tuple[Model, Archive]:
    archive = read_model(path, prefer_checkpoint=True)
    recipe_for_stored(archive.config["recipe"], kind, path)
    return build_model(kind.model_type, archive, path), archive


def _init_from(recipe: Recipe, path: Path, terminal: Terminal) -> None:
    model, archive = _source(type(recipe), path)
    try:
        recipe.init_from(model, archive.recipe_state)
    except InputError as error:
        preset = archive.config.get("settings", {}).get("preset")
        hint = f" (its preset was {preset})" if preset else ""
        raise InputError(
            f"Cannot start from {path}: {error}. Train with the settings that made it{hint}."
        ) from None
    terminal.say(
        f"Starting from the {'generator and critics' if archive.recipe_state else 'generator'} of {path}."
    )
