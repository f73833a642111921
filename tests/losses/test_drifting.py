from functools import partial

import torch

from ganloom.losses.drifting import drifting_loss


def test_a_collapsed_generator_takes_the_mean_and_spread_of_the_real_examples():
    normal = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    mean, deviation = torch.zeros(8, requires_grad=True), torch.full((8,), 0.01, requires_grad=True)
    optimizer = torch.optim.Adam([mean, deviation], 0.02)
    for _ in range(300):
        optimizer.zero_grad()
        drifting_loss(mean + deviation * normal(4, 16, 8), 2 + normal(4, 64, 8)).backward()
        optimizer.step()
    assert (mean - 2).abs().max() < 0.25 and (deviation.abs() - 1).abs().max() < 0.25


def test_a_place_is_compared_only_with_itself():
    real = torch.tensor([1.0, -1.0]).view(2, 1, 1).expand(2, 4, 1)
    fake = torch.tensor([-0.01, 0.01]).view(1, 2, 1).repeat(2, 1, 1).requires_grad_()
    drifting_loss(fake, real).backward()
    assert (fake.grad[0] < 0).all() and (fake.grad[1] > 0).all()
