"""When a run gets fitted codes, which pictures they belong to, and what is drawn between them."""

import pytest
import torch

import ganloom
from ganloom import InputError
from ganloom.config.resolve import resolve
from ganloom.data.pictures import read_pictures
from ganloom.nets import backbones
from ganloom.nets.stylegan2.prior import JITTER, REACH, CodePrior
from ganloom.recipes.stylegan2.codes import CodedPictures
from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe
from ganloom.recipes.stylegan2.settings import StyleGAN2Settings
from tests.support import metrics

SMALL = {"preset": "cpu", "size": 8, "steps": 4, "model.channel_max": 8, "train.batch": 4, "log.every": 1}


@pytest.mark.parametrize(
    ("options", "is_fitted"),
    [
        ({}, True),
        ({"optim.lr": 0.001}, True),
        ({"fit.share": 0}, False),
        ({"loss.gamma": 1}, False),
        ({"augment.kind": "ada"}, False),
        ({"preset": "paper"}, False),
    ],
)
def test_options_of_the_published_training_turn_the_codes_off(options, is_fitted):
    assert bool(resolve(StyleGAN2Settings, options, None, "cpu").fit.share) == is_fitted


def test_the_cpu_preset_redraws_and_then_meets_a_critic(pictures, small_backbone, tmp_path):
    fit = {"backbone": small_backbone[0], "backbone_weights": str(small_backbone[1])}
    ganloom.train("stylegan2", pictures, tmp_path, **SMALL, fit=fit)
    first, *_, last = metrics(tmp_path)
    assert "fitting/redrawing" in first
    assert "critic/adversarial" not in first
    assert {"generator/redrawing", "generator/adversarial", "critic/adversarial"} <= last.keys()


def test_without_the_download_it_trains_as_published_and_says_so(pictures, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no network")

    monkeypatch.setattr(backbones, "_create", offline)
    with pytest.warns(UserWarning, match="no codes are fitted"):
        assert ganloom.train("stylegan2", pictures, tmp_path, **SMALL).generator.prior is None


def test_a_subclass_keeps_its_own_losses(pictures, tmp_path):
    class Mine(StyleGAN2Recipe):
        def generator_loss(self, batch):
            return {"mine": super().generator_loss(batch)["adversarial"]}

    ganloom.train(Mine, pictures, tmp_path / "run", **SMALL)
    assert "generator/mine" in metrics(tmp_path / "run")[0]
    with pytest.raises(InputError, match="would bypass Mine"):
        ganloom.train(Mine, pictures, tmp_path / "refused", **SMALL, fit={"share": 0.5})


def test_a_subset_has_every_class_and_mirrored_pictures_have_their_own_codes(pictures):
    data = read_pictures(pictures, 8, labelled=True)
    coded = CodedPictures(data, most=1, mirror=True)
    assert coded.labels == [0, 1, 0, 1]
    assert torch.equal(coded[3][0], coded[1][0].flip(2))


def test_a_latent_becomes_a_cross_of_two_codes_of_its_class():
    prior, labels = CodePrior(6, 6), torch.arange(200) % 2
    prior.start_at(torch.eye(6), [0, 0, 0, 1, 1, 1])
    latents = torch.randn(200, 6, generator=torch.Generator().manual_seed(0))
    shares, parents = ((prior(latents, labels) - JITTER * latents) / 6**0.5).topk(2)
    assert (parents // 3 == labels[:, None]).all()
    assert len(parents[:, 0].unique()) == 6
    torch.testing.assert_close(shares.sum(1), torch.ones(200))
    assert shares[:, 1].min() >= REACH[0] - 1e-6


def test_a_slim_backbone_gives_the_same_maps_with_fewer_weights(small_backbone):
    maps, pictures = backbones.FeatureMaps(*small_backbone, stages=2), torch.randn(2, 3, 32, 32)
    for name, buffer in maps.named_buffers():
        if "running" in name:
            buffer.uniform_(0.5, 1)
    before, size = maps(pictures), len(maps.state_dict())
    maps.slim()
    torch.testing.assert_close(maps(pictures), before, atol=1e-4, rtol=1e-4)
    assert len(maps.state_dict()) < size / 2
