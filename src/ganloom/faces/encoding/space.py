"""Where an encoder puts real people: how they spread, how their photos vary, and how near is too near."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.faces.encoding.scores import cosines, person_means

MOST_COMPARED = 2000  # photos and people from which the thresholds are read


class IdentitySpace(nn.Module):
    """Until it is fitted, it describes a published ArcFace: isotropic, with a deviation of about 1."""

    between: Tensor  # normal noise @ between spreads as people's mean vectors do
    within: Tensor  # and @ within, as one person's photos do around theirs
    deviation: Tensor  # of one coordinate of a photo's vector
    separation: Tensor  # the cosine that two people's mean vectors should stay below
    match: Tensor  # the cosine above which a photo counts as showing a person

    def __init__(self, length: int) -> None:
        super().__init__()
        self.register_buffer("between", 0.97 * torch.eye(length))
        self.register_buffer("within", 0.5 * torch.eye(length))
        for name, value in (("deviation", 1.0), ("separation", 0.4), ("match", 0.4)):
            self.register_buffer(name, torch.tensor(value))

    def fit(self, vectors: Tensor, labels: Tensor) -> Tensor:
        """To centred `vectors` (photos, views, length) on the CPU. Returns each person's mean."""
        people = person_means(vectors.mean(1), labels)
        vectors, labels = vectors.flatten(0, 1), labels.repeat_interleave(vectors.shape[1])
        self.deviation.copy_(vectors.square().mean().sqrt().clamp(min=1e-8))
        self.between.copy_(_covariance_root(people))
        if len(labels) > 2 * len(people):
            self.within.copy_(_covariance_root(vectors - people[labels]))
        else:  # single photos say nothing of it
            self.within.copy_(0.5 * self.between)

        # Halfway to a person's own photos, unless real strangers come nearer than that.
        stride = math.ceil(len(vectors) / MOST_COMPARED)
        vectors, labels = vectors[::stride], labels[::stride]
        halfway = F.cosine_similarity(vectors, people[labels]).mean().square() / 2
        self.match.copy_(_nearest_stranger(vectors, labels, people).quantile(0.95).maximum(halfway))
        self.separation.copy_(_nearest_stranger(people[labels], labels, people).median().maximum(halfway))
        return people

    def invented(self, noise: Tensor) -> Tensor:
        """Normal noise (count, length) to the mean vectors of people who do not exist."""
        return noise @ self.between.to(noise.device)

    def varied(self, vectors: Tensor, noise: Tensor, amount: Tensor | float = 1.0) -> Tensor:
        """Other photos of the same people, at the same lengths. An `amount` of 1 varies as real photos do."""
        moved = vectors + amount * (noise @ self.within.to(noise.device))
        return F.normalize(moved, dim=-1) * vectors.norm(dim=-1, keepdim=True)


def _covariance_root(rows: Tensor) -> Tensor:
    """The symmetric one, which unlike the eigenvectors themselves changes smoothly with the rows."""
    values, axes = torch.linalg.eigh((rows.T @ rows).double() / len(rows))
    return (axes * (values.clamp(min=0) + 1e-4 * values.mean()).sqrt() @ axes.T).float()


def _nearest_stranger(vectors: Tensor, labels: Tensor, people: Tensor) -> Tensor:
    parts = zip(vectors.split(256), labels.split(256), strict=True)
    return torch.cat([cosines(rows, people).scatter_(1, own[:, None], -1).amax(1) for rows, own in parts])
