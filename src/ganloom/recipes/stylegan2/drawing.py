"""Drawing pictures with a StyleGAN2's generator."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError, class_number, require_range
from ganloom.data.pictures import batch_for
from ganloom.data.sprites import finished, without_haze
from ganloom.media.pictures import (
    as_saved,
    contact_sheet,
    lifted_from_white,
    with_record,
)
from ganloom.nets.dense import DenseGenerator
from ganloom.nets.layered import LayeredGenerator
from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.nets.stylegan2.generator import Generator
from ganloom.recipes.stylegan2.spec import Drawn, Spec
from ganloom.storage.model import Model, evaluating, require_holdable
from ganloom.tools.delivering import enlargement_notes, resized
from ganloom.tools.limits import LARGEST_DELIVERED
from ganloom.weights.state_dicts import checksum_of

BLOCK_PIXELS = 16 * 32 * 32


def generator_type(arch: Architecture) -> type[Generator | LayeredGenerator | DenseGenerator]:
    return LayeredGenerator if arch.layered else Generator if arch.settling is None else DenseGenerator


class Drawing(Model):
    spec_type = Spec
    spec: Spec

    def __init__(self, spec: Spec, generator: nn.Module | None = None) -> None:
        super().__init__(spec)
        self.generator: Any = generator or generator_type(spec.arch)(spec.arch)

    def draw(
        self,
        rng: torch.Generator,
        *,
        truncation: float = 1.0,
        label: str | int | None = None,
        noise: str = "random",
    ) -> Tensor:
        """`noise` is "random", "stored" (the same for all samples) or "none"."""
        return lifted_from_white(self.synthesise(*self.choose(rng, truncation, label, noise))[0])

    def synthesise(self, styles: Tensor, noise: list[Tensor]) -> Tensor:
        return finished(self.generator(styles, noise), self.spec.alpha_margin, self.spec.palette)

    def delivered(self, picture: Tensor, size: int | None) -> Tensor:
        """With that longer side, if one is given."""
        return resized(picture, size, bool(self.spec.palette))

    def notes_on_size(self, size: int | None) -> list[str]:
        return enlargement_notes(self.side, size, bool(self.spec.palette))

    def choose(
        self, rng: torch.Generator, truncation: float, label: str | int | None, noise: str
    ) -> tuple[Tensor, list[Tensor]]:
        """One sample's styles and noise maps."""
        return self.styles(rng, 1, truncation, label), self._maps(rng, noise)

    def _maps(self, rng: torch.Generator, noise: str) -> list[Tensor]:
        if noise not in ("random", "stored", "none"):
            raise InputError(f"noise is {noise}, but must be random, stored or none.")
        if noise == "random":
            return self._noise(rng, 1)
        return [maps * (noise == "stored") for maps in self.generator.stored_noise]

    @property
    def side(self) -> int:
        return max(self.spec.arch.height, self.spec.arch.width)

    def sample(self, count: int = 1, seed: int = 0, *, size: int | None = None, **options: Any) -> list[Any]:
        """Samples as PIL images, each of which knows how it was drawn. `size` is their longer side."""
        require_holdable(count)
        require_range("size", 1 if size is None else size, 1, LARGEST_DELIVERED)
        drawn = Drawn(model=self.checksum(), seed=seed, **options)
        samples = [drawn.model_copy(update={"index": index}) for index in range(count)]
        return [
            self.image_of(one, picture, size)
            for one, picture in zip(samples, self.pictures_of(samples), strict=True)
        ]

    @torch.no_grad()
    def pictures_of(self, samples: Sequence[Drawn]) -> Iterator[Tensor]:
        """On white. They differ only in their index and label.

        Small ones are drawn several at a time, and always as many, since rounding depends on that number.
        """
        block = max(1, BLOCK_PIXELS // max(32, self.side) ** 2)
        for start in range(0, len(samples), block):
            some = samples[start : start + block]
            latents, labels, noise = zip(
                *map(self._draws_of, [*some, *[some[0]] * (block - len(some))]), strict=True
            )
            with evaluating(self):
                styles = self._styled(
                    torch.cat(latents), None if labels[0] is None else torch.cat(labels), some[0].truncation
                )
                pictures = self.synthesise(styles, [torch.cat(maps) for maps in zip(*noise, strict=True)])
            yield from pictures[: len(some)].cpu()

    def _draws_of(self, drawn: Drawn) -> tuple[Tensor, Tensor | None, list[Tensor]]:
        rng = generator_for(drawn.seed, "sample", drawn.index)
        return *self._latents(rng, 1, drawn.label), self._maps(rng, drawn.noise)

    def image_of(self, drawn: Drawn, picture: Tensor, size: int | None = None) -> Image.Image:
        """With its record. `size` is the longer side to deliver."""
        delivered = self.delivered(lifted_from_white(picture), size)
        return with_record(self.as_image(delivered), drawn.model_dump(exclude_none=True))

    @torch.no_grad()
    def redraw(self, drawn: Drawn) -> Image.Image:
        with evaluating(self):
            return self.image_of(drawn, self.synthesise(*self.inputs_of(drawn))[0])

    @torch.no_grad()
    def inputs_of(self, drawn: Drawn) -> tuple[Tensor, list[Tensor]]:
        """Its styles and noise maps."""
        rng = generator_for(drawn.seed, "sample", drawn.index)
        styles, maps = self.choose(rng, drawn.truncation, drawn.label, drawn.noise)
        return styles.new_tensor(drawn.style).expand_as(styles) if drawn.style else styles, maps

    def checksum(self) -> str:
        return f"{checksum_of(self):08x}"

    def held_data(self) -> str | None:
        held = "This model holds its pictures, as a code for each, so whoever has it can redraw them."
        return held if self.spec.arch.codes else None

    def preview(self) -> dict[str, Tensor]:
        return {"samples": contact_sheet(self.generate(min(8, max(2, 1024 // self.side)) ** 2))}

    def inputs_for_export(self, count: int) -> dict[str, Tensor]:
        labels = self.labels_at(torch.rand(count))
        inputs = {"latents": torch.randn(count, self.spec.arch.latent), "truncation": torch.rand(count)}
        return inputs if labels is None else inputs | {"labels": labels}

    def forward_for_export(
        self, latents: Tensor, truncation: Tensor, labels: Tensor | None = None
    ) -> dict[str, Tensor]:
        """With the stored noise, and without a palette. Colours under alpha lie on white."""
        styles = self.styles_for_export(latents, truncation, labels)
        pictures = self.generator(styles, self.generator.stored_noise)
        return {"pictures": without_haze(pictures, self.spec.alpha_margin).clamp(-1, 1)}

    def styles_for_export(self, latents: Tensor, truncation: Tensor, labels: Tensor | None) -> Tensor:
        mean = self.generator.mean_style
        return mean + truncation[:, None, None] * (self.generator.styles(latents, labels) - mean)

    @torch.no_grad()
    def batches(
        self, count: int, seed: int, truncation: float = 1.0, label: str | None = None
    ) -> Iterator[Tensor]:
        """Samples in the form of the training set: 8-bit, and on white."""
        rng = generator_for(seed, "batches", *filter(None, [label]))
        batch = batch_for((self.spec.arch.height, self.spec.arch.width))
        for start in range(0, count, batch):
            size = min(batch, count - start)
            yield as_saved(self.synthesise(self.styles(rng, size, truncation, label), self._noise(rng, size)))

    def styles(
        self, rng: torch.Generator, count: int, truncation: float = 1.0, label: str | int | None = None
    ) -> Tensor:
        return self._styled(*self._latents(rng, count, label), truncation)

    def _latents(
        self, rng: torch.Generator, count: int, label: str | int | None
    ) -> tuple[Tensor, Tensor | None]:
        latents = torch.randn(count, self.spec.arch.latent, generator=rng).to(self.device)
        return latents, self._labels(rng, count, label)

    def _styled(self, latents: Tensor, labels: Tensor | None, truncation: float) -> Tensor:
        require_range("truncation", truncation, -2, 2)
        return torch.lerp(self.generator.mean_style, self.generator.styles(latents, labels), truncation)

    def _labels(self, rng: torch.Generator, count: int, label: str | int | None) -> Tensor | None:
        names = self.spec.class_names
        drawn = self.labels_at(torch.rand(count, generator=rng).to(self.device)) if names else None
        return (
            drawn if label is None else torch.full((count,), class_number(label, names), device=self.device)
        )

    def labels_at(self, chances: Tensor) -> Tensor | None:
        """A class for each number in 0..1, as often as in the training set; None if there are no classes."""
        if not self.spec.class_names:
            return None
        ends = chances.new_tensor(self.spec.class_counts).cumsum(0)
        return torch.bucketize(chances * ends[-1], ends[:-1], right=True)

    def _noise(self, rng: torch.Generator, count: int) -> list[Tensor]:
        device = self.device
        return self.generator.draw_noise(lambda *size: torch.randn(count, *size, generator=rng).to(device))

    @torch.no_grad()
    def picture_of(self, styles: Tensor) -> Tensor:
        """For (num_styles, latent), with the stored noise."""
        return lifted_from_white(self.synthesise(styles[None], self.generator.stored_noise)[0]).cpu()
