"""Distances between two sets of feature vectors, each (count, features)."""

import torch
from torch import Tensor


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
