import pytest
import torch

from ganloom.nets.stylegan2.prior import JITTER, REACH, CodePrior


@pytest.mark.parametrize("labels", [[0] * 6, [0, 1, 0, 1, 0, 1]])
def test_samples_blend_two_codes_of_their_class_and_use_all_alike(labels):
    prior, latents = CodePrior(6, 6), torch.randn(6000, 6, generator=torch.Generator().manual_seed(0))
    prior.directions.data, prior.labels = torch.eye(6).flatten(), torch.tensor(labels)
    wanted = prior.labels.repeat(1000)
    shares, chosen = ((prior(latents, wanted) - JITTER * latents) / 6**0.5).topk(2)
    torch.testing.assert_close(shares.sum(1), torch.ones(6000))
    assert REACH[0] - 1e-4 < shares[:, 1].min() < shares[:, 1].max() < REACH[1] + 1e-4
    assert (prior.labels[chosen] == wanted[:, None]).all()
    assert (chosen[:, 0].bincount() - 1000).abs().max() < 120


def test_a_class_of_one_picture_gives_its_code():
    prior, latents = CodePrior(3, 4), torch.tensor([[9.0, 9, 9, 0], [-9, -9, -9, 0]])
    prior.labels = torch.tensor([0, 1, 0])
    drawn = prior(latents, torch.tensor([1, 1])) - JITTER * latents
    torch.testing.assert_close(drawn, prior.codes[[1, 1]])
