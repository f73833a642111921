import math

import pytest
import torch
import torch.nn.functional as F

from ganloom.losses.adversarial import relativistic_least_squares
from ganloom.recipes.mocogan_hd.contrastive import Encoder, _border_square, augment, contrastive_loss
from ganloom.recipes.mocogan_hd.critics import PatchCritic, halved
from ganloom.recipes.mocogan_hd.motion import Motion


class Draws:
    def __init__(self, size):
        self.size, self.random = size, torch.Generator().manual_seed(0)

    def rand(self, *shape):
        return torch.rand(self.size, *shape, generator=self.random)


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


def test_the_published_sizes():
    with torch.device("meta"):
        assert count(Motion(512, 384, 0.2, 384)) == 3_562_880
        assert count(Encoder(3, 128, 96)) == 86_958_625
        scores = PatchCritic(3, 6, 64, 4)(torch.empty(1, 6, 15, 128, 128))
    assert [maps.shape[2:] for maps in scores] == [(5, 19, 19), (5, 11, 11)]


@pytest.mark.parametrize(("frames", "stride"), [(16, 1), (17, 2)])
def test_halving_is_a_pool_that_leaves_padding_out(frames, stride):
    clips = torch.randn(2, 3, frames, 9, 8)
    torch.testing.assert_close(
        halved(clips), F.avg_pool3d(clips, 3, (stride, 2, 2), 1, count_include_pad=False)
    )


def test_the_video_critics_gradients_survive_bfloat16():
    torch.manual_seed(0)
    critic, clips, gradients = PatchCritic(3, 6, 16, 3), torch.randn(8, 6, 15, 16, 16), []
    for is_reduced in (False, True):
        with torch.autocast("cpu", enabled=is_reduced):
            loss = sum(scores.float().square().mean() for scores in critic(clips))
        gradients.append(torch.autograd.grad(loss, critic.parameters()))
    torch.testing.assert_close(*gradients)


def test_the_basis_is_the_principal_components_and_bounds_every_step():
    torch.manual_seed(0)
    axes, spreads = torch.linalg.qr(torch.randn(6, 6))[0], torch.tensor([8, 4, 2, 1, 0.5, 0.2])
    motion = Motion(6, 3, 0.2, 5)
    motion.fit_basis((5 + (torch.randn(20_000, 6) * spreads) @ axes).split(3000))
    torch.testing.assert_close(motion.deviations, spreads[:3], rtol=0.03, atol=0)
    torch.testing.assert_close((motion.basis @ axes[:3].T).abs(), torch.eye(3), rtol=0, atol=0.03)

    motion.to_step.weight.data *= 1000
    steps = motion(torch.randn(4, 6), torch.randn(4, 9, 6))[0].diff(dim=1)
    shares = steps @ motion.basis.T
    torch.testing.assert_close(shares @ motion.basis, steps, rtol=0, atol=1e-5)
    assert (shares / (0.2 * motion.deviations)).abs().max().item() == pytest.approx(1, abs=1e-3)


def test_the_relativistic_loss_is_the_sheets():
    p, q = torch.randn(2, 4, 1, 3, 3)
    expected = ((p - q.mean() - 1).square().mean() + (q - p.mean()).square().mean()) / 2
    torch.testing.assert_close(relativistic_least_squares(p, q, 4), expected)


def test_the_contrastive_loss_keeps_a_zero_self_logit():
    views, queue = torch.eye(8).split([3, 5])
    # The sibling's logit is 1/0.07. The other four views, the view itself and five queued ones have 0.
    expected = math.log(1 + 10 * math.exp(-1 / 0.07))
    assert contrastive_loss(views, views, queue).item() == pytest.approx(expected, rel=0.05)
    assert contrastive_loss(views, views.roll(1, 0), queue) > 14


def test_augmentation_cuts_only_near_the_border_and_passes_gradients():
    pictures = torch.rand(200, 3, 32, 32, requires_grad=True)
    masks = _border_square(pictures, Draws(200))
    assert not masks[..., 8:24, 8:24].any()
    assert all(masks[..., y, x].any() for y, x in ((3, 16), (28, 16), (16, 3), (16, 28)))
    assert 16 <= masks.sum((1, 2, 3)).min() < masks.sum((1, 2, 3)).max() <= 64
    augment(pictures, Draws(200)).sum().backward()
    assert pictures.grad.flatten(1).any(1).all()
