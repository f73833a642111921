"""A prepared run's life in each process, from its first message to its last."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ganloom.backend.devices import (
    choose_device,
    describe_device,
    prepare_for_training,
    unusable_gpu,
)
from ganloom.backend.randomness import preserved_random_state
from ganloom.backend.threads import num_threads
from ganloom.base.errors import InputError, Interrupted
from ganloom.base.files import existing_data, quoted
from ganloom.base.warnings import WarningQueue
from ganloom.data.in_memory import DataLike, as_path
from ganloom.engine.distributed import World
from ganloom.engine.graphs import can_capture
from ganloom.engine.memory import memory_note
from ganloom.engine.recipe import Recipe, build_recipe, read_data
from ganloom.engine.trainer import Position, Trainer
from ganloom.nets.backbones import restoring
from ganloom.recipes import find_recipe
from ganloom.runs import checkpoints
from ganloom.runs.callbacks import Run
from ganloom.runs.folder import RunFolder
from ganloom.runs.keeping import Keeper
from ganloom.runs.loop import Loop
from ganloom.runs.processes import Job, all_processes
from ganloom.runs.signals import Signals, describe_signal
from ganloom.runs.writer import NullWriter, RunWriter
from ganloom.storage.archive import Archive
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict


def train_as_main(run: Run, recipe_cls: type[Recipe], data: Path, checkpoint: Archive | None) -> Model:
    """Train `run.recipe` as rank 0, from `checkpoint` or else from its present weights."""
    folder, settings, signals = RunFolder(run.folder), run.recipe.settings, Signals()
    device = choose_device(settings.device)
    prepare_for_training(device)
    run.open_at(Position.of(checkpoint) if checkpoint else Position())
    with (
        # Outermost, so that a second signal does not cut the last status and report short.
        signals.deferred(may_come_twice=World.from_environment().size > 1),
        folder.without_stop_file(),
        run.watched(),
        preserved_random_state(device),
        num_threads(),
        all_processes(settings.processes) as world,
    ):
        trainer = Trainer(run.recipe, run.record, world, device, run.started)
        if world.size > 1:
            if checkpoint:
                trainer.load_weights(checkpoint)  # first, so that only this process reports a mismatch
            Job.of(run, recipe_cls, data).send(world, checkpoint or trainer.checkpoint())
        keeper = Keeper(run, validation) if (validation := run.recipe.validation()) else None
        if keeper and (settings.minutes or run.record.deadline):
            trainer.reserved_seconds = keeper.closing_seconds()
        if checkpoint and (note := trainer.restore(checkpoint)):
            run.say(note)
            run.record.write(folder.config)
        if superseded := checkpoints.rewind(folder, run.step):
            run.say(f"What came after step {run.step} is kept in {superseded}.")
        _introduce(run, trainer)
        writer = RunWriter(run, trainer, keeper)
        with _saving_if_cut_short(run, trainer, writer):
            Loop(trainer, writer, signals, run.queued_warnings).run()
        if trainer.is_done:
            _finish(run, writer)
            if world.size > 1:
                world.broadcast(folder.model.read_bytes() if run.kept_step else b"")
        else:
            _stop(run, trainer, "after its minutes" if trainer.is_out_of_time else "on request")
    if signals.number:  # it came after the last step, and the caller must still end
        raise Interrupted(signals.number)
    return _trained_model(run.recipe, recipe_cls, folder.find_data(run.record.data))


def train_as_worker(
    world: World, warnings: WarningQueue, recipe_cls: type[Recipe] | None = None, data: DataLike | None = None
) -> Model:
    """Train as any other rank, writing nothing. Under torchrun it is given the recipe and the data."""
    job, checkpoint = Job.receive(world)
    recipe_cls = recipe_cls or find_recipe(job.recipe)
    settings, signals = job.settings_here(recipe_cls), Signals()
    with as_path(job.data_here() if data is None else data, recipe_cls.learns_from, settings) as path:
        found = read_data(recipe_cls, existing_data(path), settings)
        if found.fingerprint != job.record.data_fingerprint:
            raise InputError(f"{path} is not the data that the first process has. Give all the same copy.")
        with restoring():
            recipe = build_recipe(recipe_cls, settings, found)
        device = choose_device(settings.device, world.local_rank)
        prepare_for_training(device)
        trainer = Trainer(recipe, job.record, world, device, time.monotonic())
        with signals.deferred(may_come_twice=settings.processes == 1):
            trainer.restore(checkpoint)
            Loop(trainer, NullWriter(), signals, warnings).run()
            if trainer.is_done and (kept := world.broadcast()):  # an earlier model, which rank 0 chose
                archive = Archive.from_bytes(kept, "the run's model")
                load_strict(recipe.model, archive.model_state)
                recipe.model.spec = recipe.model.spec_type(**archive.config["spec"])
    return _trained_model(recipe, recipe_cls, None)


def _trained_model(recipe: Recipe, recipe_cls: type[Recipe], data: Path | None) -> Model:
    recipe.model.training_data, recipe.model.recipe_type = data, recipe_cls
    return recipe.model.eval()


def _introduce(run: Run, trainer: Trainer) -> None:
    settings, device, world = trainer.settings, trainer.device, trainer.world
    counts = {name: sum(p.numel() for p in part.parameters()) for name, part in run.recipe.named_children()}
    run.say("Networks, in parameters: " + "; ".join(f"{name} {n:,}" for name, n in counts.items() if n))
    processes = "1 process" if world.size == 1 else f"{world.size} processes"
    run.say(
        f"Training {run.record.recipe} ({settings.preset}) on {describe_device(device)} in "
        f"{trainer.precision}, {processes}."
    )
    if device.type == "cpu" and (working := run.recipe.working_bytes()):
        run.say(memory_note(working, settings.processes))
    if settings.device == "auto" and (advice := unusable_gpu()):
        run.say(advice)
    if settings.cuda_graphs and not can_capture(device, world):
        run.say("It runs without CUDA graphs, which need one process on an NVIDIA GPU.")
    run.say(f"Watch it in {RunFolder(run.folder).report}")


@contextmanager
def _saving_if_cut_short(run: Run, trainer: Trainer, writer: RunWriter) -> Iterator[None]:
    """The error that ended the run is the one to raise, even if saving fails too."""
    try:
        yield
    except Interrupted as stop:  # the loop has saved
        _stop(run, trainer, f"by {describe_signal(stop.signal_number)}")
        raise
    except BaseException as error:
        with suppress(Exception):
            if trainer.recover_last_step():
                writer.save_checkpoint()
        with suppress(Exception):
            if isinstance(error, KeyboardInterrupt):
                _stop(run, trainer, "at once by Ctrl-C")
            else:
                _say_how_to_continue(run, trainer, f"It failed after step {trainer.at.step}.")
        raise


def _finish(run: Run, writer: RunWriter) -> None:
    folder = RunFolder(run.folder)
    if writer.keeper:
        writer.keeper.conclude()
    writer.save_model()  # an earlier command may have been killed between the last checkpoint and its model
    run.deliver_warnings()
    if writer.best_step is not None:
        run.say(f"Best {run.recipe.best_score}: {folder.checkpoint(writer.best_step)}")
    run.state, run.total, run.seconds_left = "finished", run.step, 0
    run.say(f"Finished at step {run.step}. Model: {folder.model}  Report: {folder.report}")


def _stop(run: Run, trainer: Trainer, how: str) -> None:
    run.state, run.reason = "stopped", f"Stopped {how}."
    _say_how_to_continue(run, trainer, run.reason)


def _say_how_to_continue(run: Run, trainer: Trainer, ending: str) -> None:
    saved = "saved" if run.saved_step == trainer.at.step else "last saved"
    command = f"ganloom resume {quoted(run.folder)}"
    run.say(f"{ending} It was {saved} at step {run.saved_step}. Continue with: {command}")
