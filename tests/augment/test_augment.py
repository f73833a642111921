import pytest
import torch

from ganloom.augment.ada import ADA, _warp
from ganloom.augment.diffaugment import diffaugment
from ganloom.losses.penalties import input_gradient


class Draws:
    def __init__(self, size):
        self.size, self.random = size, torch.Generator().manual_seed(0)

    def rand(self, *shape):
        return torch.rand(self.size, *shape, generator=self.random)

    def randn(self, *shape):
        return torch.randn(self.size, *shape, generator=self.random)


def ada(probability):
    augment = ADA(ramp_examples=640)
    augment.probability.fill_(probability)
    return augment


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_ada_at_zero_changes_nothing(channels):
    pictures = Draws(4).randn(channels, 12, 20)
    torch.testing.assert_close(ada(0)(pictures, Draws(4)), pictures, atol=1e-4, rtol=0)


def test_a_whole_pixel_shift_is_exact():
    pictures = Draws(1).randn(1, 24, 32)
    moved = _warp(pictures, torch.eye(2)[None], torch.tensor([[2.0, 1.0]]))
    torch.testing.assert_close(moved[..., 4:-5, 4:-6], pictures[..., 5:-4, 6:-4], atol=1e-4, rtol=0)


@pytest.mark.parametrize("augment", [ada(1), diffaugment], ids=["ada", "diffaugment"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_each_example_changes_in_its_own_way_with_exact_gradients(augment, channels):
    pictures = Draws(1).randn(channels, 12, 16).repeat(4, 1, 1, 1)
    direction, probe = Draws(4).randn(2, channels, 12, 16).unbind(1)
    result = augment(pictures, Draws(4))
    assert result.shape == pictures.shape
    assert len({round(picture.sum().item(), 3) for picture in (*result, pictures[0])}) == 5
    # Both are affine, so a finite difference is exact.
    probe.requires_grad_()
    slope = (input_gradient(lambda x: augment(x, Draws(4)) * probe, pictures) * direction).sum()
    change = augment(pictures + direction, Draws(4)) - result
    assert slope.item() == pytest.approx((change * probe).sum().item(), rel=1e-3)
    torch.testing.assert_close(torch.autograd.grad(slope, probe)[0], change, atol=1e-3, rtol=1e-3)


def test_p_rises_while_the_critic_overfits_and_falls_to_zero_otherwise():
    augment, seen = ada(0), []
    for step, sign in enumerate([0.9] * 8 + [0.3] * 12):
        augment.adjust(step, torch.tensor(sign), batch=16)
        seen.append(augment.probability.item())
    assert seen[3::4] == pytest.approx([0.1, 0.2, 0.1, 0, 0])
