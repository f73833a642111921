"""Pictures are 16×16 and flat. G(w) is the mean of w's 6 × 64 entries, and D(x) twice the mean of x."""

import pytest
import torch

from ganloom import Progress
from tests.published.fixed import assert_terms, built, fixed_batch, flat, softplus, swap_in, updates
from tests.support import draw_pictures

ENTRIES, BATCH = 3 * 16 * 16, 8


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return draw_pictures(tmp_path_factory.mktemp("data"), 40)


def test_the_four_terms(pictures):
    recipe = built("stylegan2", pictures, size=16, augment={"kind": "off"})
    swap_in(recipe, critic=lambda x: 2 * x.mean((1, 2, 3)))
    swap_in(
        recipe.generator,
        styles=lambda z, labels: z[:, None].repeat(1, 6, 1),
        forward=lambda w, noise: w.mean((1, 2)).view(-1, 1, 1, 1).expand(-1, 3, 16, 16),
    )
    recipe.mean_path_length.fill_(0.25)
    batch = fixed_batch((flat(191.25, 4, 3, 16, 16), torch.zeros(4).long()), 4)  # x = 0.5, and G(w) = 1
    assert_terms(recipe.generator_loss(batch), adversarial=softplus(-2))
    assert_terms(recipe.critic_loss(batch), adversarial=softplus(2) + softplus(-1))
    gamma = 0.0002 * 16**2 / BATCH
    assert 1000 * recipe.r1_loss(batch)["penalty"].item() == pytest.approx(
        1000 * 16 * gamma / 2 * ENTRIES * (2 / ENTRIES) ** 2, rel=1e-4
    )
    # The noise is 1/16 at every entry, and each of w's gets an equal share of its sum.
    length = (64 * (ENTRIES / 16 / (6 * 64)) ** 2) ** 0.5
    assert_terms(recipe.path_length_loss(batch), penalty=4 * 2 * (length - 0.25) ** 2)


@pytest.mark.parametrize(("uniform", "expected"), [(0.1, "abbbbb"), (0.85, "aaaaab"), (0.95, "aaaaaa")])
def test_nine_in_ten_samples_take_their_finer_styles_from_a_second_latent(pictures, uniform, expected):
    recipe, latents, seen = built("stylegan2", pictures, size=16), iter("ab"), []
    swap_in(
        recipe.generator,
        styles=lambda z, labels: flat(ord(next(latents)), 1, 6, 1),
        forward=lambda w, noise: seen.extend(w.flatten().int().tolist()),
    )
    recipe.generate(fixed_batch((None, None), uniform=uniform))
    assert bytes(seen).decode() == expected


def test_lazy_regularisation_shares_each_networks_slowed_adam(pictures):
    phases = built("stylegan2", pictures, size=16).phases(0)
    generator, critic = ((0.002 * c, 0, 0.99**c) for c in (4 / 5, 16 / 17))
    every = [("generator", generator), ("path", generator), ("critic", critic), ("r1", critic)]
    for step, due in ((16, (0, 1, 2, 3)), (4, (0, 1, 2)), (5, (0, 2))):
        assert updates(phases, step) == [(every[n][0], "Adam", every[n][1]) for n in due]
    assert phases[0].optimizer is phases[1].optimizer and phases[2].optimizer is phases[3].optimizer


def test_the_averages_and_adas_probability_move_as_published(pictures):
    recipe = built(
        "stylegan2", pictures, size=16, augment={"ramp_examples": 500_000}, optim={"ema_examples": 10_000}
    )
    assert recipe.phases(0)[0].ema.share(0) == pytest.approx(1 - 0.5 ** (BATCH / 10_000))

    def step(number, sign):
        results = {"path/length": torch.tensor(2.0), "critic/real_sign": torch.tensor(sign)}
        recipe.after_step(Progress(0, 1000 + number, None), results | {"generator/styles": flat(1, 4, 64)})
        return recipe.ada.probability.item() / (4 * BATCH / 500_000)

    assert step(0, 0.7) == 0
    assert recipe.mean_path_length.item() == pytest.approx(0.01 * 2)
    assert recipe.generator.mean_style.mean().item() == pytest.approx(1 - 0.995)
    moves = [step(number, 0.7 if number < 8 else 0.5) for number in range(1, 20)]
    assert moves[2::4] == pytest.approx([1, 2, 1, 0, 0], abs=1e-4)
