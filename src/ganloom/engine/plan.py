"""How many steps each stage gets, and the other decisions that a resumed run must repeat."""

import math
from collections.abc import Sequence

from pydantic import BaseModel

from ganloom.base.errors import InputError
from ganloom.config.settings import Settings
from ganloom.engine.recipe import Stage
from ganloom.engine.recovery import Rollback

# Under --minutes, a stage's length is estimated again when these shares of its time or steps have gone.
TIMING_MARKS = (0.05, 0.25, 0.5, 0.75, 0.9)


class StagePlan(BaseModel):
    """A stage's length. Every estimate is recorded, so a resumed run replays the same schedule."""

    name: str
    estimates: list[tuple[int, int]] = []
    """Pairs (from this step of the stage on, its length was taken to be this)."""
    settled: bool = False
    microbatch: int = 0
    """The most examples per pass that fitted the card when the stage began; 0 if that was not measured."""
    precision: str | None = None
    cuda_graphs: bool | None = None
    """Those that passed the check of the device when the stage began. None if there was no check."""

    def steps_at(self, step: int) -> int | None:
        return next((steps for start, steps in reversed(self.estimates) if start <= step), None)

    @property
    def steps(self) -> int:
        """The latest estimate; 0 before the first."""
        return self.estimates[-1][1] if self.estimates else 0


class Plan(BaseModel):
    """What depended on the clock or on chance. It is stored, so that a resumed run does the same."""

    stages: list[StagePlan]
    extended_to: int = 0
    """The last stage goes on until the run has this many steps."""
    deadline: float = 0
    """When `resume --minutes` ends, in seconds on the run's clock; 0 if it was not given, or has ended."""
    rollbacks: list[Rollback] = []
    threads: list[tuple[int, int]] = []
    """Pairs (from this step on, other programs left room for this many). Rounding depends on them."""
    fits_microbatch: bool = False
    """Whether each stage may take a smaller microbatch than the settings', which nobody asked for."""

    @property
    def steps(self) -> int:
        return max(self.extended_to, sum(stage.steps for stage in self.stages))

    def train_for(self, seconds: float, step: int, clock: float) -> None:
        """From that step and time on. The trainer extends the last stage further as it learns its speed."""
        self.deadline = clock + seconds
        if self.stages[-1].settled:
            self.extended_to = step + 1


def plan_stages(stages: Sequence[Stage], settings: Settings) -> list[StagePlan]:
    if settings.minutes:
        return [StagePlan(name=stage.name) for stage in stages]
    if settings.steps:
        lengths = _share_steps(settings.steps, [stage.steps for stage in stages])
    elif settings.epochs:
        # A stage without examples sees all that it has in every step.
        epoch_steps = [1 if s.examples is None else len(s.examples) / settings.train.batch for s in stages]
        lengths = [math.ceil(settings.epochs * steps) for steps in epoch_steps]
    else:
        lengths = [stage.steps for stage in stages]
    return [
        StagePlan(name=stage.name, estimates=[(0, length)], settled=True)
        for stage, length in zip(stages, lengths, strict=True)
    ]


def _share_steps(total: int, weights: list[int]) -> list[int]:
    """In proportion to the weights, at least one each, and adding up to exactly `total`."""
    if total < len(weights):
        raise InputError(
            f"steps is {total}, but this run has {len(weights)} stages. Give each one step or more."
        )
    lengths = []
    for index, weight in enumerate(weights):
        later_stages = len(weights) - index - 1
        lengths.append(min(max(1, round(total * weight / sum(weights[index:]))), total - later_stages))
        total -= lengths[-1]
    return lengths


class StageTimer:
    """Turns a stage's time into steps. Times are seconds on the run's clock."""

    def __init__(self, plan: StagePlan, began: float, deadline: float, least_steps: int = 0) -> None:
        self.plan, self.began, self.deadline, self.least_steps = plan, began, deadline, least_steps
        self.reference: tuple[int, float] | None = None  # the step and time that speed is measured from

    def estimate(self, step: int, now: float) -> int:
        """A new length for the stage if one is due after `step` steps, otherwise 0."""
        made = len(self.plan.estimates)
        is_replay = made > 0 and step <= self.plan.estimates[-1][0]
        if self.plan.settled or is_replay or made == len(TIMING_MARKS):
            return 0
        if now >= self.deadline:
            is_known = step < self.least_steps == self.plan.steps
            return 0 if is_known else max(step, self.least_steps)
        if self.reference is None:  # the first step and the set-up before it are slow, so they are left out
            self.began = self.began if made else now
            self.reference = (step, now)
            return 0
        mark = TIMING_MARKS[made]
        is_ahead = made > 0 and step >= mark * self.plan.steps  # and would end early if left alone
        if now < self.began + mark * (self.deadline - self.began) and not is_ahead:
            return 0
        steps_per_second = (step - self.reference[0]) / max(now - self.reference[1], 1e-9)
        self.reference = (step, now)
        return max(self.least_steps, step + int((self.deadline - now) * steps_per_second))
