"""Faces are flat. G(a, e) = a / 2 + e₀ / 4, E(y) = (y, 1), F₃(x) = 3x, and D(x) = 2x − 0.5."""

import math
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from tests.published.fixed import assert_terms, built, fixed_batch, flat, swap_in, updates

A, OWN, SAME, OTHER = 0.6, (1, 0), (0.8, 0.6), (-0.6, 0.8)
PER_UNIT = sum(0.5 / deviation for deviation in (0.229, 0.224, 0.225)) / 3  # from −1..1 to ImageNet's pixels


class Generator(nn.Module):
    def forward(self, targets, identities, sources):
        return targets / 2 + identities[:, 0].view(-1, 1, 1, 1) / 4


def published(faces, face_encoder, schedule):
    options = {"critic.backbone": "random", "loss.schedule": schedule}
    return built(
        "simswap", faces, size=16, model={"widths": [4, 8]}, identity_encoder=str(face_encoder), **options
    )


@pytest.mark.parametrize("step", [0, 1])
@pytest.mark.parametrize(("schedule", "identity"), [("cycle", 20), ("public", 30)])
def test_the_terms_of_even_and_odd_steps(faces, face_encoder, schedule, identity, step):
    recipe = published(faces, face_encoder, schedule)
    critic = SimpleNamespace(
        features=lambda x: [x, 3 * x], logits=lambda stages: 2 * stages[0].flatten(1) - 0.5
    )
    swap_in(recipe, generator=Generator(), critic=critic, vectors=torch.tensor([OWN, SAME, OTHER])[:, None])
    swap_in(recipe.model, encoder=lambda y: torch.stack([y.mean((1, 2, 3)), torch.ones(len(y))], 1))
    photos = dict(zip(("target", "same", "other"), torch.arange(3)[:, None], strict=True))
    batch = fixed_batch(photos | {"picture": flat(127.5 * (A + 1), 1, 3, 2, 2)}, step=step)

    e = OTHER if step else SAME
    y = A / 2 + e[0] / 4
    r = y / 2 + OWN[0] / 4
    expected = {"adversarial": 0.5 - 2 * y, "identity": identity * (1 - (y * e[0] + e[1]) / math.hypot(y, 1))}
    if not step:
        expected["reconstruction"] = 10 * PER_UNIT * abs(y - A)
    if step and schedule == "cycle":
        expected |= {"cycle": 10 * PER_UNIT * abs(r - A), "cycle_features": 10 * 3 * abs(r - A)}
    else:
        expected["features"] = 10 * 3 * abs(y - A)
    assert_terms(recipe.generator_loss(batch), **expected)
    assert_terms(recipe.critic_loss(batch), adversarial=max(0, 1 + 2 * y - 0.5) + max(0, 1 - 2 * A + 0.5))


@pytest.mark.parametrize(
    ("schedule", "order", "rate"),
    [("cycle", ["critic", "generator"], 6e-4), ("public", ["generator", "critic"], 4e-4)],
)
def test_each_trainer_has_its_order_and_its_constant_rate(faces, face_encoder, schedule, order, rate):
    phases = published(faces, face_encoder, schedule).swapping_phases()
    for step in (0, 99):
        assert updates(phases, step) == [(name, "Adam", (rate, 0, 0.99)) for name in order]
