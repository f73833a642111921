"""Health checks: detecting divergence, mode collapse, and a critic that has won or overfits."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

WINDOW = 200  # steps for which a critic must have won
WINNING_LEAD = 15  # of its scores for real over generated examples
HUGE = 1e4  # no healthy loss or score gets there
LEAST_VARIETY, LEAST_RESPONSE, MOST_MEMORY = 0.1, 0.1, 0.4


@dataclass(frozen=True)
class Diagnostics:
    """What a recipe can measure of its present state. Each is a share of what real data would give."""

    variety: float | None = None
    """How far samples lie from each other."""
    response: float | None = None
    """How much the output follows the input."""
    memory: float | None = None
    """Overfitting: how much of the critic's preference for training examples a small shift removes."""


@dataclass(frozen=True)
class Advice:
    """The settings to try. Each completes "Try ..."."""

    divergence: str = "a lower learning rate, or --train.clip 1"
    critic_won: str = "a weaker critic, or a higher learning rate for the generator"
    memory: str = "augmentation, or more data"
    variety: str = "a lower learning rate, or a larger --train.batch"
    response: str = "a larger weight on the terms that tie the output to the input"


def problems_in_losses(rows: Sequence[Mapping[str, Any]], advice: Advice) -> Iterator[tuple[str, str]]:
    """Each problem's name and explanation. `rows` are the present stage's lines of metrics.jsonl."""
    last = rows[-1]
    for name, value in last.items():
        is_loss = "/" in name and not name.endswith("/gradient_norm") and not name.startswith("score/")
        if is_loss and abs(value) > 100:
            early = median(abs(row[name]) for row in rows[:5] if name in row) if name in rows[0] else HUGE
            if abs(value) > min(HUGE, 100 * early):
                yield (
                    "divergence",
                    f"Training is diverging: {name} has reached {value:.3g}. Try {advice.divergence}.",
                )

    recent = [row for row in rows if row["step"] > last["step"] - WINDOW]
    for phase in (name.removesuffix("/right") for name in last if name.endswith("/right")):
        right, real, fake, loss = (
            fmean([row[key] for row in recent if key in row] or [math.nan])
            for key in (f"{phase}/{name}" for name in ("right", "real_score", "fake_score", "adversarial"))
        )
        is_long_enough = any(f"{phase}/right" in row for row in rows[: -len(recent)])
        # A hinge loss stops pushing the scores apart once it is 0. Others go on, and spike at a rare miss.
        if is_long_enough and right > 0.97 and (abs(loss) < 0.02 or real - fake > WINNING_LEAD):
            yield (
                "critic won",
                f"The critic has won: for {WINDOW} steps {phase} has told real from fake with ease, "
                f"so the generator learns little from it. Try {advice.critic_won}.",
            )


def problems_in_diagnostics(found: Diagnostics, advice: Advice) -> Iterator[tuple[str, str]]:
    if found.variety is not None and found.variety < LEAST_VARIETY:
        yield (
            "mode collapse",
            f"Mode collapse: samples differ from each other only {found.variety:.0%} as much "
            f"as real examples do. Try {advice.variety}.",
        )
    if found.response is not None and found.response < LEAST_RESPONSE:
        yield (
            "ignored input",
            f"The generator ignores its input: changing that has {max(0, found.response):.0%} of "
            f"the effect that it should. Try {advice.response}.",
        )
    if found.memory is not None and found.memory > MOST_MEMORY:
        yield (
            "memorising",
            f"The critic is memorising: moving training pictures a little costs them {found.memory:.0%} of "
            f"their lead over generated ones. Try {advice.memory}.",
        )


def variety(samples: Tensor, real: Tensor) -> float | None:
    """The samples' mean nearest-neighbour distance over the real ones'. A few repeated modes lower it too."""

    def spacing(pictures: Tensor) -> float:
        rows = F.adaptive_avg_pool2d(pictures.float().cpu()[:count], 16).flatten(1)
        return float(torch.cdist(rows, rows).topk(2, largest=False).values[:, 1].mean())

    count = min(len(samples), len(real))
    usual = spacing(real) if count > 1 else 0
    return spacing(samples) / usual if usual > 1e-3 else None
