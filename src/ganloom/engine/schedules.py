"""Learning-rate factors for `Phase.schedule`, and intervals for `Phase.when`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from ganloom.engine.recipe import Progress


def every(steps: int) -> Callable[[Progress], bool]:
    return lambda progress: progress.step % steps == 0


@dataclass(frozen=True)
class LRSchedule:
    """Rises to 1 over `warmup_steps`, holds, and from the fraction `start` of the stage falls to `floor`."""

    shape: Literal["constant", "step", "linear", "cosine"]
    start: float = 0.0
    floor: float = 0.0
    warmup_steps: int = 0

    def __call__(self, progress: Progress) -> float:
        warmup = min(1.0, (progress.planned_step + 1) / (self.warmup_steps + 1))
        if progress.fraction < self.start:
            return warmup
        gone = (progress.fraction - self.start) / (1 - self.start)
        height = {"constant": 1, "step": 0, "linear": 1 - gone, "cosine": (1 + math.cos(math.pi * gone)) / 2}
        return warmup * (self.floor + (1 - self.floor) * height[self.shape])


def scheduled_factor(schedule: Callable[[Progress], float], progress: Progress) -> float:
    """Added steps keep the final rate or, if that is too low to learn, take a tenth of the peak."""
    factor = schedule(progress)
    if progress.steps is None or progress.step < progress.steps:
        return factor
    peak = max(schedule(replace(progress, step=n * progress.steps // 20)) for n in range(20))
    return factor if factor >= peak / 100 else peak / 10


def named_schedule(name: str, start: float = 0.5, floor: float = 0.1, warmup_steps: int = 0) -> LRSchedule:
    """What --optim.schedule names. The numbers shape the linear one."""
    others = {"constant": LRSchedule("constant"), "step": LRSchedule("step", start=0.8, floor=0.1)}
    return LRSchedule("linear", start, floor, warmup_steps) if name == "linear" else others[name]
