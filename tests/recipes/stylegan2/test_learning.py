"""Each `cpu` preset learns a set whose truth is known: a red, green or blue disc, anywhere on black."""

import pytest
import torch

import ganloom
from tests.support import pretrained_maps

pytestmark = pytest.mark.slow


def discs(count, seed):
    y, x = torch.meshgrid(*[torch.linspace(-1, 1, 16)] * 2, indexing="ij")
    left, top = torch.rand(2, count, 1, 1, 1, generator=torch.Generator().manual_seed(seed)) - 0.5
    colours = torch.eye(3)[torch.arange(count) % 3, :, None, None]
    return 2 * (8 * (0.5 - torch.hypot(x - left, y - top))).clamp(0, 1) * colours - 1


def distance(pictures, others):
    """From each picture to the nearest of the others."""
    return torch.cdist(pictures.flatten(1), others.flatten(1)).amin(1).mean()


# Without fitted codes, a batch of 8 misses some of the places in some runs.
ADVERSARIAL = {"steps": 800, "method": "adversarial", "train.batch": 24, "model.channel_max": 16}
METHODS = {
    "autoencoder": {"steps": 400, "fit.prior_noise": 0.2},  # as for a large set, since novelty is not judged
    "blend": {"steps": 200, "method": "blend"},
    "adversarial": ADVERSARIAL,
}


@pytest.mark.parametrize("options", METHODS.values(), ids=METHODS)
def test_samples_are_discs_of_every_colour_in_every_place(tmp_path, options):
    if options is not ADVERSARIAL:
        pretrained_maps()
    training, unseen = discs(120, seed=0), discs(600, seed=1)
    samples = ganloom.train("stylegan2", training, tmp_path, preset="cpu", size=16, **options).generate(120)
    average = training.mean(0, keepdim=True)  # what a regression, or a collapse, would do best to draw
    assert distance(samples, unseen) < 0.6 * distance(average, unseen)
    assert distance(unseen, samples) < 0.7 * distance(unseen, average)
    assert samples.mean((2, 3)).argmax(1).bincount(minlength=3).min() >= 6
    assert "Warning" not in (tmp_path / "log.txt").read_text()
