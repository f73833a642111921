"""The tools that move through a StyleGAN2's styles: interpolate, mix, vary and project."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain

import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError, class_number
from ganloom.base.progress import current_sink
from ganloom.base.version import FORMAT_VERSION
from ganloom.config.settings import Share
from ganloom.losses.lpips import LPIPS
from ganloom.media.pictures import (
    PictureLike,
    contact_sheet,
    cover,
    opaque,
    read_picture,
    record_of,
    to_pil,
    with_channels,
)
from ganloom.media.resize import size_of
from ganloom.nets.backbones import optional_maps
from ganloom.recipes.stylegan2 import latent_space, projection
from ganloom.recipes.stylegan2.arguments import (
    FileCount,
    Frames,
    GridSide,
    Steps,
    require_frame_for_each_stop,
)
from ganloom.recipes.stylegan2.drawing import Drawing
from ganloom.recipes.stylegan2.spec import Drawn
from ganloom.tools.fields import FileName, FrameRate, Label, Truncation
from ganloom.tools.keywords import validated
from ganloom.tools.sheets import within_sheet_limit
from ganloom.weights.hub import DEFAULT_MAPS

CANDIDATES = 2048  # random styles: their mean starts a projection, and variations move towards them
EDITED = 0.08  # a mean difference in −1..1, above what saving and resizing do


class LatentTools(Drawing):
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
        steps: Steps = None,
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
        steps: int | None,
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
        steps: Steps = None,
        label: Label = None,
        backbone: str = DEFAULT_MAPS,
        backbone_weights: FileName = None,
        lpips: FileName = None,
        seed: int = 0,
    ) -> tuple[Image.Image, Tensor]:
        """The generator's nearest picture to `picture`, and its style w, which `render` draws again.

        It compares pixels and the features of the timm model `backbone`, or with "none" pixels only.
        With `lpips`, the file of its heads or "package", it minimises LPIPS, and the weights are VGG-16's.
        """
        drawn = self._projected(picture, steps, label, backbone, backbone_weights, seed, lpips)
        return self.redraw(drawn), torch.tensor(drawn.style, dtype=torch.float32)

    def _projected(
        self,
        picture: PictureLike,
        steps: int | None,
        label: str | None,
        backbone: str,
        weights: FileName,
        seed: int,
        lpips: FileName = None,
    ) -> Drawn:
        arch, rng, target = self.spec.arch, generator_for(seed, "project"), self.as_target(picture)
        if lpips:
            distance = projection.by_lpips(target, LPIPS(lpips, weights).to(self.device))
        else:
            distance = projection.pixels_and_features(
                target, optional_maps(backbone, weights, 3, self.device)
            )
        with torch.no_grad():
            examples = self.styles(rng, CANDIDATES, 1.0, label)[:, 0]
            start = self._encoded(target, label) if arch.encoded else examples.mean(0)
        steps = steps or (projection.STEPS_AFTER_ENCODER if arch.encoded else projection.STEPS)
        style = projection.project(self.generator, distance, start, examples.std(0), steps, rng)
        return Drawn(model=self.checksum(), label=label, noise="stored", style=style.tolist())

    def as_target(self, picture: PictureLike) -> Tensor:
        """In the form of the generator's pictures."""
        arch, given = self.spec.arch, read_picture(picture, self.value_scale)
        return cover(with_channels(given, arch.channels), (arch.height, arch.width)).to(self.device)

    def _encoded(self, picture: Tensor, label: str | None) -> Tensor:
        """The encoder's w. Without a label, that of the class which draws the picture best."""
        generator, arch = self.generator, self.spec.arch
        classes = [class_number(label, self.spec.class_names)] if label else range(max(1, arch.classes))
        styles = [generator.encode(picture[None], torch.tensor([n], device=self.device)) for n in classes]
        return min(styles, key=lambda w: (generator(w, generator.stored_noise) - picture).abs().mean())[0, 0]

    def render(self, style: Tensor | ArrayLike) -> Image.Image:
        """The picture of a style w, with the stored noise."""
        style = torch.as_tensor(style, dtype=torch.float32, device=self.device)
        return self.as_image(self.picture_of(style.expand(self.generator.num_styles, -1)))
