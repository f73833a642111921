"""Checking samples against the training pictures, and redrawing those that are copies or plain blends."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import torch
from PIL import Image

from ganloom.base.errors import InputError
from ganloom.base.files import existing_data
from ganloom.base.warnings import warn
from ganloom.data.pictures import batch_for
from ganloom.media.pictures import as_saved
from ganloom.metrics.copies import CopyFinder, Nearest
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.spec import Drawn
from ganloom.recipes.stylegan2.tools import Sample
from ganloom.tools.limits import MOST_FILES

MOST_TRIES = 200  # for one sample


class Checked(NamedTuple):
    number: int
    image: Image.Image
    drawn: Drawn
    nearest: Nearest | None = None


class Redrawing:
    """Sample n is the seed's n-th, unless that is a copy. So redrawing one changes no other."""

    def __init__(self, model: StyleGAN2, request: Sample, labels: Sequence[str | None]) -> None:
        self.model, self.labels, self.size = model, labels, request.size
        is_usual = not (request.keep_copies or model.held_data())  # all that such a model draws is a blend
        self.redraws = request.drop_copies or is_usual
        self.finder = _finder(model, request, self.redraws)
        self.first = Drawn(
            model=model.checksum(), **request.model_dump(include={"seed", "truncation", "noise"})
        )
        self.count = self.redrawn = 0

    def samples(self, numbers: Iterable[int]) -> Iterator[Checked]:
        rest, arch = iter(numbers), self.model.spec.arch
        while batch := list(islice(rest, batch_for((self.size or arch.height, self.size or arch.width)))):
            yield from self._batch(batch)

    def notes(self) -> list[str]:
        note = f"Redrew {self.redrawn:,} of {self.count:,} samples for being copies or plain blends."
        return [note] * bool(self.redraws and self.finder) + self.model.notes_on_size(self.size)

    def _batch(self, numbers: list[int]) -> list[Checked]:
        samples, left = dict[int, Checked](), numbers
        for attempt in range(MOST_TRIES):
            samples |= {one.number: one for one in self._draw(left, attempt)}
            left = [n for n, one in samples.items() if self.redraws and one.nearest and one.nearest.is_copy]
            if attempt == 0:
                self.count, self.redrawn = self.count + len(numbers), self.redrawn + len(left)
            if not left:
                return list(samples.values())
        remedy = "Raise --truncation, train" if self.first.truncation < 1 else "Train"
        raise InputError(
            f"{MOST_TRIES} samples in a row were copies or plain blends of training pictures. "
            f"{remedy} on more pictures, or accept them with --keep-copies."
        )

    def _draw(self, numbers: list[int], attempt: int) -> list[Checked]:
        """They are checked at the model's own size."""
        places = (
            {"index": n + attempt * MOST_FILES, "label": self.labels[n % len(self.labels)]} for n in numbers
        )
        samples = [self.first.model_copy(update=place) for place in places]
        pictures = torch.stack(list(self.model.pictures_of(samples)))
        found = self.finder.nearest(as_saved(pictures)) if self.finder else [None] * len(samples)
        return [
            Checked(number, self.model.image_of(drawn, picture, self.size), drawn, nearest)
            for number, drawn, picture, nearest in zip(numbers, samples, pictures, found, strict=True)
        ]


def _finder(model: StyleGAN2, request: Sample, redraws: bool) -> CopyFinder | None:
    """None if nothing needs the training pictures, or if they cannot be had and nobody insists."""
    if not (redraws or request.by_class):
        if request.data:
            raise InputError(
                "This model holds its pictures, so --data has an effect only with --by-class or "
                "--drop-copies. Leave it out."
            )
        return None
    if request.data:
        return model.copy_finder(existing_data(request.data))
    if not (model.training_data or request.drop_copies or request.by_class):
        return None  # a bare model
    try:
        return model.own_copy_finder
    except InputError:
        if request.drop_copies:
            raise
        where = f"cannot be read at {model.training_data}" if model.training_data else "are unknown"
        warn(f"The training pictures {where}, so nothing was checked for copies. Give `sample` --data.")
        return None
