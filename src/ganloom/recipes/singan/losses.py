"""The adversarial losses that --loss.kind offers beside the paper's, which is in methods/published.py.

Scores are maps (batch, 1, height, width).
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ganloom.losses.adversarial import LOGISTIC, WASSERSTEIN
from ganloom.losses.penalties import input_gradient, zero_centred_penalty
from ganloom.recipes.singan.settings import LossKind

Critic = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Objective:
    """An adversarial loss, its gradient penalty, and the weights that suit them."""

    critic: Callable[[Tensor, Tensor], Tensor]  # of the real and the fake scores
    generator: Callable[[Tensor], Tensor]  # of the fake scores
    penalty: Callable[[Critic, Tensor, Tensor], Tensor]  # of the real picture, and a mix of it with the fake
    penalty_weight: float
    reconstruction_weight: float


def least_squares(scores: Tensor, target: float) -> Tensor:
    return (scores.mean((1, 2, 3)) - target).square().mean()


def wgan_gp_per_picture(critic: Critic, real: Tensor, interpolated: Tensor) -> Tensor:
    return (torch.linalg.vector_norm(input_gradient(critic, interpolated), dim=(1, 2, 3)) - 1).square().mean()


def r1_penalty(critic: Critic, real: Tensor, interpolated: Tensor) -> Tensor:
    return zero_centred_penalty(critic, real)


def zero_centred_gp(critic: Critic, real: Tensor, interpolated: Tensor) -> Tensor:
    """‖∇D‖² per pixel, between the real and the fake picture."""
    return input_gradient(critic, interpolated).square().sum(1).mean()


OTHER_OBJECTIVES: dict[LossKind, Objective] = {
    "logistic": Objective(LOGISTIC.critic, LOGISTIC.generator, zero_centred_gp, 0.01, 300),
    # FriedRonaldo/SinGAN's three.
    "zerogp": Objective(LOGISTIC.critic, LOGISTIC.generator, r1_penalty, 10, 100),
    "wgangp": Objective(WASSERSTEIN.critic, WASSERSTEIN.generator, wgan_gp_per_picture, 0.1, 10),
    "lsgan": Objective(
        critic=lambda real, fake: least_squares(real, 0.9) + least_squares(fake, 0),
        generator=lambda fake: least_squares(fake, 0.9),
        penalty=r1_penalty,
        penalty_weight=0,
        reconstruction_weight=50,
    ),
}
