"""Adversarial losses, as functions of a critic's raw scores for real and generated examples."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import softplus


@dataclass(frozen=True)
class AdversarialLoss:
    critic: Callable[[Tensor, Tensor], Tensor]
    """Of the real and the fake scores."""
    generator: Callable[[Tensor], Tensor]
    """Of the fake scores or, if the loss is relative, of fake minus real."""
    is_relative: bool = False


LOGISTIC = AdversarialLoss(
    lambda real, fake: softplus(-real).mean() + softplus(fake).mean(), lambda fake: softplus(-fake).mean()
)
HINGE = AdversarialLoss(
    lambda real, fake: (1 - real).relu().mean() + (1 + fake).relu().mean(), lambda fake: -fake.mean()
)
WASSERSTEIN = AdversarialLoss(lambda real, fake: fake.mean() - real.mean(), lambda fake: -fake.mean())
# Vec2Face's pairing: squared errors for the critic, and the plain score for the generator.
LEAST_SQUARES = AdversarialLoss(
    lambda real, fake: ((real - 1).square().mean() + fake.square().mean()) / 2, HINGE.generator
)
# R3GAN's (Huang et al., NeurIPS 2024). It converges only with both of its penalties, R1 and R2.
RELATIVISTIC = AdversarialLoss(
    lambda real, fake: softplus(fake - real).mean(), LOGISTIC.generator, is_relative=True
)


def relativistic_least_squares(higher: Tensor, lower: Tensor, group: int) -> Tensor:
    """Pushes scores `higher` to 1 above the mean of `lower`, and `lower` to the mean of `higher`.

    Means are over groups of up to `group` neighbours in the batch.
    """
    group = max(size for size in range(1, group + 1) if len(higher) % size == 0)
    higher, lower = (scores.float().reshape(len(scores) // group, -1) for scores in (higher, lower))
    above, below = higher - lower.mean(1, keepdim=True), lower - higher.mean(1, keepdim=True)
    return ((above - 1).square().mean() + below.square().mean()) / 2
