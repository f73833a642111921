"""The adversarial losses that SinGAN can train with. Scores are maps (batch, 1, height, width)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ganloom.losses.adversarial import LOGISTIC, WASSERSTEIN
from ganloom.losses.penalties import input_gradient, zero_centred_penalty
from ganloom.recipes.singan.settings import LossKind

Critic = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Adversarial:
    critic: Callable[[Tensor, Tensor], Tensor]  # of the real and the fake scores
    generator: Callable[[Tensor], Tensor]  # of the fake scores
    penalty: Callable[[Critic, Tensor, Tensor], Tensor]  # of the real picture and a blend of it with the fake
    penalty_weight: float
    reconstruction_weight: float


def _squared_miss(scores: Tensor, target: float) -> Tensor:
    return (scores.mean((1, 2, 3)) - target).square().mean()


def _unit_slope_per_pixel(critic: Critic, real: Tensor, blend: Tensor) -> Tensor:
    return (torch.linalg.vector_norm(input_gradient(critic, blend), dim=1) - 1).square().mean()


def _unit_slope_per_picture(critic: Critic, real: Tensor, blend: Tensor) -> Tensor:
    return (torch.linalg.vector_norm(input_gradient(critic, blend), dim=(1, 2, 3)) - 1).square().mean()


def _flat_at_real(critic: Critic, real: Tensor, blend: Tensor) -> Tensor:
    return zero_centred_penalty(critic, real)


def _flat_per_pixel(critic: Critic, real: Tensor, blend: Tensor) -> Tensor:
    return input_gradient(critic, blend).square().sum(1).mean()


ADVERSARIAL: dict[LossKind, Adversarial] = {
    "official": Adversarial(WASSERSTEIN.critic, WASSERSTEIN.generator, _unit_slope_per_pixel, 0.1, 10),
    "wgangp": Adversarial(WASSERSTEIN.critic, WASSERSTEIN.generator, _unit_slope_per_picture, 0.1, 10),
    "zerogp": Adversarial(LOGISTIC.critic, LOGISTIC.generator, _flat_at_real, 10, 100),
    "logistic": Adversarial(LOGISTIC.critic, LOGISTIC.generator, _flat_per_pixel, 0.01, 300),
    "lsgan": Adversarial(
        lambda real, fake: _squared_miss(real, 0.9) + _squared_miss(fake, 0),
        lambda fake: _squared_miss(fake, 0.9),
        _flat_at_real,
        0,
        50,
    ),
}
