"""The method blend: its stages, the pictures that get codes, and what is drawn between them."""

import pytest
import torch

import ganloom
from ganloom import InputError
from ganloom.data.pictures import read_pictures
from ganloom.nets import backbones
from ganloom.nets.stylegan2.prior import JITTER, REACH, CodePrior
from ganloom.recipes.stylegan2.codes import CodedPictures
from tests.support import metrics

SMALL = {"preset": "cpu", "size": 8, "steps": 4, "model.channel_max": 8, "train.batch": 4, "log.every": 1}


def test_the_cpu_preset_reconstructs_and_then_meets_a_critic(pictures, small_backbone, tmp_path):
    fit = {"backbone": small_backbone[0], "backbone_weights": str(small_backbone[1])}
    ganloom.train("stylegan2", pictures, tmp_path, **SMALL, method="blend", fit=fit)
    first, *_, last = metrics(tmp_path)
    assert "fitting/reconstruction" in first
    assert "critic/adversarial" not in first
    assert {"generator/reconstruction", "generator/adversarial", "critic/adversarial"} <= last.keys()
    card = (tmp_path / "README.md").read_text()
    assert "Method: blend" in card
    assert "residual" not in card and "loss.kind" not in card


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({}, "--fit.backbone-weights. --method adversarial"),
        ({"method": "adversarial", "critic.kind": "projected"}, "--critic.backbone-weights"),
    ],
)
def test_a_failed_download_is_an_error_before_the_data_is_read(tmp_path, monkeypatch, options, remedy):
    def offline(*_, **__):
        raise ConnectionError("no network")

    monkeypatch.setattr(backbones, "_create", offline)
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match=f"no network.*{remedy}"):
        ganloom.train("stylegan2", tmp_path / "empty", tmp_path / "run", **SMALL, **options)


def test_a_source_without_codes_changes_no_method_and_the_log_names_the_other(
    labelled_run, pictures, tmp_path
):
    model = ganloom.train(
        "stylegan2", pictures, tmp_path, method="blend", preset="tiny", steps=2, init_from=labelled_run
    )
    assert model.generator.prior is not None
    assert "To keep its latent space, give --method adversarial" in (tmp_path / "log.txt").read_text()


def test_a_subset_has_every_class_and_mirrored_pictures_have_their_own_codes(pictures):
    data = read_pictures(pictures, 8, labelled=True)
    coded = CodedPictures(data, most=1, mirror=True)
    assert coded.labels == [0, 1, 0, 1]
    assert torch.equal(coded[3][0], coded[1][0].flip(2))


def test_a_latent_becomes_a_blend_of_two_codes_of_its_class():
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
