"""Pictures are 2×2 and flat. T(x) = x / 2, and D(x) sums x² over the colours, so that ∇D = 2x."""

import math
from types import SimpleNamespace

import pytest
import torch

from ganloom.recipes.singan.crops import Crops
from ganloom.recipes.singan.level import Level
from tests.published.fixed import assert_terms, built, fixed_batch, flat, softplus, updates

# x = 0.5, u = 0.1 and z = 1. The reconstruction starts from 0.3 without noise, so it is 0.45.
CROPS = Crops(
    flat(0.5, 1, 3, 2, 2), *(flat(value, 1, 3, 4, 4) for value in (0.1, 1, 0.3, 0))
)  # with a border
MSE, OF_REAL = 0.05**2, 3 * 0.5**2


def at_level_1(photo, **options):
    recipe = built("singan", photo, **options)
    recipe.level = Level(
        1, lambda x: x[..., 1:3, 1:3] / 2, lambda x: x.square().sum(1, keepdim=True), torch.tensor(0.2), 1
    )
    recipe.source = SimpleNamespace(draw=lambda batch: CROPS)
    return recipe


def test_the_official_terms(photo):
    recipe, batch = at_level_1(photo), fixed_batch()
    fake = 0.1 + (0.1 + 0.2) / 2
    between = 0.75 * 0.5 + 0.25 * fake
    penalty = 0.1 * (2 * between * math.sqrt(3) - 1) ** 2  # the norm spans the colours alone
    assert_terms(recipe.critic_loss(batch), adversarial=3 * fake**2 - OF_REAL, penalty=penalty)
    assert_terms(recipe.generator_loss(batch), adversarial=-3 * fake**2, reconstruction=10 * MSE)


FAKE = 0.1 + (0.1 + math.sqrt(MSE)) / 2  # the reference trainer's σ is the reconstruction's whole error
OF_FAKE = 3 * FAKE**2
REFERENCE = {
    "zerogp": (
        {"adversarial": softplus(-OF_FAKE), "reconstruction": 100 * MSE},
        # The mean of four scores has the gradient 2x / 4 at each of 12 entries.
        {"adversarial": softplus(-OF_REAL) + softplus(OF_FAKE), "penalty": 10 * 12 * (2 * 0.5 / 4) ** 2},
    ),
    "wgangp": (
        {"adversarial": -OF_FAKE, "reconstruction": 10 * MSE},
        {
            "adversarial": OF_FAKE - OF_REAL,
            "penalty": 0.1 * (2 * (0.75 * 0.5 + 0.25 * FAKE) * math.sqrt(12) - 1) ** 2,
        },
    ),
    "lsgan": (
        {"adversarial": (OF_FAKE - 0.9) ** 2, "reconstruction": 50 * MSE},
        {"adversarial": (OF_REAL - 0.9) ** 2 + OF_FAKE**2},
    ),
}


@pytest.mark.parametrize("kind", REFERENCE)
def test_the_reference_trainers_terms(photo, kind):
    recipe, batch = at_level_1(photo, method="reference", loss={"kind": kind}), fixed_batch()
    assert_terms(recipe.generator_loss(batch), **REFERENCE[kind][0])
    assert_terms(recipe.critic_loss(batch), **REFERENCE[kind][1])


@pytest.mark.parametrize(
    ("method", "order"), [("published", ["critic", "generator"]), ("reference", ["generator", "critic"])]
)
def test_three_updates_each_and_a_tenth_of_the_rate_from_iteration_1600(photo, method, order):
    phases = built("singan", photo, method=method).phases(0)
    for step, rate in ((0, 5e-4), (1599, 5e-4), (1600, 5e-5)):
        assert updates(phases, step, 2000) == [
            (name, "Adam", (rate, 0.5, 0.999)) for name in order for _ in range(3)
        ]


def test_a_levels_noise_is_a_tenth_of_the_error_that_it_starts_from(photo):
    recipe = built("singan", photo)
    stack = recipe.model.stack
    stack.input_to = lambda level, noise: stack.pyramid.shrink(stack.photo, level) + 0.3
    with torch.no_grad():
        recipe.begin_stage(1)
    assert stack.noise_scales[:2].tolist() == pytest.approx([1, 0.03])
