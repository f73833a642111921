"""A trained StyleGAN2: sampling, scores, interpolation, mixing and projection."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from ganloom.config.settings import Section
from ganloom.data.pictures import PictureSet, read_pictures
from ganloom.engine.model import Model
from ganloom.errors import InputError, require_range, suggest
from ganloom.media.pictures import (
    PictureLike,
    as_saved,
    contact_sheet,
    cover,
    lifted_from_white,
    read_picture,
    to_pil,
    with_channels,
)
from ganloom.metrics.picture_sets import BATCH, Judge
from ganloom.nets.backbones import DEFAULT_MAPS, optional_maps
from ganloom.nets.embedders import DINOV2, Embedder
from ganloom.nets.stylegan2.generator import Generator
from ganloom.nets.stylegan2.shape import Shape
from ganloom.randomness import generator_for
from ganloom.recipes.stylegan2.projection import project

MOST_REAL = 50_000  # pictures that scores compare with


class Spec(Section):
    shape: Shape
    class_names: list[str] = []  # noqa: RUF012 (pydantic copies defaults)
    class_counts: list[int] = []  # noqa: RUF012


class StyleGAN2(Model):
    """Everywhere, `truncation` below 1 trades variety for quality, and `label` is a class's name."""

    spec_type = Spec
    spec: Spec

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.generator = Generator(spec.shape)

    def draw(
        self,
        random: torch.Generator,
        *,
        truncation: float = 1.0,
        label: str | None = None,
        noise: str = "random",
    ) -> Tensor:
        """`noise` is "random", "stored" (the same for all samples) or "none"."""
        return lifted_from_white(self.generator(*self.choose(random, truncation, label, noise))[0])

    def choose(
        self, random: torch.Generator, truncation: float, label: str | None, noise: str
    ) -> tuple[Tensor, list[Tensor]]:
        """One sample's styles and noise maps."""
        styles = self.styles(random, 1, truncation, label)
        if noise not in ("random", "stored", "none"):
            raise InputError(f"noise is {noise}, but must be random, stored or none.")
        maps = (
            self._noise(random, 1)
            if noise == "random"
            else [m * (noise == "stored") for m in self.generator.stored_noise]
        )
        return styles, maps

    def preview(self) -> dict[str, Tensor]:
        side = max(self.spec.shape.height, self.spec.shape.width)
        return {"samples": contact_sheet(self.generate(min(8, max(2, 1024 // side)) ** 2))}

    @torch.no_grad()
    def interpolate(
        self,
        *,
        stops: int = 6,
        frames: int = 120,
        truncation: float = 1.0,
        label: str | None = None,
        seed: int = 0,
    ) -> list[Image.Image]:
        """A loop through the first `stops` samples of `seed`, along a Catmull-Rom curve in w."""
        require_range("stops", stops, 2)
        require_range("frames", frames, stops)
        styles, pictures = self._sampled_styles(stops, seed, truncation, label), []
        for frame in range(frames):
            index, remainder = divmod(frame * stops, frames)
            t = remainder / frames
            weights = (-t * (1 - t) ** 2, 2 - 5 * t**2 + 3 * t**3, t + 4 * t**2 - 3 * t**3, -(t**2) * (1 - t))
            blend = torch.stack(
                [weight / 2 * styles[(index + n - 1) % stops] for n, weight in enumerate(weights)]
            ).sum(0)
            pictures.append(to_pil(self._render(blend)))
        return pictures

    @torch.no_grad()
    def mix(
        self,
        *,
        rows: int = 4,
        columns: int = 4,
        split: float = 0.5,
        truncation: float = 1.0,
        label: str | None = None,
        seed: int = 0,
    ) -> Image.Image:
        """A grid. Each cell has the coarse styles (shape) of its row's first picture, and from the share
        `split` of the layers on, the fine styles (colour) of its column's."""
        for name, count in (("rows", rows), ("columns", columns)):
            require_range(name, count, 1, 64)
        require_range("split", split, 0, 1)
        styles, cut = (
            self._sampled_styles(rows + columns, seed, truncation, label),
            round(split * self.generator.slots),
        )
        cells = [self._render(fine) for fine in styles[rows:]]
        for coarse in styles[:rows]:
            cells += [
                self._render(torch.cat([coarse[:cut], fine[cut:]])) for fine in (coarse, *styles[rows:])
            ]
        return to_pil(contact_sheet(torch.stack([torch.ones_like(cells[0]), *cells]), columns + 1))

    def project(
        self,
        picture: PictureLike,
        *,
        steps: int = 500,
        label: str | None = None,
        backbone: str = DEFAULT_MAPS,
        backbone_weights: str | Path | None = None,
        seed: int = 0,
    ) -> tuple[Image.Image, Tensor]:
        """The generator's nearest picture to `picture`, and its style w, which `render` draws again.

        The backbone "none" compares pixels only.
        """
        require_range("steps", steps, 1)
        shape, random = self.spec.shape, generator_for(seed, "project")
        target = cover(with_channels(read_picture(picture), shape.channels), (shape.height, shape.width))
        features = optional_maps(backbone, backbone_weights, 3, self.device)
        with torch.no_grad():
            examples = self.styles(random, 2048, 1.0, label)[:, 0]
        style = project(self.generator, target.to(self.device), examples, features, steps, random).cpu()
        return self.render(style), style

    @torch.no_grad()
    def render(self, style: Tensor | ArrayLike) -> Image.Image:
        """The picture of a style w, with the stored noise."""
        style = torch.as_tensor(style, dtype=torch.float32, device=self.device)
        return to_pil(self._render(style.expand(self.generator.slots, -1)))

    def evaluate(
        self,
        data: str | Path | None = None,
        *,
        count: int = 1000,
        seed: int = 0,
        truncation: float = 1.0,
        backbone: str = DINOV2,
        backbone_weights: str | Path | None = None,
        strict: bool = False,
    ) -> dict[str, Any]:
        """Compare `count` samples with `data`, by default the set that the run trained on."""
        require_range("count", count, 4)
        shape = self.spec.shape
        pictures = read_pictures(
            self.data_to_score(data), (shape.height, shape.width), channels=shape.channels, cache_bytes=0
        )
        pictures.warn_of_skipped(strict)
        judge = self.judge(pictures, backbone, backbone_weights)
        report = judge.report(judge.embed(self.batches(count, seed, truncation)))
        return report | {"seed": seed, "truncation": truncation}

    def inputs_for_export(self, count: int) -> dict[str, Tensor]:
        labels = self.labels_at(torch.rand(count))
        inputs = {"latents": torch.randn(count, self.spec.shape.latent), "truncation": torch.rand(count)}
        return inputs if labels is None else inputs | {"labels": labels}

    def forward_for_export(
        self, latents: Tensor, truncation: Tensor, labels: Tensor | None = None
    ) -> dict[str, Tensor]:
        """With the stored noise. Colours under alpha lie on white."""
        styles = self.styles_for_export(latents, truncation, labels)
        return {"pictures": self.generator(styles, self.generator.stored_noise).clamp(-1, 1)}

    def styles_for_export(self, latents: Tensor, truncation: Tensor, labels: Tensor | None) -> Tensor:
        mean = self.generator.mean_style
        return mean + truncation[:, None, None] * (self.generator.styles(latents, labels) - mean)

    def judge(self, data: PictureSet, backbone: str, weights: str | Path | None) -> Judge:
        return Judge(data, Embedder(backbone, weights, max(data.shape[1:])).to(self.device), MOST_REAL)

    @torch.no_grad()
    def batches(self, count: int, seed: int, truncation: float = 1.0) -> Iterator[Tensor]:
        """Samples in the form of the training set: 8-bit, and on white."""
        random = generator_for(seed, "batches")
        for start in range(0, count, BATCH):
            size = min(BATCH, count - start)
            yield as_saved(
                self.generator(self.styles(random, size, truncation, None), self._noise(random, size))
            )

    def styles(
        self, random: torch.Generator, count: int, truncation: float = 1.0, label: str | None = None
    ) -> Tensor:
        require_range("truncation", truncation, -2, 2)
        latents = torch.randn(count, self.spec.shape.latent, generator=random).to(self.device)
        styles = self.generator.styles(latents, self._labels(random, count, label))
        return torch.lerp(self.generator.mean_style, styles, truncation)

    def _labels(self, random: torch.Generator, count: int, label: str | None) -> Tensor | None:
        names = self.spec.class_names
        if label is not None and label not in names:
            known = (
                f"Choose among: {', '.join(names[:30])}."
                if names
                else "It was trained without --pictures.labels."
            )
            raise InputError(f"The model has no class {label}.{suggest(label, names)} {known}")
        drawn = self.labels_at(torch.rand(count, generator=random).to(self.device)) if names else None
        return drawn if drawn is None or label is None else drawn.fill_(names.index(label))

    def labels_at(self, chances: Tensor) -> Tensor | None:
        """A class for each number in 0..1, as often as in the training set; None if there are no classes."""
        if not self.spec.class_names:
            return None
        ends = chances.new_tensor(self.spec.class_counts).cumsum(0)
        return torch.bucketize(chances * ends[-1], ends[:-1], right=True)

    def _sampled_styles(self, count: int, seed: int, truncation: float, label: str | None) -> Tensor:
        """Those of `sample(count, seed)`."""
        return torch.cat(
            [self.styles(generator_for(seed, "sample", n), 1, truncation, label) for n in range(count)]
        )

    def _noise(self, random: torch.Generator, count: int) -> list[Tensor]:
        return self.generator.draw_noise(
            lambda *size: torch.randn(count, *size, generator=random).to(self.device)
        )

    def _render(self, styles: Tensor) -> Tensor:
        return lifted_from_white(self.generator(styles[None], self.generator.stored_noise)[0]).cpu()
