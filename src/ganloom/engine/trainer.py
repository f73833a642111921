"""A recipe's training state, which its caller advances one step at a time. It writes no files."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from ganloom.backend.compiling import compiled
from ganloom.backend.devices import choose_precision, fastest_kernels
from ganloom.backend.randomness import reseed
from ganloom.backend.threads import ThreadSchedule
from ganloom.base.errors import InputError, RunFailed, is_out_of_memory
from ganloom.base.progress import Speedometer
from ganloom.base.warnings import warn
from ganloom.engine import device_check, memory, recovery
from ganloom.engine.device_check import Verdict
from ganloom.engine.distributed import World
from ganloom.engine.plan import Plan, StagePlan, StageTimer
from ganloom.engine.recipe import Progress, Recipe
from ganloom.engine.recovery import Diverged
from ganloom.engine.step import FAILED, StageRunner
from ganloom.storage.archive import Archive
from ganloom.weights.state_dicts import load_strict, strip_prefix

FEWEST_USEFUL_STEPS = 20


@dataclass
class Position:
    step: int = 0
    stage: int = 0
    stage_step: int = 0
    seconds: float = 0.0  # the trainer's clock when the checkpoint was taken
    stage_began: float = 0.0
    failed_steps: list[int] = field(default_factory=list)  # recent ones that were not finite

    @classmethod
    def of(cls, checkpoint: Archive) -> "Position":
        return cls(**checkpoint.config["training"]["position"])


class Trainer:
    """Every process has one, and all must call `begin_stage`, `step` and `restore` at the same points.

    Whatever it decides by the clock or by the machine goes into `plan`, which the caller stores.
    """

    def __init__(
        self, recipe: Recipe, plan: Plan, world: World, device: torch.device, started: float
    ) -> None:
        """`started` is when the command began, by `time.monotonic`."""
        self.recipe, self.plan, self.world, self.device = recipe.to(device), plan, world, device
        self.settings, self.at = recipe.settings, Position()
        self.is_step_open = False  # trained, but not yet closed by `close_step`
        self.is_out_of_time = False  # of the plan's deadline
        self.reserved_seconds = 0.0  # of --minutes, for what the caller does after the last step
        self._speedometer = Speedometer()
        self._verdicts: dict[tuple[str, ...], Verdict] = {}
        self._runner: StageRunner | None = None
        self._unlogged: dict[str, list[Tensor | float]] = defaultdict(list)
        self._started = self._clock_origin = started
        self._step_ended: float | None = None
        self._threads = ThreadSchedule(self.settings.train.threads, plan.threads)
        self._threads.apply(0)

    # Where it stands

    def now(self) -> float:
        """Seconds of training. This clock stands still between a stop and a resume."""
        return time.monotonic() - self._clock_origin

    def progress(self) -> Progress:
        return Progress(self.at.stage, self.at.stage_step, self._stage.steps_at(self.at.stage_step))

    @property
    def _stage(self) -> StagePlan:
        return self.plan.stages[self.at.stage]

    @property
    def is_last_stage(self) -> bool:
        return self.at.stage == len(self.plan.stages) - 1

    @property
    def stage_is_over(self) -> bool:
        steps = self._stage.steps_at(self.at.stage_step)
        is_extended = self.is_last_stage and self.at.step < self.plan.extended_to
        return steps is not None and self.at.stage_step >= steps and not is_extended

    @property
    def precision(self) -> str:
        """This stage's, which a check of the device may have chosen."""
        chosen = self._stage.precision if self.device.type == "cuda" else None
        return chosen or choose_precision(self.settings.precision, self.device)

    @property
    def is_between_stages(self) -> bool:
        return self._runner is None or self.stage_is_over

    @property
    def is_done(self) -> bool:
        return bool(self._runner) and self.is_last_stage and self.stage_is_over and not self.is_step_open

    # Training

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around all the steps: turns on the fast kernels, and explains running out of memory."""
        try:
            with fastest_kernels(self.device), compiled(self.recipe, self.settings.compile):
                yield
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            microbatch = self._runner.microbatch if self._runner else self.settings.train.microbatch
            raise RunFailed(
                f"Out of memory at step {self.at.step + 1}. Lower --train.microbatch from "
                f"{microbatch}, or --size. To continue this run, lower microbatch in its "
                "config.toml and resume it."
            ) from error

    def begin_stage(self) -> str | None:
        """Set up the first stage, or the one after the stage that is over. May return a note for the user."""
        closing_seconds = 0.0
        if self._runner:
            closing_seconds = self.now() - (self._step_ended or self.now())
            self.at = Position(self.at.step, self.at.stage + 1, stage_began=self.now())
        self._threads.apply(self.at.step)
        reseed(self.device, self.settings.seed, "begin", self.at.stage)
        with torch.no_grad(), self.world.together():
            self.recipe.begin_stage(self.at.stage)
        self._runner, notes = self._checked_runner()
        if self.plan.fits_microbatch and not self._stage.microbatch:
            notes = [*notes, *filter(None, [self._fit_to_memory(self._runner)])]
        self._timer = self._new_timer(closing_seconds)
        return " ".join(notes) or None

    def step(self) -> str | None:
        """Train one step, which stays open until `close_step`. May return a note for the user."""
        assert self._runner is not None
        self._threads.apply(self.at.step)
        lr_factor = recovery.lr_factor(self.plan.rollbacks, self.at.stage, self.at.step)
        for name, value in self._runner.step(self.progress(), lr_factor).items():
            self._unlogged[name].append(value)
        self.at.step += 1
        self.at.stage_step += 1
        note = self._adapt_threads()
        if not self._stage.settled:
            self._fit_to_time()
        if self.plan.deadline:
            self._fit_to_deadline()
        self.is_step_open, self._step_ended = True, self.now()
        self._runner.commit()
        return note

    def close_step(self) -> None:
        """The step is logged and previewed. A checkpoint from before this call has that done on resuming."""
        self.is_step_open = False

    def _new_runner(self) -> StageRunner:
        with self.world.together():
            runner = StageRunner(
                self.recipe,
                self.at.stage,
                self.world,
                self.device,
                self.precision,
                self._stage.cuda_graphs is not False,
            )
        if most := self._stage.microbatch:
            runner.divide(most)
        return runner

    # Fitting the machine

    def _checked_runner(self) -> tuple[StageRunner, list[str]]:
        """With notes for the user. A recorded choice stays, unless it fails on what may be another card."""
        stage, runner = self._stage, self._new_runner()
        if not (verdict := self._checked(runner)):
            return runner, []
        if stage.precision != "float32":
            stage.precision = verdict.precision
        stage.cuda_graphs = runner.is_captured and verdict.is_captured
        if (getattr(torch, stage.precision), stage.cuda_graphs) == (runner.dtype, runner.is_captured):
            return runner, verdict.notes
        return self._new_runner(), verdict.notes

    def _checked(self, runner: StageRunner) -> Verdict | None:
        """Stages with the same phases share one check. If one process must use float32, all do."""
        if self.device.type == "cpu" or not self.settings.check_device:
            return None
        if (key := tuple(phase.name for phase in runner.phases)) in self._verdicts:
            return self._verdicts[key]._replace(notes=[])
        verdict = device_check.check(self.recipe, self.at.stage, self.device, runner.is_captured)
        if self.world.maximum(int(verdict.precision == "float32"))[0]:
            verdict = verdict._replace(precision="float32")
        return self._verdicts.setdefault(key, verdict)

    def _fit_to_memory(self, runner: StageRunner) -> str | None:
        """All processes take the microbatch that fits the GPU with the least free memory."""
        if (free := memory.free_bytes(self.device)) is None:
            return None
        usual, room = runner.microbatch, free - runner.optimizer_bytes()
        room //= 2 if runner.is_captured else 1  # graphs keep their memory while a rarer step warms up
        with memory.untuned_kernels():
            fitting = memory.fitting_microbatch(usual, room, partial(runner.peak_bytes, self.at.stage))
        self._stage.microbatch = fitting = -self.world.maximum(-fitting)[0]
        runner.divide(fitting)
        if fitting == usual:
            return None
        return (
            f"To fit the {free / 1e9:.1f} GB that are free, {self._stage.name} takes {fitting} of its "
            f"{runner.batch} examples at a time. Batch norms, and losses that compare examples, see only "
            "those. Give --train.microbatch to choose yourself."
        )

    def _adapt_threads(self) -> str | None:
        """Leave busy cores to other programs. Only the first change gets a note."""
        has_changed = self.device.type == "cpu" and self.world.size == 1 and self._threads.adapt(self.at.step)
        if not has_changed or len(self.plan.threads) > 1:
            return None
        return (
            f"Other programs are busy, so from step {self.at.step} it uses {self.plan.threads[0][1]} of "
            f"{torch.get_num_threads()} threads, and more again when they are done."
        )

    # Fitting --minutes

    def _new_timer(self, closing_seconds: float = 0.0) -> StageTimer:
        """`closing_seconds` is how long the previous stage's last preview and checkpoint took."""
        stages, began, deadline = self.recipe.stages()[self.at.stage :], self.at.stage_began, math.inf
        if self.settings.minutes:
            weights = [stage.steps * stage.cost for stage in stages]
            # The run will end with a preview and a checkpoint too, and with scores, guessed to take as long.
            seconds_left = 60 * self.settings.minutes - began - 2 * closing_seconds - self.reserved_seconds
            deadline = began + seconds_left * weights[0] / sum(weights)
        return StageTimer(self._stage, began, deadline, stages[0].least_steps)

    def _fit_to_time(self) -> None:
        """Estimate the stage's length anew when that is due. All processes follow rank 0's clock."""
        stage, done = self._stage, self.at.stage_step
        (estimate,) = self.world.maximum(0 if self.world.rank else self._timer.estimate(done, self.now()))
        if estimate:
            stage.estimates.append((done, estimate))
        stage.settled = self.stage_is_over
        if stage.settled:
            self._drop_late_stages()
            if done < FEWEST_USEFUL_STEPS:
                warn(f"{stage.name} had time for few steps. Give more --minutes.")

    def _fit_to_deadline(self) -> None:
        """Extend the last stage whenever it would end too early, and cut the extension when time is up."""
        plan, step = self.plan, self.at.step
        seconds_left = plan.deadline - self.reserved_seconds - self.now()
        by_speed = max(1, int(seconds_left * self._speedometer.after(step))) if seconds_left > 0 else 0
        (steps_left,) = self.world.maximum(0 if self.world.rank else by_speed)
        if self.is_last_stage and self._stage.settled and (self.stage_is_over or not steps_left):
            plan.extended_to = step + steps_left
        if not steps_left:
            plan.deadline, self.is_out_of_time = 0, True

    def _drop_late_stages(self) -> None:
        """End before an optional stage that would overrun, judging by the stage that has just ended."""
        at, stages = self.at, self.recipe.stages()
        if self.is_last_stage or not stages[at.stage + 1].optional:
            return
        ended, following = stages[at.stage : at.stage + 2]
        step_seconds = (self.now() - at.stage_began) / at.stage_step * following.cost / ended.cost
        is_late = self.now() + step_seconds * following.least_steps > 60 * self.settings.minutes
        if self.world.maximum(int(is_late and self.world.rank == 0))[0]:
            del self.plan.stages[at.stage + 1 :]
            warn(
                f"There is no time left for {following.name}, so the run ends with {at.stage + 1} of its "
                f"{len(stages)} stages. Give more --minutes to train them all."
            )

    # Metrics and divergence

    @property
    def has_metrics(self) -> bool:
        return bool(self._unlogged)

    def checked_metrics(self, also_weights: bool) -> dict[str, list[float]]:
        """Each metric's values since `clear_metrics`.

        Raises `Diverged` if too many steps were not finite, or with `also_weights` if a weight is not. Every
        process has the same numbers, and so comes to the same verdict.
        """
        at, values = self.at, self._unlogged_floats()
        flags = values.pop(FAILED)
        failed = [step for step, flag in enumerate(flags, at.step - len(flags) + 1) if flag]
        at.failed_steps = recovery.recent(sorted({*at.failed_steps, *failed}), at.step)
        is_repeated = max(len(at.failed_steps), len(failed)) >= recovery.REPEATED
        if is_repeated or (also_weights and not self._has_finite_weights()):
            raise self._diverged(min([*at.failed_steps, *failed, at.step]))
        if failed:
            warn(f"A loss or gradient was not finite at step {failed[0]}, so that update was skipped.")
        return values

    def clear_metrics(self) -> None:
        self._unlogged.clear()

    def require_finite_weights(self) -> None:
        if not self._has_finite_weights():
            raise self._diverged(self.at.step)

    def looks_sound(self) -> bool:
        """Whether the last update and the weights are finite, so that this state is worth keeping."""
        return not any(self._unlogged.get(FAILED, [])[-1:]) and self._has_finite_weights()

    def recover_last_step(self) -> bool:
        """After an error: whether the state is, or could be made, that of a whole and sound step.

        Before a stage's first step it is not, since resuming would call the recipe's `begin_stage` twice.
        """
        return bool(self.at.stage_step and self._runner and self._runner.abandon() and self.looks_sound())

    def retry_from(self, checkpoint: Archive) -> None:
        """Go back, the clock too, and train the stage that diverged at half the learning rate."""
        stage = self.at.stage
        self.restore(checkpoint)
        self._clock_origin = time.monotonic() - self.at.seconds
        self.plan.rollbacks.append(recovery.Rollback(stage=stage, step=self.at.step))

    def give_up_at(self, checkpoint: Archive) -> None:
        """Go back for good. The halvings are dropped, so that a resume uses the rates that the user sets."""
        self.restore(checkpoint)
        self._runner = None  # this state is saved already
        self.plan.rollbacks = [kept for kept in self.plan.rollbacks if kept.step < self.at.step]

    def _diverged(self, first_step: int) -> Diverged:
        self._runner = None  # so that `recover_last_step` refuses this state
        return Diverged(first_step)

    def _has_finite_weights(self) -> bool:
        sums = [tensor.sum() for tensor in self.recipe.state_dict().values() if tensor.is_floating_point()]
        return bool(torch.stack([total.float() for total in sums]).isfinite().all())

    def _unlogged_floats(self) -> dict[str, list[float]]:
        """This synchronises with the GPU, which is why metrics stay tensors until they are logged."""
        return {name: _as_floats(values) for name, values in self._unlogged.items()}

    # Checkpoints

    def checkpoint(self) -> Archive:
        optimizers, scalers = self._runner.state() if self._runner else ({}, {})
        tensors = {f"recipe.{name}": value for name, value in self.recipe.state_dict().items()}
        tensors |= {f"optimizer.{name}": value for name, value in optimizers.items()}
        training = {
            "position": asdict(replace(self.at, seconds=self.now())),
            "scalers": scalers,
            "unlogged": self._unlogged_floats(),
            "is_step_open": self.is_step_open,
        }
        return Archive({"training": training}, tensors)

    def load_weights(self, checkpoint: Archive) -> None:
        try:
            load_strict(self.recipe, strip_prefix("recipe.", checkpoint.tensors))
        except InputError as error:
            raise InputError(
                f"The checkpoint does not fit config.toml: {error}. Undo edits to that file."
            ) from None

    def restore(self, checkpoint: Archive) -> str | None:
        """May return a note for the user."""
        self.load_weights(checkpoint)
        training = checkpoint.config["training"]
        self.at, self.is_step_open = Position.of(checkpoint), training["is_step_open"]
        self._clock_origin, self._step_ended = self._started - self.at.seconds, None
        self._unlogged = defaultdict(list, {name: [*values] for name, values in training["unlogged"].items()})
        self._runner = None
        if not self.at.stage_step:
            return None
        self._threads.apply(self.at.step - self.at.stage_step)  # as when the stage's caches were made
        runner, notes = self._checked_runner()
        runner.restore(strip_prefix("optimizer.", checkpoint.tensors), training["scalers"])
        self._runner, self._timer = runner, self._new_timer()
        return " ".join(notes) or None


def _as_floats(values: list[Tensor | float]) -> list[float]:
    """One transfer for all the tensors. Plain numbers come first, from before a resume."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    plain = [value for value in values if not isinstance(value, Tensor)]
    return plain + (torch.stack(tensors).tolist() if tensors else [])
