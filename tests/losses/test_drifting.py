import torch

from ganloom.losses.drifting import drifting_loss


def test_collapsed_fakes_take_the_place_and_spread_of_the_real_examples():
    rng = torch.Generator().manual_seed(0)
    fake = (0.01 * torch.randn(1, 32, 8, generator=rng)).requires_grad_()
    optimizer = torch.optim.Adam([fake], 0.03, (0.0, 0.99))
    for _ in range(200):
        optimizer.zero_grad()
        drifting_loss(fake, 2 + torch.randn(1, 64, 8, generator=rng)).backward()
        optimizer.step()
    assert (fake.mean(1) - 2).abs().max() < 0.4
    assert 0.7 < fake.std(1).mean() < 1.2


def test_a_place_is_compared_only_with_itself():
    real = torch.tensor([1.0, -1.0]).view(2, 1, 1).expand(2, 4, 1)
    fake = torch.tensor([-0.01, 0.01]).view(1, 2, 1).repeat(2, 1, 1).requires_grad_()
    drifting_loss(fake, real).backward()
    assert (fake.grad[0] < 0).all() and (fake.grad[1] > 0).all()
