"""A trained StyleGAN2."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError, class_number, require_range
from ganloom.base.progress import current_sink
from ganloom.base.version import FORMAT_VERSION
from ganloom.config.settings import Section, Settings, Share
from ganloom.data.in_memory import DataLike, as_path
from ganloom.data.labels import Labelling
from ganloom.data.pictures import PictureSet, read_pictures
from ganloom.data.sprites import pair_of, without_haze
from ganloom.media.pictures import (
    PictureLike,
    as_saved,
    contact_sheet,
    cover,
    lifted_from_white,
    opaque,
    read_picture,
    record_of,
    to_pil,
    with_channels,
    with_record,
)
from ganloom.media.resize import size_of
from ganloom.media.scales import Scale
from ganloom.metrics.picture_sets import BATCH
from ganloom.nets.backbones import optional_maps
from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.nets.stylegan2.generator import Generator
from ganloom.nets.stylegan2.plain import PlainGenerator
from ganloom.recipes.stylegan2 import evaluation, latent_space, projection
from ganloom.recipes.stylegan2.arguments import (
    FileCount,
    Frames,
    GridSide,
    Steps,
    require_frame_for_each_stop,
)
from ganloom.recipes.stylegan2.settings import LabelOrigin
from ganloom.storage.model import Model, evaluating, require_holdable
from ganloom.tools.fields import FileName, FrameRate, Label, Truncation
from ganloom.tools.keywords import validated
from ganloom.tools.picture_requests import ScorePictures
from ganloom.tools.picture_scores import require_scorable
from ganloom.tools.sheets import within_sheet_limit
from ganloom.weights.hub import DEFAULT_MAPS, DINOV2
from ganloom.weights.state_dicts import checksum_of

CANDIDATES = 2048  # random styles: their mean starts a projection, and variations move towards them
EDITED = 0.08  # a mean difference in −1..1, above what saving and resizing do


class Spec(Section):
    arch: Architecture
    class_names: list[str] = []  # noqa: RUF012 (pydantic copies defaults)
    class_counts: list[int] = []  # noqa: RUF012
    alpha_margin: float = 0
    # How its data was read, and the fingerprint of the part that it trained on.
    value_scale: Scale | None = None
    tile: str | None = None
    margin: str | None = None
    gap: str | None = None
    hold_out: float = 0
    labels_from: LabelOrigin = "auto"
    label_column: str | None = None
    merge_labels: bool = True
    literal_layout: bool = False
    fingerprint: str = ""


class Drawn(Section):
    """All that decides a picture. Its file keeps this, so that `vary` needs no projection."""

    format_version: int = FORMAT_VERSION
    model: str
    """The checksum of the weights."""
    seed: int = 0
    index: int = 0
    truncation: float = 1.0
    label: Label = None
    noise: str = "random"
    style: list[float] | None = None
    """The w of a variation or a projection, instead of the one that the seed gives."""


class StyleGAN2(Model):
    """Everywhere, `truncation` below 1 trades variety for quality, and `label` is a class's name."""

    spec_type = Spec
    spec: Spec

    def __init__(self, spec: Spec, generator: Generator | PlainGenerator | None = None) -> None:
        super().__init__(spec)
        self.generator: Any = generator or Generator(spec.arch)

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
        return without_haze(self.generator(styles, noise), self.spec.alpha_margin)

    def choose(
        self, rng: torch.Generator, truncation: float, label: str | int | None, noise: str
    ) -> tuple[Tensor, list[Tensor]]:
        """One sample's styles and noise maps."""
        styles = self.styles(rng, 1, truncation, label)
        if noise not in ("random", "stored", "none"):
            raise InputError(f"noise is {noise}, but must be random, stored or none.")
        maps = (
            self._noise(rng, 1)
            if noise == "random"
            else [m * (noise == "stored") for m in self.generator.stored_noise]
        )
        return styles, maps

    def sample(self, count: int = 1, seed: int = 0, **options: Any) -> list[Any]:
        """Samples as PIL images, each of which knows how it was drawn."""
        require_holdable(count)
        drawn = Drawn(model=self.checksum(), seed=seed, **options)
        return [self.redraw(drawn.model_copy(update={"index": index})) for index in range(count)]

    @torch.no_grad()
    def redraw(self, drawn: Drawn) -> Image.Image:
        rng = generator_for(drawn.seed, "sample", drawn.index)
        styles, maps = self.choose(rng, drawn.truncation, drawn.label, drawn.noise)
        if drawn.style:
            styles = styles.new_tensor(drawn.style).expand_as(styles)
        with evaluating(self):
            picture = lifted_from_white(self.synthesise(styles, maps)[0])
        return with_record(self.as_image(picture), drawn.model_dump(exclude_none=True))

    def checksum(self) -> str:
        return f"{checksum_of(self):08x}"

    def held_data(self) -> str | None:
        held = "This model holds a code for each picture that it fits, so whoever has it can redraw them."
        return held if self.spec.arch.codes else None

    def preview(self) -> dict[str, Tensor]:
        side = max(self.spec.arch.height, self.spec.arch.width)
        return {"samples": contact_sheet(self.generate(min(8, max(2, 1024 // side)) ** 2))}

    @validated
    def interpolate(
        self,
        *,
        stops: Frames = 6,
        frames: Frames = 120,
        fps: FrameRate | None = None,
        truncation: Truncation = 1.0,
        label: Label = None,
        seed: int = 0,
    ) -> list[Image.Image]:
        """A loop through the seed's first `stops` samples. `fps` sets the duration that Pillow saves."""
        loop = self.interpolation(stops, frames, truncation, label, seed)
        pictures = list(current_sink().track(loop, frames, "interpolating", "frame"))
        if fps:
            for picture in pictures:
                picture.info["duration"] = 1000 / fps
        return pictures

    def interpolation(
        self, stops: int, frames: int, truncation: float, label: str | None, seed: int
    ) -> Iterator[Image.Image]:
        """The frames of `interpolate`, each drawn when it is asked for."""
        require_frame_for_each_stop(frames, stops)
        stop = lru_cache(8)(partial(self._sample_styles, seed, truncation, label))
        stop(0)  # refuses a wrong label now
        return (
            to_pil(self.picture_of(styles)) for styles in latent_space.catmull_rom_loop(stop, stops, frames)
        )

    @validated
    def mix(
        self,
        *,
        rows: GridSide = 4,
        columns: GridSide = 4,
        split: Share = 0.5,
        truncation: Truncation = 1.0,
        label: Label = None,
        seed: int = 0,
    ) -> Image.Image:
        """A grid with each row's shape in each column's colours. `split` is the rows' share of the layers."""
        if self.generator.num_styles == 1:
            raise InputError(
                "This model's generator takes one latent for all its layers, so it has no styles to mix."
            )
        styles = [self._sample_styles(seed, truncation, label, index) for index in range(rows + columns)]
        grid = latent_space.mixing_grid(
            styles[:rows], styles[rows:], round(split * self.generator.num_styles)
        )
        cells = chain([torch.ones_like(self.picture_of(styles[0]))], map(self.picture_of, grid))
        count = (rows + 1) * (columns + 1)
        cells_in_progress = current_sink().track(cells, count, "mixing", "picture")
        allowed = within_sheet_limit(cells_in_progress, count, "--rows or --columns")
        return to_pil(contact_sheet(allowed, columns + 1, count=count))

    @torch.no_grad()
    def _sample_styles(self, seed: int, truncation: float, label: str | None, index: int) -> Tensor:
        return self.styles(generator_for(seed, "sample", index), 1, truncation, label)[0]

    @validated
    def vary(
        self,
        picture: PictureLike,
        *,
        count: FileCount = 16,
        amount: Share = 0.4,
        seed: int = 0,
        label: Label = None,
        steps: Steps = 500,
        backbone: str = DEFAULT_MAPS,
        backbone_weights: FileName = None,
    ) -> list[Image.Image]:
        """Variations of a sample: an `amount` of 0 repeats it, and 1 gives unrelated ones.

        Any other picture is projected first, with the options that `project` has.
        """
        variation, _ = self.variations(picture, amount, seed, label, steps, backbone, backbone_weights)
        return [variation(n) for n in current_sink().track(range(count), count, "varying", "picture")]

    def variations(
        self,
        picture: PictureLike,
        amount: float,
        seed: int,
        label: str | None,
        steps: int,
        backbone: str,
        backbone_weights: FileName,
    ) -> tuple[Callable[[int], Image.Image], bool]:
        """A function from a number to that result of `vary`, and whether the picture was projected."""
        if label is not None:
            class_number(label, self.spec.class_names)
        recorded = self._recorded(picture)
        drawn = recorded or self._projected(picture, steps, label, backbone, backbone_weights, seed)
        own = self._sample_styles(drawn.seed, drawn.truncation, drawn.label, drawn.index)[0]
        rng, label = generator_for(seed, "vary"), label or drawn.label
        with torch.no_grad():
            others = self.styles(rng, CANDIDATES, drawn.truncation, label)[:, 0]
        style = latent_space.variations(
            own.new_tensor(drawn.style) if drawn.style else own, others, amount, rng
        )

        def variation(number: int) -> Image.Image:
            return self.redraw(drawn.model_copy(update={"style": style(number).tolist(), "label": label}))

        return variation, recorded is None

    def _recorded(self, picture: PictureLike) -> Drawn | None:
        """None unless the picture's record still gives it: an image editor may have kept the record."""
        pixels = opaque(read_picture(picture, self.value_scale), 3)
        with suppress(ValueError, RuntimeError):
            drawn = Drawn.model_validate({**record_of(picture), "format_version": FORMAT_VERSION})
            if drawn.model == self.checksum():
                ours = opaque(read_picture(self.redraw(drawn)), 3)
                return drawn if (ours - cover(pixels, size_of(ours))).abs().mean() < EDITED else None
        return None

    @validated
    def project(
        self,
        picture: PictureLike,
        *,
        steps: Steps = 500,
        label: Label = None,
        backbone: str = DEFAULT_MAPS,
        backbone_weights: FileName = None,
        seed: int = 0,
    ) -> tuple[Image.Image, Tensor]:
        """The generator's nearest picture to `picture`, and its style w, which `render` draws again.

        It compares pixels and the features of the timm model `backbone`, or with "none" pixels only.
        """
        drawn = self._projected(picture, steps, label, backbone, backbone_weights, seed)
        return self.redraw(drawn), torch.tensor(drawn.style, dtype=torch.float32)

    def _projected(
        self, picture: PictureLike, steps: int, label: str | None, backbone: str, weights: FileName, seed: int
    ) -> Drawn:
        arch, rng = self.spec.arch, generator_for(seed, "project")
        target = cover(
            with_channels(read_picture(picture, self.value_scale), arch.channels), (arch.height, arch.width)
        )
        features = optional_maps(backbone, weights, 3, self.device)
        with torch.no_grad():
            examples = self.styles(rng, CANDIDATES, 1.0, label)[:, 0]
        style = projection.project(self.generator, target.to(self.device), examples, features, steps, rng)
        return Drawn(model=self.checksum(), label=label, noise="stored", style=style.tolist())

    def render(self, style: Tensor | ArrayLike) -> Image.Image:
        """The picture of a style w, with the stored noise."""
        style = torch.as_tensor(style, dtype=torch.float32, device=self.device)
        return self.as_image(self.picture_of(style.expand(self.generator.num_styles, -1)))

    @validated
    def evaluate(
        self,
        data: DataLike | None = None,
        *,
        count: int = 1000,
        seed: int = 0,
        truncation: Truncation = 1.0,
        backbone: str = DINOV2,
        backbone_weights: FileName = None,
        utility: bool = False,
        strict: bool = False,
        sheet: FileName = None,
    ) -> dict[str, Any]:
        """Scores of `count` samples against `data`, by default the run's own, in the backbone's features.

        `utility` also tests what the samples teach a classifier. `strict` refuses a file that cannot be
        used. `sheet` names a file for the samples that come nearest to real pictures.
        """
        arch, names = self.spec.arch, self.spec.class_names
        if utility and not names:
            raise InputError("--utility needs a model with classes. Train it with --pictures.labels.")
        request = ScorePictures.of(
            {"count": count, "backbone": backbone, "backbone_weights": backbone_weights, "sheet": sheet}
        )
        require_scorable(request)
        if data is None or isinstance(data, str | os.PathLike):
            data = self.data_to_score(None if data is None else os.fspath(data))
        reading = Settings(size=None if self.spec.tile else max(arch.height, arch.width), strict=strict)
        draw = partial(self.batches, seed=seed, truncation=truncation)
        with as_path(data, "pictures", reading) as path:
            whole, training, held_out = self.read_data(path, strict)
            whole.require_variety(path)
            taught = (
                evaluation.utility(draw, names, training, held_out, count, self.device) if utility else {}
            )
            scores = evaluation.scores(draw, names, whole, training, request, self.device)
        return scores | taught | {"seed": seed, "truncation": truncation}

    def inputs_for_export(self, count: int) -> dict[str, Tensor]:
        labels = self.labels_at(torch.rand(count))
        inputs = {"latents": torch.randn(count, self.spec.arch.latent), "truncation": torch.rand(count)}
        return inputs if labels is None else inputs | {"labels": labels}

    def forward_for_export(
        self, latents: Tensor, truncation: Tensor, labels: Tensor | None = None
    ) -> dict[str, Tensor]:
        """With the stored noise. Colours under alpha lie on white."""
        styles = self.styles_for_export(latents, truncation, labels)
        return {"pictures": self.synthesise(styles, self.generator.stored_noise).clamp(-1, 1)}

    def styles_for_export(self, latents: Tensor, truncation: Tensor, labels: Tensor | None) -> Tensor:
        mean = self.generator.mean_style
        return mean + truncation[:, None, None] * (self.generator.styles(latents, labels) - mean)

    def read_data(self, path: Path, strict: bool = False) -> tuple[PictureSet, PictureSet, PictureSet]:
        """As training read it: all of it, the part to train on, and the part that the model has not seen."""
        arch, spec = self.spec.arch, self.spec
        read = partial(
            read_pictures,
            path,
            (arch.height, arch.width),
            channels=arch.channels,
            tile=pair_of(spec.tile),
            margin=pair_of(spec.margin),
            gap=pair_of(spec.gap),
            value_scale=spec.value_scale,
        )
        whole = read(
            labelled=None if arch.classes else False,
            labelling=Labelling(
                labels_from=spec.labels_from,
                label_column=spec.label_column,
                merge_labels=spec.merge_labels,
                literal_layout=spec.literal_layout,
            ),
            keep_depth=True,
        )
        whole.warn_of_skipped(strict)
        training, held_out = whole.split(spec.hold_out)
        return (
            (whole, training, held_out)
            if training.fingerprint == spec.fingerprint
            else (whole, whole, whole.part([], "none"))
        )

    @torch.no_grad()
    def batches(
        self, count: int, seed: int, truncation: float = 1.0, label: str | None = None
    ) -> Iterator[Tensor]:
        """Samples in the form of the training set: 8-bit, and on white."""
        rng = generator_for(seed, "batches", *filter(None, [label]))
        for start in range(0, count, BATCH):
            size = min(BATCH, count - start)
            yield as_saved(self.synthesise(self.styles(rng, size, truncation, label), self._noise(rng, size)))

    def styles(
        self, rng: torch.Generator, count: int, truncation: float = 1.0, label: str | int | None = None
    ) -> Tensor:
        require_range("truncation", truncation, -2, 2)
        latents = torch.randn(count, self.spec.arch.latent, generator=rng).to(self.device)
        styles = self.generator.styles(latents, self._labels(rng, count, label))
        return torch.lerp(self.generator.mean_style, styles, truncation)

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
        return self.generator.draw_noise(
            lambda *size: torch.randn(count, *size, generator=rng).to(self.device)
        )

    @torch.no_grad()
    def picture_of(self, styles: Tensor) -> Tensor:
        """For (num_styles, latent), with the stored noise."""
        return lifted_from_white(self.synthesise(styles[None], self.generator.stored_noise)[0]).cpu()
