"""Pictures and sounds are flat. Each generator is a line, and D(v, a) = v − 2a."""

from types import SimpleNamespace

import pytest
import torch

from tests.published.fixed import assert_terms, built, fixed_batch, flat, softplus, swap_in, updates
from tests.support import draw_pairs

V, A, WRONG_V, WRONG_A = 0.6, -0.2, -1, 0.2
LINES = {
    "to_sound": (0.5, 0.1),
    "to_picture": (-1.5, 0.2),
    "within_sound": (2, 0),
    "within_picture": (1, -0.3),
}


def f(name, x):
    slope, offset = LINES[name]
    return slope * x + offset


class Critic:
    def maps(self, pictures, sounds):
        return pictures, sounds

    def __call__(self, v, a):
        return (v - 2 * a).mean((1, 2, 3))


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return draw_pairs(tmp_path_factory.mktemp("data"))


def fixed(pairs, **options):
    recipe = built("cmcgan", pairs, **options)
    lines = {name: lambda x, condition, name=name: f(name, x) for name in LINES}
    swap_in(recipe, generators=SimpleNamespace(**lines), critic=Critic())
    values = {"picture": V, "sound": A, "wrong_picture": WRONG_V, "wrong_sound": WRONG_A}
    examples = {name: flat(127.5 * (value + 1), 2, 1, 2, 2) for name, value in values.items()}
    return recipe, fixed_batch(examples | {"kind": torch.zeros(2).long()}, 2)


@pytest.mark.parametrize("by_class", [False, True])
def test_the_terms_whatever_a_pair_shares(pairs, by_class):
    recipe, batch = fixed(pairs, **{"pairs.by_class": by_class})
    a_hat, v_hat = f("to_sound", V), f("to_picture", A)
    false_pairs = (V, WRONG_A), (WRONG_V, A), (V, a_hat), (v_hat, A)
    critic = (2 * softplus(-(V - 2 * A)) + sum(softplus(v - 2 * a) for v, a in false_pairs)) / 3
    assert_terms(recipe.critic_loss(batch), adversarial=critic)
    assert_terms(
        recipe.generator_loss(batch),
        adversarial=softplus(-(V - 2 * a_hat)) + softplus(-(v_hat - 2 * A)),
        cycle=2 * (abs(f("to_picture", a_hat) - V) + abs(f("to_sound", v_hat) - A)),
        paired=2
        * (abs(f("to_picture", f("within_sound", A)) - V) + abs(f("to_sound", f("within_picture", V)) - A)),
    )


def test_the_critic_steps_first_and_the_generators_then_get_the_same_translations(pairs):
    recipe = built("cmcgan", pairs)
    phases = recipe.phases(0)
    assert updates(phases, 99) == [(name, "Adam", (2e-4, 0.9, 0.99)) for name in ("critic", "generator")]
    assert [phase.optimizer.defaults["weight_decay"] for phase in phases] == [1e-5, 1e-5]
    examples = torch.utils.data.default_collate([recipe.stages()[0].examples[n] for n in range(8)])
    batch, made = fixed_batch(examples, 8), []
    batch.rand, batch.randn = (
        lambda *shape, draw=draw: draw(8, *shape) for draw in (torch.rand, torch.randn)
    )
    for phase in phases:
        phase.loss(batch)
        made.append([batch.stashed(name) for name in ("v_hat", "a_hat")])
    torch.testing.assert_close(*made, rtol=0, atol=0)
