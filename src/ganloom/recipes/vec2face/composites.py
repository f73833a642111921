"""Composite people: parts of two real ones, slightly reshaped, each seen in two photos.

From a few dozen people, a generator learns those faces and little between them. Composites have eyes, mouths
and outlines in ever new combinations, so an encoder must describe each part, and a generator must draw it.
"""

import random
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import default_collate

from ganloom.augment.draws import Draws
from ganloom.backend.randomness import derive_seed
from ganloom.faces.data.people import BATCH, People
from ganloom.media.flow import warp

CANDIDATES = 16  # of a stranger's photos, among which the nearest pose is sought
GRID = (5, 4)  # random values from which a mask or a warp is interpolated
RESHAPING = 0.01  # the deviation of a warp's points, in sides


class Doubles:
    """Item i is photo i and another of its person, each with a photo of one stranger who is posed alike.

    `traits` (photos, views, length) are the yaw and expression of each photo and perhaps its mirror image.
    """

    def __init__(self, people: People, traits: Tensor, seed: int) -> None:
        self.people, self.traits, self.seed = people, traits, seed
        self.photos = [
            own.tolist() for own in torch.arange(len(people)).split(people.labels.bincount().tolist())
        ]

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.in_epoch(index, 0)

    def in_epoch(self, index: int, epoch: int) -> tuple[Tensor, Tensor]:
        """Bytes (2 photos, person and stranger, 3, side, side), and each photo's number and view."""
        rng, views = random.Random(derive_seed(self.seed, "composites", epoch, index)), self.traits.shape[1]
        other, theirs = rng.choice(self.photos[int(self.people.labels[index])]), rng.choice(self.photos)
        chosen = [(photo, rng.randrange(views)) for photo in (index, other)]
        theirs = rng.sample(theirs, min(CANDIDATES, len(theirs)))

        def with_double(photo: tuple[int, int]) -> Tensor:
            place, view = divmod(int((self.traits[theirs] - self.traits[photo]).norm(dim=2).argmin()), views)
            return torch.stack([self._picture(*photo), self._picture(theirs[place], view)])

        return torch.stack(list(map(with_double, chosen))), torch.tensor(chosen)

    def _picture(self, photo: int, view: int) -> Tensor:
        return self.people[photo][0].flip(2) if view else self.people[photo][0]

    def batches(self, count: int) -> Iterator[list[Tensor]]:
        """`count` items, from all over the set."""
        for numbers in torch.arange(count).split(BATCH):
            yield default_collate([self.in_epoch(n * len(self) // count, -1 - n) for n in numbers.tolist()])


def composites(doubles: Tensor, draws: Draws, share: float) -> Tensor:
    """Pictures (count, photos, 3, side, side) in −1..1, of which a `share` mix their two people.

    Masks and warps are symmetric, so that they mean the same for a head that is turned either way.
    """
    side, is_mixed = doubles.shape[-1], draws.rand(1, 1, 1) < share
    mask, x, y = draws.randn(3, *GRID).split(1, 1)
    fields = torch.cat([mask + mask.flip(3), x - x.flip(3), y + y.flip(3)], 1)
    with torch.autocast(fields.device.type, enabled=False):
        mask, flow = F.interpolate(fields, (side, side), mode="bilinear").split([1, 2], 1)
        person, stranger = (doubles / 127.5 - 1).unbind(2)
        mixed = person.lerp(stranger, (is_mixed * (2 * mask).sigmoid())[:, None])
        return warp(mixed.flatten(1, 2), is_mixed * RESHAPING * flow).unflatten(1, (-1, 3))
