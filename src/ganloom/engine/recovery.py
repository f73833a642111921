"""When steps that are not finite call for going back to a checkpoint, and how often that is tried."""

from collections.abc import Sequence

from pydantic import BaseModel

REPEATED, WITHIN_STEPS = 3, 100  # this many skipped updates within this many steps are divergence
MOST_ROLLBACKS = 3


class Diverged(Exception):
    """Training cannot go on from the present state, and must go back to a checkpoint."""

    def __init__(self, first_step: int) -> None:
        super().__init__(
            f"Training diverged: losses, gradients or weights were not finite from step {first_step} on."
        )
        self.first_step = first_step


class Rollback(BaseModel):
    """From `step` on, `stage` trains at half the learning rate. Recorded, so that resuming stays exact."""

    stage: int
    step: int


def lr_factor(rollbacks: Sequence[Rollback], stage: int, step: int) -> float:
    return 0.5 ** sum(rollback.stage == stage and rollback.step <= step for rollback in rollbacks)


def recent(failed_steps: Sequence[int], step: int) -> list[int]:
    return [failed for failed in failed_steps if failed > step - WITHIN_STEPS]


def safe_step(saved: Sequence[int], first_failure: int, tried: Sequence[int]) -> int:
    """The last checkpoint before the update that led to the failure or, if that was tried, the one before."""
    before = [step for step in saved if step < first_failure - 1][-2:] or [saved[0]]
    is_near = before[-1] - before[0] <= 10 * WITHIN_STEPS  # the one before may be from long ago
    return before[0] if before[-1] in tried and is_near else before[-1]
