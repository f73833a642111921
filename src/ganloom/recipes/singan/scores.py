"""How samples compare with the one photo they came from. Pictures are (channels, height, width) in −1..1;
results are on a pixel scale of 0..1."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.media.pictures import as_saved
from ganloom.media.resize import resize, size_of
from ganloom.metrics.distances import frechet_distance
from ganloom.nets.backbones import FeatureMaps, InceptionStem

PATCH = 7  # pixels
PATCH_SAMPLES = 10
PATCH_PAIRS = 2e8  # compared per sample and direction: all of them up to about 150×100 px


def score_samples(
    photo: Tensor,
    samples: Sequence[Tensor],
    backbone: FeatureMaps | None,
    inception: InceptionStem | None = None,
) -> dict[str, float]:
    pairs = [(nearest_patch(s, photo), nearest_patch(photo, s)) for s in samples[:PATCH_SAMPLES]]
    to_photo, from_photo = (fmean(direction) for direction in zip(*pairs, strict=True))
    return {
        **({"sifid": feature_distance(photo, samples, inception)} if inception else {}),
        **({"feature_distance": feature_distance(photo, samples, backbone)} if backbone else {}),
        "patch_distance": (to_photo + from_photo) / 2,
        "patch_distance_sample_to_photo": to_photo,
        "patch_distance_photo_to_sample": from_photo,
        "diversity": diversity(photo, samples),
    }


def score_large_samples(
    photo: Tensor, samples: Iterable[Tensor], size: tuple[int, int], inception: InceptionStem | None
) -> dict[str, float]:
    """Except for the sharpness, the samples and the photo are first shrunk to `size`."""
    measured = [(sharpness(as_saved(sample)), as_saved(resize(sample, size))) for sample in samples]
    small, small_samples = as_saved(resize(photo, size)), [sample for _, sample in measured]
    return {
        **({"sifid": feature_distance(small, small_samples, inception)} if inception else {}),
        "diversity": diversity(small, small_samples),
        "sharpness": fmean(value for value, _ in measured) / max(sharpness(photo), 1e-6),
    }


def feature_distance(
    photo: Tensor, samples: Sequence[Tensor], backbone: FeatureMaps | InceptionStem
) -> float:
    """The Fréchet distance over positions of the backbone's first maps; the mean over samples.

    On Inception-v3's stem, this is SIFID.
    """

    def positions(picture: Tensor) -> Tensor:
        return backbone(picture[None])[0][0].flatten(1).T

    real = positions(photo)
    return fmean(frechet_distance(real, positions(sample)) for sample in samples)


def sharpness(picture: Tensor) -> float:
    """The mean absolute Laplacian."""
    return float((picture.diff(2, 1)[:, :, 1:-1] + picture.diff(2, 2)[:, 1:-1]).abs().mean()) / 2


def nearest_patch(picture: Tensor, other: Tensor, most_pairs: float = PATCH_PAIRS) -> float:
    """The mean RMS difference from each patch of `picture` to the nearest in `other`.

    Past `most_pairs`, the mean is over an even grid of patches; each is still compared with all of `other`.
    """
    pairs = picture[0].numel() * other[0].numel()
    stride = min(math.ceil(math.sqrt(pairs / most_pairs)), math.ceil(math.sqrt(picture[0].numel() / 256)))
    queries = F.unfold(picture[None], PATCH, stride=stride)[0].T
    nearest = queries.new_full((len(queries),), math.inf)
    rows = max(1, 2**24 // (max(len(queries), 256) * other.shape[2]))  # bounds the distance matrix to 64 MB
    for top in range(0, other.shape[1] - PATCH + 1, rows):
        keys = F.unfold(other[None, :, top : top + rows + PATCH - 1], PATCH)[0].T
        nearest = torch.minimum(nearest, torch.cdist(queries, keys).amin(1))
    return float(nearest.mean()) / math.sqrt(queries.shape[1]) / 2


def diversity(photo: Tensor, samples: Sequence[Tensor]) -> float:
    """Each pixel's deviation of intensity across samples, averaged, over the photo's own deviation."""
    intensities = torch.stack([sample.mean(0) for sample in samples])
    return float(intensities.std(0).mean() / photo.mean(0).std().clamp(min=1 / 255))


def rmse(picture: Tensor, original: Tensor) -> float:
    return float((picture - original).square().mean().sqrt()) / 2


def psnr(picture: Tensor, original: Tensor) -> float:
    """In decibels, over all channels, and capped at 100."""
    return -20 * math.log10(max(rmse(picture, original), 1e-5))


def perceptual_distance(picture: Tensor, original: Tensor, backbone: FeatureMaps) -> float:
    """The squared difference of unit-length features, averaged over positions and the backbone's stages."""
    maps = backbone(torch.stack([picture, original]))
    return fmean(float(F.normalize(pair, dim=1).diff(dim=0).square().sum(1).mean()) for pair in maps)


def score_enlargement(
    ours: Tensor, small: Tensor, truth: Tensor, features: FeatureMaps | None
) -> dict[str, Any]:
    """Of `ours`, and of a bicubic enlargement of `small`."""
    height_share, width_share = (
        theirs / side for theirs, side in zip(size_of(truth), size_of(ours), strict=True)
    )
    if min(height_share, width_share) < 0.97 or abs(height_share / width_share - 1) > 0.03:
        raise InputError(
            f"The original is {truth.shape[2]}×{truth.shape[1]}, so it cannot judge a result of "
            f"{ours.shape[2]}×{ours.shape[1]}. Give a larger one of that shape, or lower the factor."
        )
    truth = resize(truth, size_of(ours)).clamp(-1, 1)
    candidates = {"": ours, "bicubic_": as_saved(resize(small, size_of(ours)))}
    scores = {f"{name}psnr": psnr(candidate, truth) for name, candidate in candidates.items()}
    for name, candidate in candidates.items():
        if features:
            scores[f"{name}perceptual_distance"] = perceptual_distance(candidate, truth, features)
    return scores
