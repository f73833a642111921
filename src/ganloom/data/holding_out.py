"""Choosing the pictures that training never sees, so that a model can be scored on them."""

from collections import Counter

import torch

from ganloom.backend.randomness import derive_seed
from ganloom.base.errors import InputError
from ganloom.base.warnings import warn
from ganloom.data.pictures import Part, PictureSet
from ganloom.data.thumbnails import QUERIES, Thumbnails, shrunk

USUAL_SHARE, SMALLEST_SET, MOST_HELD_OUT = 0.1, 200, 2000
LARGEST_GROUP = 16  # of duplicates. A larger one, such as a video's frames, stays in training.


def count_to_hold_out(pictures: int, share: float | None) -> int:
    if share is None:
        share = USUAL_SHARE if pictures >= SMALLEST_SET else 0
    return min(MOST_HELD_OUT, int(share * pictures + 1e-9))


def choose_held_out(data: PictureSet, count: int, smallest_class: int = 1) -> frozenset[int]:
    """Up to `count` indices, with the classes in proportion.

    Each picture's own content ranks it, so adding or removing others hardly changes the choice.
    A picture goes with all its near duplicates, or stays. Only candidates are compared with the whole set, so
    time and memory are linear in its size.
    """
    room, held = _quotas(data.labels, count, smallest_class), set[int]()
    thumbnails, duplicates = Thumbnails(data), dict[int, list[int]]()
    ranks = torch.tensor([derive_seed(checksum) for checksum in data.checksums])
    for candidates in ranks.argsort(stable=True).split(QUERIES):
        if not room or len(duplicates) > 10 * count:
            break
        for group in _groups(
            [n for n in candidates.tolist() if room[data.labels[n]]], thumbnails, duplicates
        ):
            needed = Counter(data.labels[n] for n in group)
            if needed <= room and held.isdisjoint(group):
                held |= group
                room -= needed
    return frozenset(held)


def without_duplicates(unseen: PictureSet, training: Thumbnails, noun: str = "pictures") -> Part:
    """Of a part that the user chose, those pictures that really are unseen."""
    distances = training.nearest(shrunk(unseen.batches()), 1).distances[:, 0]
    kept = (distances > training.near_duplicate_distance).nonzero()[:, 0].tolist()
    if repeated := len(unseen) - len(kept):
        warn(f"{repeated:,} {noun} of {unseen.path} are in the training set, and do not count as unseen.")
    return unseen.part(kept)


def require_unseen(given: PictureSet, training: Thumbnails) -> Part:
    if not len(unseen := without_duplicates(given, training)):
        raise InputError(f"All pictures of {given.path} are in the training set. Give others as --unseen.")
    return unseen


def _quotas(labels: list[int], count: int, smallest_class: int) -> Counter[int]:
    """What rounding takes from one class goes to the next, so that many small ones still give their share."""
    quotas, before = Counter[int](), 0
    for label, size in sorted(Counter(labels).items()):
        own = (before + size) * count // len(labels) - before * count // len(labels)
        quotas[label], before = min(own, size - smallest_class), before + size
    return +quotas


def _groups(seeds: list[int], thumbnails: Thumbnails, duplicates: dict[int, list[int]]) -> list[set[int]]:
    """Each seed with its duplicates, and theirs, unless those are too many. It adds to `duplicates`."""
    before, groups = list[set[int]](), [{seed} for seed in seeds]
    while groups != before:
        if new := sorted(set().union(*groups) - duplicates.keys()):
            distances, indices, _ = thumbnails.nearest(thumbnails.pictures[new], LARGEST_GROUP + 1)
            for n, own, are_near in zip(
                new, indices, distances <= thumbnails.near_duplicate_distance, strict=True
            ):
                duplicates[n] = own[are_near].tolist()
        grown = (group.union(*(duplicates[n] for n in group)) for group in groups)
        before, groups = groups, [group for group in grown if len(group) <= LARGEST_GROUP]
    return groups
