"""Distances between two sets: of feature vectors, each (count, features), unless they say otherwise."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.randomness import generator_for

CHUNK = 1024  # rows of a distance matrix at a time


def frechet_distance(first: Tensor, second: Tensor) -> float:
    """The squared Fréchet distance between Gaussians fitted to the sets."""
    first, second = first.cpu().double(), second.cpu().double()
    first_covariance, second_covariance = (torch.atleast_2d(rows.T.cov()) for rows in (first, second))
    # tr √(AB) = tr √(√A·B·√A), and the latter is symmetric, so its eigenvalues are stable.
    values, vectors = torch.linalg.eigh(first_covariance)
    root = vectors * values.clamp(min=0).sqrt() @ vectors.T
    overlap = torch.linalg.eigvalsh(root @ second_covariance @ root).clamp(min=0).sqrt().sum()
    offset = (first.mean(0) - second.mean(0)).square().sum()
    return max(0.0, float(offset + first_covariance.trace() + second_covariance.trace() - 2 * overlap))


def kernel_distance(first: Tensor, second: Tensor) -> float:
    """The unbiased squared MMD under the kernel (x·y/d + 1)³. It is 0 on average for sets of one kind."""

    def mean_kernel(rows: Tensor, columns: Tensor) -> float:
        total = sum(float(((part @ columns.T / rows.shape[1] + 1) ** 3).sum()) for part in rows.split(CHUNK))
        if rows is not columns:
            return total / (len(rows) * len(columns))
        return (total - float(((rows.square().mean(1) + 1) ** 3).sum())) / (len(rows) * (len(rows) - 1))

    first, second = first.cpu().double(), second.cpu().double().clone()
    return mean_kernel(first, first) + mean_kernel(second, second) - 2 * mean_kernel(first, second)


def patch_distance(real: Tensor, fake: Tensor) -> float:
    """For small pictures (count, channels, height, width): the sliced Wasserstein distance between patches of
    their Laplacian pyramids (Karras et al., 2018), in units of the real patches' deviation."""
    directions = torch.randn(32, real.shape[1], 5, 5, generator=generator_for("patches"))

    def quantiles(pictures: Tensor) -> Tensor:
        levels = []
        for stride in (3, 3, 1):
            coarse = F.avg_pool2d(pictures, 2, ceil_mode=True)
            detail = pictures - F.interpolate(coarse, pictures.shape[2:], mode="bilinear")
            slices = F.conv2d(detail, directions, stride=stride, padding=2).transpose(0, 1).flatten(1)
            levels.append(slices.quantile(torch.linspace(0.02, 0.98, 49), dim=1))
            pictures = coarse
        return torch.cat(levels, 1)  # (quantiles, directions of all levels)

    wanted, found = quantiles(real[:256]), quantiles(fake[:256])
    return float(((wanted - found).abs().mean(0) / wanted.std(0).clamp(min=1e-6)).mean())


def neighbour_distances(queries: Tensor, others: Tensor, rank: int = 1) -> tuple[Tensor, Tensor]:
    """For each query, the distance to its `rank`-th nearest among `others`, and that one's index."""
    found = [
        torch.cdist(part.double(), others.double()).kthvalue(rank, dim=1) for part in queries.split(CHUNK)
    ]
    return torch.cat([part.values for part in found]), torch.cat([part.indices for part in found])


def spacings(points: Tensor, same: float) -> Tensor:
    """From each point to the nearest beyond `same`, so no repeat of it; 0 if there is none."""
    distances = (torch.cdist(part.double(), points.double()) for part in points.split(CHUNK))
    nearest = [part.masked_fill(part <= same, torch.inf).amin(1) for part in distances]
    return torch.cat(nearest).nan_to_num(posinf=0)


def precision_and_recall(real: Tensor, fake: Tensor, neighbours: int = 3) -> tuple[float, float]:
    """The share of each set inside the other's balls, which reach to a point's third neighbour
    (Kynkäänniemi et al., 2019). Precision falls with bad samples, recall with missing kinds."""

    def covered(points: Tensor, by: Tensor) -> float:
        radii, _ = neighbour_distances(by, by, min(neighbours + 1, len(by)))
        inside = [(torch.cdist(part.double(), by.double()) <= radii).any(1) for part in points.split(CHUNK)]
        return float(torch.cat(inside).double().mean())

    return covered(fake, by=real), covered(real, by=fake)


def density_and_coverage(real: Tensor, fake: Tensor, neighbours: int = 5) -> tuple[float, float]:
    """In how many real points' balls a sample lies, as a share of what a real one would; and the share of
    those balls that hold a sample (Naeem et al., 2020). Samples that crowd into one ball fool precision, but
    not coverage."""
    neighbours = min(neighbours, len(real) - 1)
    radii, _ = neighbour_distances(real, real, neighbours + 1)
    hits = torch.stack(
        [(torch.cdist(part.double(), real.double()) <= radii).sum(0) for part in fake.split(CHUNK)]
    ).sum(0)
    return float(hits.sum() / neighbours / len(fake)), float((hits > 0).double().mean())
