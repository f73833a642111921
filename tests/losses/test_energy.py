import torch

from ganloom.losses.energy import energy_score


def test_the_right_spread_scores_better_than_the_average_or_too_much():
    rng, kinds = torch.Generator().manual_seed(0), torch.arange(600) % 2
    real, noise = torch.randn(2, 600, 4, generator=rng)
    means = 10 * kinds[:, None]
    scores = [energy_score(means + spread * noise, means + real, kinds) for spread in (0, 0.5, 1, 1.5)]
    assert min(scores) is scores[2]


def test_equal_fakes_have_a_finite_gradient_and_lone_ones_none():
    fake = torch.zeros(40, 3, requires_grad=True)
    energy_score(fake, torch.ones(40, 3), torch.arange(40).clamp(max=1)).backward()
    assert not fake.grad[0].any()
    assert (fake.grad[1:] < 0).all()
