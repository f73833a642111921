"""What gives a training set away, and what does not."""

from itertools import product
from statistics import fmean

import pytest
import torch

from ganloom import InputError
from ganloom.data.pictures import read_pictures
from ganloom.data.thumbnails import shrunk
from ganloom.metrics.copies import CopyFinder
from ganloom.metrics.distances import patch_distance
from ganloom.metrics.membership import membership, pixel_membership
from ganloom.nets.embedders import Embedder
from ganloom.weights.hub import DINOV2
from tests.support import blobs, write_pictures

TRAINING, UNSEEN, FRESH = blobs(180).split(60)
LEAKS = {
    "copies": TRAINING,
    "blends": (TRAINING + TRAINING.roll(1, 0)) / 2,
    "recolourings": 0.8 * TRAINING + torch.tensor([0.2, 0, -0.2])[:, None, None],
    "mirrored copies": TRAINING.flip(3),
}


def share_flagged(finder, pictures):
    return fmean(one.is_copy for one in finder.nearest(pictures))


def grainy(pictures):
    return pictures + 0.1 * torch.randn(pictures.shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("leak", LEAKS)
def test_membership_in_pixels_flags(leak):
    assert pixel_membership(*(shrunk([part]) for part in (TRAINING, UNSEEN, LEAKS[leak]))).low > 0.8


def test_membership_in_pixels_passes_fresh_pictures():
    found = pixel_membership(*(shrunk([part]) for part in (TRAINING, UNSEEN, FRESH)))
    assert found.low < 0.5 < found.high


@pytest.mark.slow
def test_membership_in_features_flags_leaks_and_passes_fresh_pictures():
    try:
        embed = Embedder(DINOV2, None, 16)
    except InputError as error:
        if "Cannot fetch" not in str(error):
            raise
        pytest.skip(str(error))
    training, unseen = embed(TRAINING), embed(UNSEEN)
    for leak in sorted(LEAKS.keys() - {"blends"}):  # to DINOv2, a blend of two blobs is just another blob
        assert membership(training, unseen, embed(LEAKS[leak])).low > 0.5, leak
    assert membership(training, unseen, embed(FRESH)).low < 0.5


def test_the_interval_holds_chance_19_times_in_20():
    trials = torch.randn(400, 3, 40, 5, generator=torch.Generator().manual_seed(0))
    found = [membership(*rows) for rows in trials]
    assert fmean(one.low < 0.5 < one.high for one in found) == pytest.approx(0.95, abs=0.035)


def test_ties_reveal_nothing():
    assert membership(*torch.zeros(3, 4, 2)).chance == 0.5


def test_copies_and_blends_are_found_but_not_fresh_pictures_or_a_blur(tmp_path):
    finder = CopyFinder(read_pictures(write_pictures(tmp_path, TRAINING), 16))
    for leak in ("copies", "mirrored copies", "blends"):
        assert share_flagged(finder, grainy(LEAKS[leak])) > 0.85, leak
    assert share_flagged(finder, FRESH) < 0.15
    assert share_flagged(finder, TRAINING.mean(0, keepdim=True)) == 0


def test_sprites_with_new_parts_pass_although_they_lie_nearer_than_grainy_copies(tmp_path):
    heads, shirts, belts = (
        part[..., :rows, :] for part, rows in zip(blobs(12).split(4), (8, 7, 1), strict=True)
    )
    sprites = torch.stack([torch.cat(parts, 1) for parts in product(heads, shirts, belts / 4)])
    known, new = sprites[torch.randperm(64, generator=torch.Generator().manual_seed(0))].split([40, 24])
    finder = CopyFinder(read_pictures(write_pictures(tmp_path, known), 16))
    distances = [fmean(one.distance for one in finder.nearest(part)) for part in (new, grainy(known))]
    assert distances[0] < distances[1]
    assert share_flagged(finder, grainy(known)) > 0.7 and share_flagged(finder, new) < 0.15


def test_patches_tell_faded_and_grainy_pictures_from_real_ones():
    real, faded, noisy = (patch_distance(UNSEEN, fake) for fake in (FRESH, FRESH / 2, grainy(FRESH)))
    assert 2 * real < min(faded, noisy)
