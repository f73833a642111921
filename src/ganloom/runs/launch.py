"""Starting a run's processes. Rank 0 owns the folder and sends the others all they need but the data."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from ganloom.backend.devices import (
    choose_device,
    choose_precision,
    describe_device,
    prepare_for_training,
    unusable_gpu,
)
from ganloom.backend.randomness import preserved_random_state
from ganloom.backend.threads import num_threads
from ganloom.base.errors import InputError, Interrupted
from ganloom.base.files import existing_data
from ganloom.config.resolve import stored_settings, validate
from ganloom.config.settings import Settings, files_in
from ganloom.data.in_memory import DataLike, as_path
from ganloom.engine.distributed import World, connected, spawned_workers
from ganloom.engine.graphs import can_capture
from ganloom.engine.loop import Position, Trainer
from ganloom.engine.recipe import Recipe, build_recipe, read_data
from ganloom.engine.signals import Signals
from ganloom.engine.writer import Writer
from ganloom.runs import checkpoints
from ganloom.runs.callbacks import Run
from ganloom.runs.folder import RunFolder
from ganloom.runs.record import Record
from ganloom.runs.writer import RunWriter
from ganloom.storage.archive import Archive

WORKER_MODULE = "ganloom.api.worker"


def process_count(settings: Settings) -> int:
    """How many processes will train, having checked that they can."""
    launched = World.from_environment().size
    if launched > 1 and settings.processes > 1:
        raise InputError("torchrun starts the processes itself. Use --processes 1, its default, under it.")
    if (
        choose_device(settings.device, settings.processes - 1).type == "mps"
        and settings.processes * launched > 1
    ):
        raise InputError("Several processes cannot share mps. Use --processes 1 or --device cpu.")
    return settings.processes * launched


def share_batch(settings: Settings, run: Run, may_grow: bool) -> Settings:
    """Fix the microbatch, and give every process at least one. Only a new run's batch `may_grow` for that."""
    processes, batch = process_count(settings), settings.train.batch
    microbatch = settings.train.microbatch or max(1, batch // processes)
    if batch < microbatch * processes and may_grow:
        run.warn(f"train.batch rises from {batch} to {microbatch * processes}, to give every process work.")
        batch = microbatch * processes
    elif batch < microbatch * processes and batch % processes == 0:
        run.warn(f"train.microbatch falls from {microbatch} to {batch // processes}, so results will differ.")
        microbatch = batch // processes
    if batch % (microbatch * processes):
        raise InputError(
            f"train.batch {batch} cannot feed {processes} processes in microbatches of {microbatch}. "
            "Change --processes, or train with a --train.batch that is a multiple of their product."
        )
    values = settings.model_dump()
    values["train"] |= {"batch": batch, "microbatch": microbatch}
    return validate(type(settings), values, {})


def train_as_main(
    run: Run, recipe_source: str, record: Record, data: Path, checkpoint: Archive | None, started: float
) -> None:
    """Train `run.recipe` as rank 0, from `checkpoint` or else from its present weights."""
    recipe, folder, device = run.recipe, RunFolder(run.folder), choose_device(run.recipe.settings.device)
    at = Position(**checkpoint.config["training"]["position"]) if checkpoint else Position()
    run.stage, run.step, run.seconds = record.stages[at.stage].name, at.step, at.seconds
    run.stage_number, run.stages = at.stage + 1, len(record.stages)
    run.total = record.steps if record.stages[-1].settled else None
    run.saved_step, signals = at.step, Signals()
    run.read_rows()
    prepare_for_training(device)
    with (
        # Outermost, so that a second signal does not cut the last status and report short.
        signals.deferred(may_come_twice=World.from_environment().size > 1),
        run.watched(),
        preserved_random_state(device),
        num_threads(),
        _all_processes(recipe.settings.processes) as world,
    ):
        trainer = Trainer(recipe, record, world, device, signals)
        if world.size > 1:
            if checkpoint:
                trainer.load_weights(checkpoint)  # so that only this process complains of a misfit
            order = {
                "recipe": recipe_source,
                "record": record.model_dump(),
                "settings": recipe.settings.model_dump(),
                "data": [str(data.absolute()), record.data],
            }
            world.broadcast(json.dumps(order).encode())
            world.broadcast((checkpoint or trainer.checkpoint()).to_bytes())
        if checkpoint:
            trainer.restore(checkpoint)
        if superseded := checkpoints.rewind(folder, at.step):
            run.say(f"What came after step {at.step} is kept in {superseded}.")
        _introduce(run, record.recipe, device, world)
        RunWriter(run, record, trainer).train(started)
    if signals.number:  # it came after the last step, and the caller must still end
        raise Interrupted(signals.number)


def _introduce(run: Run, name: str, device: torch.device, world: World) -> None:
    settings, parts = run.recipe.settings, run.recipe.named_children()
    counts = {part: sum(p.numel() for p in module.parameters()) for part, module in parts}
    run.say("Networks, in parameters: " + "; ".join(f"{part} {n:,}" for part, n in counts.items() if n))
    run.say(
        f"Training {name} ({settings.preset}) on {describe_device(device)} in "
        f"{choose_precision(settings.precision, device)}, {world.size} process{'es' * (world.size > 1)}."
    )
    if settings.device == "auto" and (advice := unusable_gpu()):
        run.say(advice)
    if settings.cuda_graphs and not can_capture(device, world):
        run.say("It runs without CUDA graphs, which need one process on an NVIDIA GPU.")
    run.say(f"Watch it in {RunFolder(run.folder).report}")


@contextmanager
def _all_processes(local_count: int) -> Iterator[World]:
    if local_count > 1:
        with spawned_workers(local_count, WORKER_MODULE) as world:
            yield world
    else:
        world = World.from_environment()
        with connected(world):
            yield world


def train_as_worker(
    world: World, find_recipe: Callable[[str], type[Recipe]], data: DataLike | None = None
) -> tuple[type[Recipe], Recipe]:
    """Train as any other rank, writing nothing. `data` is where this machine has it, if that is known."""
    order = json.loads(world.broadcast())
    checkpoint = Archive.from_bytes(world.broadcast(), "rank 0's state")
    recipe_cls, record = find_recipe(order["recipe"]), Record(**order["record"])
    for option in recipe_cls.settings_type.model_options:  # the run's copy may be on rank 0's disk alone
        if not all(Path(file).exists() for file in files_in(order["settings"][option])):
            order["settings"][option] = record.settings[option]
    settings = stored_settings(recipe_cls.settings_type, order["settings"], {})
    if data is None:
        data = next(filter(Path.exists, map(Path, order["data"])), record.data)
    with as_path(data, recipe_cls.learns_from, settings) as path:
        found = read_data(recipe_cls, existing_data(path), settings)
        if found.fingerprint != record.data_fingerprint:
            raise InputError(f"{path} is not the data that the first process has. Give all the same copy.")
        recipe, signals = build_recipe(recipe_cls, settings, found), Signals()
        device = choose_device(settings.device, world.local_rank)
        prepare_for_training(device)
        trainer = Trainer(recipe, record, world, device, signals)
        with signals.deferred(may_come_twice=settings.processes == 1):
            trainer.restore(checkpoint)
            trainer.run(Writer(), started=0.0)
    return recipe_cls, recipe
