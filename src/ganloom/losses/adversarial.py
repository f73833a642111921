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
# R3GAN's (Huang et al., NeurIPS 2024). It converges only with both of its penalties, R1 and R2.
RELATIVISTIC = AdversarialLoss(
    lambda real, fake: softplus(fake - real).mean(), LOGISTIC.generator, is_relative=True
)
