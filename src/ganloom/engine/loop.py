"""The training loop. Every process runs it; only rank 0 writes anything."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial

import torch
from torch import Tensor

from ganloom.backend.compiling import compiled
from ganloom.backend.devices import fastest_kernels
from ganloom.backend.randomness import reseed
from ganloom.backend.threads import ThreadSchedule
from ganloom.base.errors import InputError, Interrupted, RunFailed, is_out_of_memory
from ganloom.engine import memory, recovery
from ganloom.engine.distributed import World
from ganloom.engine.plan import Plan, StagePlan, StageTimer
from ganloom.engine.recipe import Progress, Recipe
from ganloom.engine.signals import Signals
from ganloom.engine.step import FAILED, StageRunner
from ganloom.engine.writer import Writer
from ganloom.storage.archive import Archive
from ganloom.weights.state_dicts import load_strict, strip_prefix

FEWEST_USEFUL_STEPS = 20


@dataclass
class Position:
    step: int = 0
    stage: int = 0
    stage_step: int = 0
    seconds: float = 0.0  # on the run's clock, which stands still between a stop and a resume
    stage_began: float = 0.0
    failed_steps: list[int] = field(default_factory=list)  # recent ones that were not finite


class _NotFinite(Exception):
    def __init__(self, first_step: int) -> None:
        self.first_step = first_step


class Trainer:
    def __init__(
        self, recipe: Recipe, plan: Plan, world: World, device: torch.device, signals: Signals
    ) -> None:
        self.recipe, self.plan, self.world, self.device = recipe.to(device), plan, world, device
        self.settings, self.at, self.writer = recipe.settings, Position(), Writer()
        self.unlogged: dict[str, list[Tensor | float]] = defaultdict(list)
        self.runner: StageRunner | None = None
        self.signals = signals
        self.is_step_open = False  # trained, but perhaps not yet logged and previewed
        self.tried: list[int] = []  # the checkpoints that it has gone back to
        self.closing_seconds = 0.0
        self.threads = ThreadSchedule(self.settings.train.threads, plan.threads)
        self.threads.apply(0)

    def run(self, writer: Writer, started: float) -> bool:
        """Train, and say whether to the end. `started` is when the command began, by `time.monotonic`."""
        self.writer, self.clock_origin = writer, started - self.at.seconds
        with (
            fastest_kernels(self.device),
            compiled(self.recipe, self.settings.compile),
            self._naming_the_microbatch(),
        ):
            if self.at.step == 0:
                writer.save_checkpoint()
            if signal_number := self.world.maximum(self.signals.number)[0]:
                raise Interrupted(signal_number)
            while True:
                try:
                    is_stopping = self._run_stage()
                except _NotFinite as failure:
                    self._roll_back(failure.first_step)
                    continue
                if (is_done := self._is_last_stage() and self._stage_is_over()) or is_stopping:
                    return is_done
                self.at = Position(self.at.step, self.at.stage + 1, 0, self.now(), self.now())

    def _run_stage(self) -> bool:
        """Returns whether a callback has asked to stop."""
        at, stage = self.at, self.plan.stages[self.at.stage]
        if at.stage_step == 0:
            self.threads.apply(at.step)
            reseed(self.device, self.settings.seed, "begin", at.stage)
            with torch.no_grad(), self.world.together():
                self.recipe.begin_stage(at.stage)
            self.runner = self._new_runner()
            if self.plan.fits_microbatch and not stage.microbatch:
                self._fit_to_memory(stage, self.runner)
        assert self.runner is not None
        least_steps = self.recipe.stages()[at.stage].least_steps
        timer = StageTimer(stage, at.stage_began, self._stage_deadline(), least_steps)
        if self.is_step_open and self._end_step(must_save=True):  # a failure had cut it short
            return True
        while not self._stage_is_over():
            self.threads.apply(at.step)
            factor = recovery.lr_factor(self.plan.rollbacks, at.stage, at.step)
            for name, value in self.runner.step(self.progress(), factor).items():
                self.unlogged[name].append(value)
            at.step += 1
            at.stage_step += 1
            self._make_room_for_others()
            if not stage.settled:
                self._fit_to_time(stage, timer)
            self.is_step_open = True
            self.runner.commit()
            if self._end_step():
                return True
        return False

    def _new_runner(self) -> StageRunner:
        with self.world.together():
            runner = StageRunner(self.recipe, self.at.stage, self.world, self.device)
        if most := self.plan.stages[self.at.stage].microbatch:
            runner.divide(most)
        return runner

    def _fit_to_memory(self, stage: StagePlan, runner: StageRunner) -> None:
        """All processes take what fits the fullest card."""
        if (free := memory.free_bytes(self.device)) is None:
            return
        usual, room = runner.microbatch, free - runner.optimizer_bytes()
        with memory.untuned_kernels():
            fitting = memory.fitting_microbatch(usual, room, partial(runner.peak_bytes, self.at.stage))
        stage.microbatch = fitting = -self.world.maximum(-fitting)[0]
        runner.divide(stage.microbatch)
        self.writer.save_plan()
        if fitting < usual:
            self.writer.say(
                f"To fit the {free / 1e9:.1f} GB that are free, {stage.name} takes {fitting} of its "
                f"{runner.batch} examples at a time. Batch norms, and losses that compare examples, see only "
                "those. Give --train.microbatch to choose yourself."
            )

    def _end_step(self, must_save: bool = False) -> bool:
        began, step, is_over = self.now(), self.at.step, self._stage_is_over()
        every = self.settings.log.score_every
        is_scored = (is_over and self._is_last_stage()) or (every is not None and step % every == 0)
        if self.unlogged and (is_over or is_scored or step % self.settings.log.every == 0):
            values = self._unlogged_values()
            self._check_finite(values, also_weights=is_over or is_scored)
            self.writer.log(values, is_scored)
            self.unlogged.clear()
        self.writer.end_step(is_over)  # the preview comes first: a kill after the checkpoint would lose it
        # All processes act on a signal to any of them.
        signal_number, wants_stop = self.world.maximum(self.signals.number, int(self.writer.wants_stop()))
        if wants_stop and not self._has_finite_weights():  # `train` is about to return this model
            raise _NotFinite(step)
        self.is_step_open = False
        is_due = must_save or signal_number or wants_stop or self.writer.checkpoint_is_due()
        if is_over or (is_due and self.looks_sound()):
            self.writer.save_checkpoint()
        self.closing_seconds = self.now() - began
        if signal_number:
            raise Interrupted(signal_number)
        return bool(wants_stop)

    def _make_room_for_others(self) -> None:
        if self.device.type == "cpu" and self.world.size == 1 and self.threads.adapt(self.at.step):
            self.writer.save_plan()
            if len(self.plan.threads) == 1:
                self.writer.say(
                    f"Other programs are busy, so from step {self.at.step} it uses "
                    f"{self.plan.threads[0][1]} of {torch.get_num_threads()} threads, "
                    "and more again when they are done."
                )

    def _fit_to_time(self, stage: StagePlan, timer: StageTimer) -> None:
        """All processes act on rank 0's clock."""
        done = self.at.stage_step
        (estimate,) = self.world.maximum(0 if self.world.rank else timer.estimate(done, self.now()))
        if estimate:
            stage.estimates.append((done, estimate))
        stage.settled = self._stage_is_over()
        if stage.settled:
            self._drop_what_has_no_time()
            if done < FEWEST_USEFUL_STEPS:
                self.writer.warn(f"{stage.name} had time for few steps. Give more --minutes.")
        if estimate or stage.settled:
            self.writer.save_plan()

    def _drop_what_has_no_time(self) -> None:
        """By the speed of the stage that has just ended, with its set-up."""
        at, stages = self.at, self.recipe.stages()
        if self._is_last_stage() or not stages[at.stage + 1].optional:
            return
        ended, following = stages[at.stage : at.stage + 2]
        step_seconds = (self.now() - at.stage_began) / at.stage_step * following.cost / ended.cost
        is_late = self.now() + step_seconds * following.least_steps > 60 * self.settings.minutes
        if self.world.maximum(int(is_late and self.world.rank == 0))[0]:
            del self.plan.stages[at.stage + 1 :]
            self.writer.warn(
                f"There is no time left for {following.name}, so the run ends with {at.stage + 1} of its "
                f"{len(stages)} stages. Give more --minutes to train them all."
            )

    def _is_last_stage(self) -> bool:
        return self.at.stage == len(self.plan.stages) - 1

    def _stage_is_over(self) -> bool:
        steps = self.plan.stages[self.at.stage].steps_at(self.at.stage_step)
        is_extended = self._is_last_stage() and self.at.step < self.plan.extended_to
        return steps is not None and self.at.stage_step >= steps and not is_extended

    def _stage_deadline(self) -> float:
        if not self.settings.minutes:
            return math.inf
        weights = [stage.steps * stage.cost for stage in self.recipe.stages()[self.at.stage :]]
        # The run ends with a preview and a save, like the stage before, and then with scores.
        seconds_left = 60 * self.settings.minutes - self.at.stage_began - 2 * self.closing_seconds
        return self.at.stage_began + seconds_left * weights[0] / sum(weights)

    def now(self) -> float:
        return time.monotonic() - self.clock_origin

    def progress(self) -> Progress:
        at = self.at
        return Progress(at.stage, at.stage_step, self.plan.stages[at.stage].steps_at(at.stage_step))

    def _unlogged_values(self) -> dict[str, list[float]]:
        """Here the host waits for the device."""
        return {name: _as_floats(values) for name, values in self.unlogged.items()}

    def _check_finite(self, values: dict[str, list[float]], also_weights: bool) -> None:
        """Every process has the same numbers, and so comes to the same verdict."""
        at, failures = self.at, values.pop(FAILED)
        failed = [at.step - ago for ago, flag in enumerate(reversed(failures)) if flag][::-1]
        at.failed_steps = recovery.recent(sorted({*at.failed_steps, *failed}), at.step)
        is_repeated = max(len(at.failed_steps), len(failed)) >= recovery.REPEATED
        if is_repeated or (also_weights and not self._has_finite_weights()):
            raise _NotFinite(min([*at.failed_steps, *failed, at.step]))
        if failed:
            self.writer.warn(
                f"A loss or gradient was not finite at step {failed[0]}, so that update was skipped."
            )

    def _has_finite_weights(self) -> bool:
        sums = [tensor.sum() for tensor in self.recipe.state_dict().values() if tensor.is_floating_point()]
        return bool(torch.stack([total.float() for total in sums]).isfinite().all())

    def looks_sound(self) -> bool:
        """Whether this state is worth keeping. If not, the next logged step will act on it."""
        return not any(self.unlogged.get(FAILED, [])[-1:]) and self._has_finite_weights()

    def recover_last_step(self) -> bool:
        """After an error: whether the state is, or could be made, that of a whole and sound step.

        Before a stage's first step it is not, since resuming would call `begin_stage` a second time.
        """
        return bool(self.at.stage_step and self.runner and self.runner.abandon() and self.looks_sound())

    def _roll_back(self, first_failure: int) -> None:
        """The tries are counted per command, so that resuming with better settings gets new ones."""
        self.runner = None  # so that nothing saves the state that has diverged
        stage, gives_up = self.at.stage, len(self.tried) == recovery.MOST_ROLLBACKS
        safe_step = recovery.safe_step(
            self.writer.saved_steps(), first_failure, [] if gives_up else self.tried
        )
        content = self.world.broadcast(self.writer.rewind(safe_step))
        self.restore(Archive.from_bytes(content, "the checkpoint to go back to"))
        self.clock_origin, step = time.monotonic() - self.at.seconds, self.at.step
        cause = (
            f"Training diverged: losses, gradients or weights were not finite from step {first_failure} on."
        )
        if gives_up:
            self.runner = None
            self.plan.rollbacks = [kept for kept in self.plan.rollbacks if kept.step < step]
            self.writer.save_plan()
            raise RunFailed(
                f"{cause} Going back {len(self.tried)} times did not help. The saved model is from "
                f"step {step}. Try {self.recipe.advice.divergence}."
            )
        self.tried.append(step)
        self.plan.rollbacks.append(recovery.Rollback(stage=stage, step=step))
        self.writer.save_plan()
        self.writer.warn(f"{cause} Going back to step {step}, with half the learning rate.")

    def checkpoint(self) -> Archive:
        optimizers, scalers = self.runner.state() if self.runner else ({}, {})
        tensors = {f"recipe.{name}": value for name, value in self.recipe.state_dict().items()}
        tensors |= {f"optimizer.{name}": value for name, value in optimizers.items()}
        training = {"position": asdict(self.at), "scalers": scalers, "unlogged": self._unlogged_values()}
        return Archive({"training": training | {"is_step_open": self.is_step_open}}, tensors)

    def load_weights(self, checkpoint: Archive) -> None:
        try:
            load_strict(self.recipe, strip_prefix("recipe.", checkpoint.tensors))
        except InputError as error:
            raise InputError(
                f"The checkpoint does not fit config.toml: {error}. Undo edits to that file."
            ) from None

    def restore(self, checkpoint: Archive) -> None:
        """Every process must do this at the same point."""
        self.load_weights(checkpoint)
        training = checkpoint.config["training"]
        self.at = Position(**training["position"])
        self.unlogged = defaultdict(
            list, {name: list(values) for name, values in training["unlogged"].items()}
        )
        self.runner, self.is_step_open = None, training["is_step_open"]
        if self.at.stage_step:
            self.threads.apply(self.at.step - self.at.stage_step)  # as when its caches were first made
            runner = self._new_runner()
            runner.restore(strip_prefix("optimizer.", checkpoint.tensors), training["scalers"])
            self.runner = runner

    @contextmanager
    def _naming_the_microbatch(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            microbatch = self.runner.microbatch if self.runner else self.settings.train.microbatch
            raise RunFailed(
                f"Out of memory at step {self.at.step + 1}. Lower --train.microbatch from "
                f"{microbatch}, or --size. To continue this run, lower microbatch in its "
                "config.toml and resume it."
            ) from error


def _as_floats(values: list[Tensor | float]) -> list[float]:
    """One transfer for all the tensors. Plain numbers come first, from before a resume."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    plain = [value for value in values if not isinstance(value, Tensor)]
    return plain + (torch.stack(tensors).tolist() if tensors else [])
