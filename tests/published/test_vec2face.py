"""Faces are flat: x = 0.6 and y = 0.2. R(y) = (y, 1), v = (3, 4), and D(x) = 2x."""

import math
from types import SimpleNamespace

import pytest
import torch

import ganloom
from ganloom.api.options import settings_from
from tests.published.fixed import assert_terms, built, fixed_batch, flat, swap_in, updates

X, Y, TOKEN_ERROR, DISTANCE = 0.6, 0.2, 0.3, 0.7


@pytest.fixture
def recipe(faces, face_encoder):
    options = {"loss.lpips": None, "loss.backbone": "random", "optim.lr": 4e-5}
    return built("vec2face", faces, size=32, identity_encoder=str(face_encoder), **options)


@pytest.mark.parametrize(("step", "adversarial"), [(79, {}), (80, {"adversarial": -2 * Y})])
def test_the_terms_before_and_after_the_critic_joins(recipe, step, adversarial):
    swap_in(
        recipe,
        vectors=torch.tensor([[[3.0, 4]]]),
        draw=lambda batch, v: (flat(Y, 1, 3, 16, 16), torch.tensor(TOKEN_ERROR)),
        perceptual=lambda y, x: torch.tensor(DISTANCE),
        critic=lambda x: 2 * x.flatten(1),
        model=SimpleNamespace(encoder=lambda y: torch.tensor([[y.mean(), 1]])),
    )
    batch = fixed_batch((flat(127.5 * (X + 1), 1, 3, 16, 16), torch.tensor([0])), step=step)
    x, y = (X + 1) / 2, (Y + 1) / 2  # flat pictures have no variance, which leaves SSIM its brightness term
    terms = recipe.generator_loss(batch)
    assert terms.pop("structure").item() == pytest.approx(
        0.1 * (1 - (2 * x * y + 1e-4) / (x**2 + y**2 + 1e-4)), rel=0.02
    )
    identity = 1 - (3 * Y + 4) / 5 / math.hypot(Y, 1)
    assert_terms(
        terms,
        pixel=(X - Y) ** 2,
        perceptual=0.2 * DISTANCE,
        identity=identity,
        token=TOKEN_ERROR,
        **adversarial,
    )
    assert_terms(recipe.critic_loss(batch), adversarial=(2 * X - 1) ** 2 / 2 + (2 * Y) ** 2 / 2)


def test_the_token_loss_regresses_every_output_onto_its_token_before_masking(recipe):
    generator, seen = recipe.generator.eval(), {}
    for name in ("to_tokens", "decoder_norm"):
        getattr(generator, name).register_forward_hook(
            lambda _, inputs, out, name=name: seen.update({name: out})
        )
    mask = generator.mask_of(torch.tensor([[0.4, 0.1, 0.3, 0.2]]), 0.6, 0.5)
    assert (mask[0].tolist(), mask[1].tolist()) == (
        [[False, True, True, True]],
        [[2, 0]],
    )  # ⌈2.4⌉, and 2 are dropped
    _, error = generator(torch.ones(1, generator.embed.in_features), *mask)
    assert error.item() == pytest.approx(
        (seen["decoder_norm"][0, 1:] - seen["to_tokens"][0].T).square().mean().item()
    )


def test_the_generator_warms_up_and_follows_a_cosine_and_the_critic_joins_at_its_full_rate(recipe):
    phases = recipe.drawing_phases()
    for step, factor in (
        (0, 1 / 50),
        (24, 0.5),
        (50, 1),
        (525, 0.5),
        (800, (1 + math.cos(math.pi * 750 / 950)) / 2),
    ):
        critic = [("critic", "AdamW", (4e-5, 0.9, 0.99))] if step >= 800 else []
        assert updates(phases, step, 1000) == [("generator", "AdamW", (4e-5 * factor, 0.9, 0.99)), *critic]
    assert [phase.optimizer.defaults["weight_decay"] for phase in phases] == [0.01, 0.01]


@pytest.mark.parametrize(
    ("options", "lpips"),
    [
        ({"method": "published"}, "package"),
        ({"preset": "paper"}, "package"),
        ({"method": "published", "loss.lpips": None}, None),
        ({"method": "published", "loss.backbone": "timm/resnet18.a1_in1k"}, None),
        ({"method": "conditioned"}, None),
    ],
)
def test_only_the_published_method_takes_lpips_unasked(options, lpips):
    settings = settings_from(ganloom.Vec2FaceRecipe, options, None, ["train", "vec2face", "faces"])
    assert (settings.loss.lpips, settings.train.clip) == (lpips, 2)
