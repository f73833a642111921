"""Starting a run's processes. Rank 0 owns the folder and sends the others all they need but the data."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ganloom.config.settings import Settings
from ganloom.engine.archive import Archive
from ganloom.engine.devices import choose_device, choose_precision, describe_device, prepare_for_training
from ganloom.engine.distributed import World, connected, with_local_followers
from ganloom.engine.folder import RunFolder
from ganloom.engine.graphs import can_capture
from ganloom.engine.journal import Journal
from ganloom.engine.loop import Trainer
from ganloom.engine.recipe import Data, Recipe
from ganloom.engine.record import Record
from ganloom.engine.threads import preserved_threads
from ganloom.errors import InputError
from ganloom.randomness import preserved_random_state, reseed
from ganloom.report.terminal import Terminal

FOLLOWER_MODULE = "ganloom.follower"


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


def build(kind: type[Recipe], settings: Settings, data: Data) -> Recipe:
    """Always on the CPU, so that a seed gives the same first weights on every device."""
    cpu = choose_device("cpu")
    with preserved_random_state(cpu):
        reseed(cpu, settings.seed, "build")
        return kind(settings, data)


def lead(
    recipe: Recipe,
    recipe_source: str,
    record: Record,
    data: Path,
    checkpoint: Archive | None,
    folder: RunFolder,
    terminal: Terminal,
    started: float,
) -> None:
    """Train as rank 0, from `checkpoint` or else from the recipe's present weights."""
    device = choose_device(recipe.settings.device)
    prepare_for_training(device)
    with (
        preserved_random_state(device),
        preserved_threads(),
        _all_processes(recipe.settings.processes) as world,
    ):
        trainer = Trainer(recipe, record, world, device)
        if checkpoint:
            trainer.restore(checkpoint)
        if world.size > 1:
            order = {
                "recipe": recipe_source,
                "record": record.model_dump(),
                "settings": recipe.settings.model_dump(),
                "data": [str(data.absolute()), record.data],
            }
            world.broadcast(json.dumps(order).encode())
            world.broadcast(trainer.checkpoint().to_bytes())

        step = trainer.at.step
        if superseded := folder.rewind(step):
            terminal.say(f"What came after step {step} is kept in {superseded}.")
        counts = {name: sum(p.numel() for p in part.parameters()) for name, part in recipe.named_children()}
        sizes = (f"{name} {count:,}" for name, count in counts.items() if count)
        terminal.say(f"Networks, in parameters: {'; '.join(sizes)}")
        settings = recipe.settings
        terminal.say(
            f"Training {record.recipe} ({settings.preset}) on {describe_device(device)} in "
            f"{choose_precision(settings.precision, device)}, {world.size} process{'es' * (world.size > 1)}."
        )
        if settings.cuda_graphs and not can_capture(device, world):
            terminal.say("It runs without CUDA graphs, which need one process on an NVIDIA GPU.")
        terminal.say(f"Watch it in {folder.report}")
        journal = Journal(folder, record, recipe, terminal)
        with journal.kept(step):
            trainer.run(journal, started)


@contextmanager
def _all_processes(local_count: int) -> Iterator[World]:
    if local_count > 1:
        with with_local_followers(local_count, FOLLOWER_MODULE) as world:
            yield world
    else:
        world = World.from_environment()
        with connected(world):
            yield world


def follow(world: World, find_recipe: Callable[[str], type[Recipe]], data: Path | None = None) -> Recipe:
    """Train as any other rank, writing nothing. `data` is where this machine has it, if that is known."""
    order = json.loads(world.broadcast())
    checkpoint = Archive.from_bytes(world.broadcast(), "rank 0's state")
    kind, record = find_recipe(order["recipe"]), Record(**order["record"])
    for option in kind.settings_type.model_options:  # the run's copy may be on rank 0's disk alone
        if order["settings"][option] and not Path(order["settings"][option]).exists():
            order["settings"][option] = record.settings[option]
    settings = kind.settings_type(**order["settings"])
    data = data or next(filter(Path.exists, map(Path, order["data"])), Path(record.data))
    recipe = build(kind, settings, read_same_data(kind, data, settings, record))
    device = choose_device(settings.device, world.local_rank)
    prepare_for_training(device)
    trainer = Trainer(recipe, record, world, device)
    trainer.restore(checkpoint)
    trainer.run(journal=None, started=0.0)
    return recipe


def read_same_data(kind: type[Recipe], path: Path, settings: Settings, record: Record) -> Data:
    if not path.exists():
        raise InputError(f"The run's data is not at {path}. Say where it is now with --data.")
    data = kind.read_data(path, settings)
    if data.fingerprint != record.data_fingerprint:
        raise InputError(
            f"{path} is not the data that this run was trained on. Give the original with --data, "
            "or start a new run on this data with --init-from."
        )
    return data
