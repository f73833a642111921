"""Several processes: sharing out the batch, starting them, and what rank 0 sends to the others."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ganloom.backend.devices import choose_device
from ganloom.base.errors import InputError
from ganloom.base.warnings import warn
from ganloom.config.resolve import stored_settings, validate
from ganloom.config.settings import Settings, files_in
from ganloom.engine.distributed import World, connected, spawned_workers
from ganloom.engine.recipe import Recipe
from ganloom.recipes import file_of, name_of
from ganloom.runs.callbacks import Run
from ganloom.runs.record import Record
from ganloom.storage.archive import Archive

WORKER_MODULE = "ganloom.runs.worker"


def process_count(settings: Settings) -> int:
    """How many processes will train, having checked that they can."""
    launched = World.from_environment().size
    if launched > 1 and settings.processes > 1:
        raise InputError("torchrun starts the processes itself. Use --processes 1, its default, under it.")
    count = settings.processes * launched
    if choose_device(settings.device, settings.processes - 1).type == "mps" and count > 1:
        raise InputError("Several processes cannot share mps. Use --processes 1 or --device cpu.")
    return count


def share_batch(settings: Settings, may_grow: bool) -> Settings:
    """Fix the microbatch, and give every process at least one. Only a new run's batch `may_grow` for that."""
    processes, batch = process_count(settings), settings.train.batch
    microbatch = settings.train.microbatch or max(1, batch // processes)
    if batch < microbatch * processes and may_grow:
        warn(f"train.batch rises from {batch} to {microbatch * processes}, to give every process work.")
        batch = microbatch * processes
    elif batch < microbatch * processes and batch % processes == 0:
        warn(f"train.microbatch falls from {microbatch} to {batch // processes}, so results will differ.")
        microbatch = batch // processes
    if batch % (microbatch * processes):
        raise InputError(
            f"train.batch {batch} cannot feed {processes} processes in microbatches of {microbatch}. "
            "Change --processes, or train with a --train.batch that is a multiple of their product."
        )
    values = settings.model_dump()
    values["train"] |= {"batch": batch, "microbatch": microbatch}
    return validate(type(settings), values, {})


def name_for_workers(recipe_cls: type[Recipe], settings: Settings) -> str:
    """How the processes that --processes starts will find the recipe. Refuses one that they cannot."""
    name, file = name_of(recipe_cls), file_of(recipe_cls)
    if ":" not in name or settings.processes == 1:
        return name
    if file is None:
        raise InputError(
            f"processes above 1 needs {recipe_cls.__name__} to be defined in a file. Move it to one."
        )
    return f"{file}:{recipe_cls.__name__}"


@contextmanager
def all_processes(local_count: int) -> Iterator[World]:
    """In rank 0: start the workers that --processes asks for, or join those that torchrun has started."""
    if local_count > 1:
        with spawned_workers(local_count, WORKER_MODULE) as world:
            yield world
    else:
        world = World.from_environment()
        with connected(world):
            yield world


class Job(BaseModel):
    """With a checkpoint, all that a worker needs but the data. It may be unable to see the run's folder."""

    recipe: str
    record: Record
    settings: dict[str, Any]
    """As rank 0 uses them: on resuming, they can differ from the record's."""
    data: str

    @classmethod
    def of(cls, run: Run, recipe_cls: type[Recipe], data: Path) -> "Job":
        return cls(
            recipe=name_for_workers(recipe_cls, run.recipe.settings),
            record=run.record,
            settings=run.recipe.settings.model_dump(),
            data=str(data.absolute()),
        )

    def send(self, world: World, checkpoint: Archive) -> None:
        world.broadcast(json.dumps(self.model_dump()).encode())
        world.broadcast(checkpoint.to_bytes())

    @classmethod
    def receive(cls, world: World) -> "tuple[Job, Archive]":
        return cls(**json.loads(world.broadcast())), Archive.from_bytes(world.broadcast(), "rank 0's state")

    def settings_here(self, recipe_cls: type[Recipe]) -> Settings:
        """The run's copy of a given model may be on rank 0's disk alone. Then the original is used."""
        originals = {
            option: self.record.settings[option]
            for option in recipe_cls.settings_type.model_options
            if not all(Path(file).exists() for file in files_in(self.settings.get(option)))
        }
        return stored_settings(recipe_cls.settings_type, self.settings | originals, {})

    def data_here(self) -> str:
        return self.data if Path(self.data).exists() else self.record.data
