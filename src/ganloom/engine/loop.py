"""The training loop. Every process runs it; only the one with a journal writes anything."""

import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

import torch
from torch import Tensor

from ganloom.engine import recovery
from ganloom.engine.archive import Archive
from ganloom.engine.compiling import compiled
from ganloom.engine.devices import fastest_kernels
from ganloom.engine.distributed import World
from ganloom.engine.journal import Journal
from ganloom.engine.model import load_whole, under
from ganloom.engine.plan import StageTimer
from ganloom.engine.recipe import Progress, Recipe
from ganloom.engine.record import Record
from ganloom.engine.step import FAILED, StageRunner
from ganloom.engine.threads import ThreadAdvisor
from ganloom.errors import InputError, Interrupted, RunFailed, is_out_of_memory
from ganloom.randomness import reseed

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
    def __init__(self, recipe: Recipe, record: Record, world: World, device: torch.device) -> None:
        self.recipe, self.record, self.world, self.device = recipe.to(device), record, world, device
        self.settings = recipe.settings
        self.at = Position()
        self.unlogged: dict[str, list[Tensor | float]] = defaultdict(list)
        self.runner: StageRunner | None = None
        self.journal: Journal | None = None
        self.signal_number = 0
        self.tried: list[int] = []  # the checkpoints that it has gone back to
        self.closing_seconds = 0.0
        self.advisor = ThreadAdvisor(self.settings.train.threads or torch.get_num_threads())
        self._set_threads(0)

    def run(self, journal: Journal | None, started: float) -> None:
        """Train to the end of the plan. `started` is when the command began, by `time.monotonic`."""
        self.journal = journal
        self.clock_origin = started - self.at.seconds
        with (
            self._deferred_signals(),
            fastest_kernels(self.device),
            compiled(self.recipe, self.settings.compile),
            self._naming_the_microbatch(),
        ):
            if self.at.step == 0:
                self._save()
            while True:
                try:
                    self._run_stage()
                except _NotFinite as failure:
                    self._roll_back(failure.first_step)
                    continue
                if self.at.stage == len(self.record.stages) - 1:
                    break
                self.at = Position(self.at.step, self.at.stage + 1, 0, self._now(), self._now())
            if journal:
                journal.finish(self.at.step, self.model_archive())

    def _run_stage(self) -> None:
        at, plan = self.at, self.record.stages[self.at.stage]
        if at.stage_step == 0:
            self._set_threads(at.step)
            reseed(self.device, self.settings.seed, "begin", at.stage)
            with torch.no_grad():
                self.recipe.begin_stage(at.stage)
            self.runner = StageRunner(self.recipe, at.stage, self.world, self.device)
        assert self.runner is not None
        least_steps = self.recipe.stages()[at.stage].least_steps
        timer = StageTimer(plan, at.stage_began, self._stage_deadline(), least_steps)
        while not self._stage_is_over():
            self._set_threads(at.step)
            factor = recovery.rate_factor(self.record.rollbacks, at.stage, at.step)
            values = self.runner.step(self._progress(), factor)
            for name, value in values.items():
                self.unlogged[name].append(value)
            at.step += 1
            at.stage_step += 1
            self._make_room_for_others()
            # All processes act on rank 0's clock, and on a signal to any of them.
            estimate = timer.estimate(at.stage_step, self._now()) if self.journal else 0
            estimate, signal_number = self.world.maximum(estimate, self.signal_number)
            if estimate:
                plan.estimates.append((at.stage_step, estimate))
            is_over = self._stage_is_over()
            if estimate or (is_over and not plan.settled):
                plan.settled = is_over
                if is_over:
                    self._drop_what_has_no_time()
                if self.journal:
                    self.record.write(self.journal.folder.config)
                    if is_over and at.stage_step < FEWEST_USEFUL_STEPS:
                        self.journal.terminal.warn(
                            f"{plan.name} had time for few steps. Give more --minutes."
                        )
            closing_began = self._now()
            self._keep_journal(is_over, is_stopping=signal_number > 0)
            self.closing_seconds = self._now() - closing_began
            if signal_number:
                raise Interrupted(signal_number)

    def _set_threads(self, step: int) -> None:
        threads = self.settings.train.threads or self.record.threads_at(step, self.advisor.most)
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)

    def _make_room_for_others(self) -> None:
        """Changes are recorded, so that steps which a resumed run repeats come out as they did."""
        step, changes, journal = self.at.step, self.record.threads, self.journal
        is_alone = self.device.type == "cpu" and self.world.size == 1
        if not (journal and is_alone) or self.settings.train.threads or (changes and changes[-1][0] >= step):
            return
        before = torch.get_num_threads()
        if (threads := self.advisor.advice(before)) != before:
            changes.append((step, threads))
            self.record.write(journal.folder.config)
            if len(changes) == 1:
                journal.terminal.say(
                    f"Other programs are busy, so from step {step} it uses {threads} of {before} threads, "
                    "and more again when they are done."
                )

    def _drop_what_has_no_time(self) -> None:
        """Judged by the pace of the stage that has just ended, with its set-up."""
        at, stages = self.at, self.recipe.stages()
        if at.stage == len(self.record.stages) - 1 or not stages[at.stage + 1].optional:
            return
        ended, following = stages[at.stage : at.stage + 2]
        pace = (self._now() - at.stage_began) / at.stage_step * following.cost / ended.cost
        is_late = self._now() + pace * following.least_steps > 60 * self.settings.minutes
        if self.world.maximum(int(is_late and self.journal is not None))[0]:
            del self.record.stages[at.stage + 1 :]
            if self.journal:
                self.journal.terminal.warn(
                    f"There is no time left for {following.name}, so the run ends with {at.stage + 1} of its "
                    f"{len(stages)} stages. Give more --minutes to train them all."
                )

    def _stage_is_over(self) -> bool:
        steps = self.record.stages[self.at.stage].steps_at(self.at.stage_step)
        is_extended = self.at.stage == len(self.record.stages) - 1 and self.at.step < self.record.extended_to
        return steps is not None and self.at.stage_step >= steps and not is_extended

    def _stage_deadline(self) -> float:
        if not self.settings.minutes:
            return math.inf
        weights = [stage.steps * stage.cost for stage in self.recipe.stages()[self.at.stage :]]
        # The run ends with a preview and a save, like the stage before, and then with scores.
        seconds_left = 60 * self.settings.minutes - self.at.stage_began - 2 * self.closing_seconds
        return self.at.stage_began + seconds_left * weights[0] / sum(weights)

    def _now(self) -> float:
        return time.monotonic() - self.clock_origin

    def _keep_journal(self, stage_is_over: bool, is_stopping: bool) -> None:
        step, journal = self.at.step, self.journal
        every = self.settings.log.score_every
        is_last = stage_is_over and self.at.stage == len(self.record.stages) - 1
        is_scored = is_last or (every is not None and step % every == 0)
        if stage_is_over or is_scored or step % self.settings.log.every == 0:
            values = self._unlogged_values()
            self._check_finite(values, also_weights=stage_is_over or is_scored)
            if journal:
                journal.log(step, self.at.stage, self._now(), values, is_scored)
            self.unlogged.clear()
        if not journal:
            return
        journal.show_progress(step, self.at.stage, self._now())
        # The preview comes first: a kill after the checkpoint would lose it for good.
        if stage_is_over or (journal.preview_is_due(step) and self._looks_sound()):
            journal.preview(step, self._progress())
        if stage_is_over or ((is_stopping or journal.checkpoint_is_due(step)) and self._looks_sound()):
            self._save()

    def _progress(self) -> Progress:
        at = self.at
        return Progress(at.stage, at.stage_step, self.record.stages[at.stage].steps_at(at.stage_step))

    def _unlogged_values(self) -> dict[str, list[float]]:
        """Here the host waits for the device."""
        return {name: _as_floats(values) for name, values in self.unlogged.items()}

    def _check_finite(self, values: dict[str, list[float]], also_weights: bool) -> None:
        """Every process has the same numbers, and so comes to the same verdict."""
        at, failures = self.at, values.pop(FAILED)
        failed = [at.step - ago for ago, flag in enumerate(reversed(failures)) if flag][::-1]
        at.failed_steps = recovery.recent([*at.failed_steps, *failed], at.step)
        is_repeated = max(len(at.failed_steps), len(failed)) >= recovery.REPEATED
        if is_repeated or (also_weights and not self._has_finite_weights()):
            raise _NotFinite(min([*at.failed_steps, *failed, at.step]))
        if failed and self.journal:
            self.journal.terminal.warn(
                f"A loss or gradient was not finite at step {failed[0]}, so that update was skipped."
            )

    def _has_finite_weights(self) -> bool:
        sums = [tensor.sum() for tensor in self.recipe.state_dict().values() if tensor.is_floating_point()]
        return bool(torch.stack([total.float() for total in sums]).isfinite().all())

    def _looks_sound(self) -> bool:
        """Whether this state is worth keeping. If not, the next logged step will act on it."""
        return not any(self.unlogged.get(FAILED, [])[-1:]) and self._has_finite_weights()

    def _roll_back(self, first_failure: int) -> None:
        """The tries are counted per command, so that resuming with better settings gets new ones."""
        stage, journal, content = self.at.stage, self.journal, b""
        gives_up = len(self.tried) == recovery.MOST_ROLLBACKS
        if journal:
            saved = journal.folder.checkpoint_steps()
            content = journal.go_back(
                recovery.safe_step(saved, first_failure, [] if gives_up else self.tried)
            )
        self.restore(Archive.from_bytes(self.world.broadcast(content), "the checkpoint to go back to"))
        self.clock_origin, step = time.monotonic() - self.at.seconds, self.at.step
        if gives_up:
            self.record.rollbacks = [kept for kept in self.record.rollbacks if kept.step < step]
        else:
            self.tried.append(step)
            self.record.rollbacks.append(recovery.Rollback(stage=stage, step=step))
        cause = (
            f"Training diverged: losses, gradients or weights were not finite from step {first_failure} on."
        )
        if journal:
            self.model_archive().write(journal.folder.model)
            self.record.write(journal.folder.config)
        if gives_up:
            raise RunFailed(
                f"{cause} Going back {len(self.tried)} times did not help. The saved model is from "
                f"step {step}. Try {self.recipe.remedies.divergence}."
            )
        if journal:
            journal.terminal.warn(f"{cause} Going back to step {step}, with half the learning rate.")

    def _save(self) -> None:
        if self.journal:
            self.at.seconds = self._now()
            self.journal.save(self.at.step, self.checkpoint(), self.model_archive())

    def model_archive(self) -> Archive:
        return Archive.of_model(
            self.recipe.model, self.record.recipe, settings=self.record.settings, step=self.at.step
        )

    def checkpoint(self) -> Archive:
        optimizers, scalers = self.runner.state() if self.runner else ({}, {})
        tensors = {f"recipe.{name}": value for name, value in self.recipe.state_dict().items()}
        tensors |= {f"optimizer.{name}": value for name, value in optimizers.items()}
        training = {"position": asdict(self.at), "scalers": scalers, "unlogged": self._unlogged_values()}
        return Archive(self.model_archive().config | {"training": training}, tensors)

    def restore(self, checkpoint: Archive) -> None:
        training = checkpoint.config["training"]
        try:
            load_whole(self.recipe, under("recipe.", checkpoint.tensors))
        except InputError as error:
            raise InputError(
                f"The checkpoint does not fit config.toml: {error}. Undo edits to that file."
            ) from None
        self.at = Position(**training["position"])
        self.unlogged = defaultdict(list, training["unlogged"])
        self.runner = None
        if self.at.stage_step:
            self._set_threads(self.at.step - self.at.stage_step)  # as when its caches were first made
            self.runner = StageRunner(self.recipe, self.at.stage, self.world, self.device)
            self.runner.restore(under("optimizer.", checkpoint.tensors), training["scalers"])

    @contextmanager
    def _naming_the_microbatch(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise RunFailed(
                f"Out of memory at step {self.at.step + 1}. Lower --train.microbatch from "
                f"{self.settings.train.microbatch}, or --size. To continue this run, lower microbatch in its "
                "config.toml and resume it."
            ) from error

    @contextmanager
    def _deferred_signals(self) -> Iterator[None]:
        """Hold Ctrl-C and SIGTERM until the step is complete. A second Ctrl-C stops at once."""

        def remember(number: int, frame: object) -> None:
            # torchrun may pass one Ctrl-C on twice.
            if self.signal_number == number == signal.SIGINT and self.world.size == self.settings.processes:
                raise KeyboardInterrupt
            self.signal_number = number

        may_handle = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if may_handle else ()
        previous = {number: signal.signal(number, remember) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def _as_floats(values: list[Tensor | float]) -> list[float]:
    """One transfer for all the tensors. Plain numbers come first, from before a resume."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    plain = [value for value in values if not isinstance(value, Tensor)]
    return plain + (torch.stack(tensors).tolist() if tensors else [])
