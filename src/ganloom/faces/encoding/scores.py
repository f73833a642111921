"""How well identity vectors tell people apart."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.randomness import generator_for

MOST_COMPARED = 4000  # photos whose pairs are all scored
FOLDS = 10


def cosines(rows: Tensor, columns: Tensor) -> Tensor:
    return F.normalize(rows, dim=-1) @ F.normalize(columns, dim=-1).T


def person_means(vectors: Tensor, labels: Tensor) -> Tensor:
    counts = labels.bincount()
    return vectors.new_zeros(len(counts), vectors.shape[1]).index_add_(0, labels, vectors) / counts[:, None]


def nearest_person(probes: Tensor, vectors: Tensor, labels: Tensor, left_out: list[Tensor]) -> Tensor:
    """Whose real photo is nearest to each probe. Each of `left_out` gives, per probe, a photo that it was
    made from. That photo does not count, unless it is its person's only one."""
    has_others, nearest = labels.bincount()[labels] > 1, []
    for rows in torch.arange(len(probes)).split(256):
        scores = cosines(probes[rows], vectors)
        for photos in left_out:
            scores[torch.arange(len(rows)), photos[rows]] -= torch.where(has_others[photos[rows]], 3, 0)
        nearest.append(labels[scores.argmax(1)])
    return torch.cat(nearest)


def share(is_so: Tensor) -> float:
    return is_so.float().mean().item()


def identification(vectors: Tensor, labels: Tensor) -> float | None:
    """The share of photos whose nearest other photo shows the same person; None if nobody has two."""
    photos = (labels.bincount()[labels] > 1).nonzero()[:, 0]
    if not len(photos):
        return None
    return share(nearest_person(vectors[photos], vectors, labels, [photos]) == labels[photos])


def verification(vectors: Tensor, labels: Tensor) -> float | None:
    """`pair_accuracy` over all pairs of photos; None if nobody has two."""
    if len(labels) > MOST_COMPARED:  # a few photos each, of as many people as fit. They lie person by person.
        places = torch.arange(len(labels)) - torch.searchsorted(labels, labels)
        chosen = (places < max(4, MOST_COMPARED // len(labels.unique()))).nonzero()[:MOST_COMPARED, 0]
        vectors, labels = vectors[chosen], labels[chosen]
    first, second = torch.triu_indices(len(labels), len(labels), 1)
    order = torch.randperm(len(first), generator=generator_for("pairs"))
    first, second = first[order], second[order]
    return pair_accuracy(cosines(vectors, vectors)[first, second], labels[first] == labels[second])


def pair_accuracy(scores: Tensor, is_same: Tensor) -> float | None:
    """As on LFW: each tenth of the pairs is judged at the threshold that is best for the rest.

    Pairs of one person and of two count for half each, so chance is 0.5. None without both kinds.
    """
    if is_same.all() or not is_same.any():
        return None
    weights = torch.where(is_same, 0.5 / is_same.sum(), 0.5 / (~is_same).sum()).double()
    same, other = ((kind.cumsum(0) - 1) * FOLDS // kind.sum() for kind in (is_same, ~is_same))
    folds = torch.where(is_same, same, other)
    scores, order = scores.sort()
    weights, is_same, folds, accuracy = weights[order], is_same[order], folds[order], 0.0
    for fold in range(FOLDS):
        gains = (torch.where(is_same, -weights, weights) * (folds != fold)).cumsum(0)  # of calling these two
        best = int(gains.argmax())
        following = scores[best + 1 :][folds[best + 1 :] != fold]
        threshold = (scores[best] + following[0]) / 2 if len(following) else scores[best]
        accuracy += float(weights[(folds == fold) & ((scores > threshold) == is_same)].sum())
    return accuracy
