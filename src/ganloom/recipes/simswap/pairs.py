"""SimSwap's training examples, and the task that a step makes of them."""

import random
from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.kernels import padded_avg_pool
from ganloom.backend.randomness import derive_seed
from ganloom.engine.recipe import Progress
from ganloom.faces.data.people import People

CANDIDATES = 12  # strangers' photos, of which the one posed most like the target becomes its double


def is_swap(progress: Progress) -> bool:
    """Odd steps take the source from a stranger, and even ones from the target's own person."""
    return progress.step % 2 == 1


class Task(NamedTuple):
    target: Tensor
    given: Tensor  # what the generator sees: the target, or the target in disguise
    own: Tensor  # the target's identity vector
    source: Tensor  # the source's
    wanted: Tensor  # the one that the result should have
    own_picture: Tensor | None = None  # a photo of the target's person, if the generator takes pictures
    picture: Tensor | None = None  # the source's, which is grey if the generator must do with the vector


class Pairs:
    """Every person equally often: a target, and the numbers of a photo of them and of a stranger."""

    def __init__(
        self, people: People, seed: int, with_doubles: bool = False, with_sources: bool = False
    ) -> None:
        self.people, self.seed = people, seed
        self.with_doubles, self.with_sources = with_doubles, with_sources
        self.photos = torch.arange(len(people)).split(people.labels.bincount().tolist())

    def __len__(self) -> int:
        return len(self.photos) * round(len(self.people) / len(self.photos))

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return self.in_epoch(index, 0)

    def in_epoch(self, index: int, epoch: int) -> dict[str, Tensor]:
        rng, count = random.Random(derive_seed(self.seed, "pairs", epoch, index)), len(self.photos)
        people = [index, index, *(index + rng.randrange(1, count) for _ in range(1 + CANDIDATES))]
        target, same, other, *candidates = (rng.choice(self.photos[person % count]) for person in people)
        example = {"picture": self.people[int(target)][0], "target": target, "same": same, "other": other}
        if self.with_sources:
            example |= {f"{role}_picture": self.people[int(example[role])][0] for role in ("same", "other")}
        if self.with_doubles:
            likeness = (self.outlines[torch.stack(candidates)] * self.outlines[target]).sum(1)
            example["double"] = self.people[int(candidates[int(likeness.argmax())])][0]
        return example

    @cached_property
    def outlines(self) -> Tensor:
        """Where each photo's middle is darker than its neighbourhood. That mostly tells the pose."""
        greys = torch.cat([F.adaptive_avg_pool2d(faces.mean(1), 16) for faces in self.people.batches()])
        rows = (greys - padded_avg_pool(greys, 3, 1, 1))[:, 3:-1, 3:-3].flatten(1)
        return F.normalize(rows - rows.mean(0))
