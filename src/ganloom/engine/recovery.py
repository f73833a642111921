"""When steps that are not finite call for going back to a checkpoint, and how often that is tried."""

from collections.abc import Sequence

from pydantic import BaseModel

REPEATED, WITHIN_STEPS = 3, 100
MOST_ROLLBACKS = 3


class Rollback(BaseModel):
    """From `step` on, `stage` trains at half the learning rate. Recorded, so that resuming stays exact."""

    stage: int
    step: int


def rate_factor(rollbacks: Sequence[Rollback], stage: int, step: int) -> float:
    return 0.5 ** sum(rollback.stage == stage and rollback.step <= step for rollback in rollbacks)


def recent(failed_steps: Sequence[int], step: int) -> list[int]:
    return [failed for failed in failed_steps if failed > step - WITHIN_STEPS]


def safe_step(saved: Sequence[int], first_failure: int, rollbacks: Sequence[Rollback]) -> int:
    """The newest checkpoint from before the update that led to the failure, and not one that was tried."""
    before = [step for step in saved if step < first_failure - 1]
    untried = [step for step in before if all(step != rollback.step for rollback in rollbacks)]
    return max(untried) if untried else min(saved)
