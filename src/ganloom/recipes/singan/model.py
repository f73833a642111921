"""A trained SinGAN: a sampler, with the applications that change a picture."""

import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ganloom.errors import InputError, require_range
from ganloom.media.pictures import (
    PictureLike,
    as_saved,
    opaque,
    read_picture,
    to_pil,
)
from ganloom.media.resize import resize, size_of
from ganloom.metrics.single_picture import perceptual_distance, psnr
from ganloom.nets.backbones import DEFAULT_MAPS, optional_maps
from ganloom.randomness import generator_for
from ganloom.recipes.singan import applications, filling
from ganloom.recipes.singan.detail import Detail
from ganloom.recipes.singan.flow import moved_like
from ganloom.recipes.singan.pyramid import WIDEST_ASPECT
from ganloom.recipes.singan.sampling import Sampler, require_drawable
from ganloom.report.terminal import with_progress

LARGEST_HOLE = 0.9  # of a picture


class SinGAN(Sampler):
    def harmonize(
        self,
        picture: PictureLike,
        mask: PictureLike | None = None,
        *,
        strength: float = 0.4,
        level: int | None = None,
        recolour: float = 0.6,
        seed: int = 0,
        full_size: bool = False,
        photo: PictureLike | None = None,
    ) -> Image.Image:
        """Give an object pasted on the photo the photo's colours and texture.

        `mask` is white on the object; by default it is wherever `picture` differs from the photo.
        `strength` runs from a light touch at 0 to a free redrawing at 1; `level` sets it exactly.
        `recolour` is how far the object's colour moves to the photo's nearest.
        With `full_size` the result has the size of `photo`, by default the run's own.
        """
        require_range("recolour", recolour, 0, 1)
        detail, area = self._detail_if(full_size, photo), self._area(picture, mask)
        tinted = applications.recoloured(self._fit(picture), area, self._photo("harmonizing"), recolour)
        redrawn = self._redrawn(tinted, strength, level, seed)
        if detail:  # the photo has no patches of a foreign object, so that keeps much of its own detail
            own = self._fit(picture, detail.size) + resize(redrawn - self._fit(picture), detail.size)
            redrawn = own.lerp(self._detailed(redrawn, detail, seed), applications.BORROWED_DETAIL)
        return self._blended(redrawn, area, applications.HARMONIZE_RADIUS, detail)

    def edit(
        self,
        picture: PictureLike,
        mask: PictureLike | None = None,
        *,
        strength: float = 0.6,
        level: int | None = None,
        blend: bool = True,
        seed: int = 0,
        full_size: bool = False,
        photo: PictureLike | None = None,
    ) -> Image.Image:
        """Heal a rough edit of the photo, such as a part that was copied elsewhere. See `harmonize`.

        Without `blend` the whole redrawn picture is returned, and no mask is used.
        """
        if mask is not None and not blend:
            raise InputError("A mask has no effect without blending. Leave out one of the two.")
        detail, area = self._detail_if(full_size, photo), self._area(picture, mask) if blend else None
        redrawn = self._detailed(self._redrawn(picture, strength, level, seed), detail, seed)
        return (
            to_pil(redrawn)
            if area is None
            else self._blended(redrawn, area, applications.EDIT_RADIUS, detail)
        )

    def paint(
        self,
        picture: PictureLike,
        *,
        strength: float = 1.0,
        level: int | None = None,
        colours: int = applications.PALETTE,
        grain: float = 0.7,
        seed: int = 0,
        full_size: bool = False,
        photo: PictureLike | None = None,
    ) -> Image.Image:
        """Turn a rough painting into a picture like the photo.

        It is first mapped to that many of the photo's main `colours`; 0 keeps its own.
        `grain` roughens flat areas, which become textured.
        """
        require_range("colours", colours, 0, 256)
        require_range("grain", grain, 0, 10)
        detail, painting = self._detail_if(full_size, photo), self._fit(picture)
        if grain:
            self._photo("grain above 0")
        if colours:
            painting = applications.in_palette_of(painting, self._photo("painting in its colours"), colours)
        return to_pil(self._detailed(self._redrawn(painting, strength, level, seed, grain), detail, seed))

    def inpaint(self, picture: PictureLike, mask: PictureLike, *, seed: int = 0) -> Image.Image:
        """Remove what is under the white of `mask`. Every other pixel of `picture` stays as it is."""
        content = read_picture(picture)
        hole = applications.read_mask(mask, size_of(content))
        if hole.float().mean() > LARGEST_HOLE:
            raise InputError(
                f"The mask covers {hole.float().mean():.0%} of the picture, and the limit is "
                f"{LARGEST_HOLE:.0%}. Paint what is to go white, on black."
            )
        require_drawable(size_of(content))
        random = generator_for(seed, "inpaint")
        return to_pil(filling.inpaint(self.stack, content.to(self.device), hole.to(self.device), random))

    def extend(
        self,
        *,
        left: int = 0,
        right: int = 0,
        top: int = 0,
        bottom: int = 0,
        photo: PictureLike | None = None,
        seed: int = 0,
    ) -> Image.Image:
        """Grow `photo`, by default the run's own, by that many pixels. Its own pixels stay as they are."""
        for name, margin in (("left", left), ("right", right), ("top", top), ("bottom", bottom)):
            require_range(name, margin, 0)
        if not (left or right or top or bottom):
            raise InputError("There is nothing to add. Give --left, --right, --top or --bottom, in pixels.")
        content = self._original(photo)
        require_drawable((top + content.shape[1] + bottom, left + content.shape[2] + right))
        random = generator_for(seed, "extend")
        return to_pil(filling.extend(self.stack, content.to(self.device), (left, right, top, bottom), random))

    def upscale(
        self, picture: PictureLike | None = None, *, factor: float = 4, detail: float = 0.4, seed: int = 0
    ) -> Image.Image:
        """Enlarge `picture`, by default the photo as it was trained on, with texture learned from the photo.

        `detail` runs from plain sharpening at 0 to all that the generator adds at 1.
        """
        require_range("detail", detail, 0, 1)
        if not 1 < factor <= 16:
            raise InputError(f"factor is {factor}, but must be above 1 and at most 16.")
        if self.stack.levels_begun < 2:
            raise InputError("This model has a single level, which adds no detail. Train at a larger --size.")
        small = self._small(picture)
        size = round(factor * small.shape[1]), round(factor * small.shape[2])
        require_drawable(size)
        return to_pil(
            applications.upscale(
                self.stack, small.to(self.device), size, detail, generator_for(seed, "upscale")
            )
        )

    def evaluate_upscale(
        self,
        result: PictureLike,
        original: PictureLike,
        picture: PictureLike | None = None,
        *,
        backbone: str = DEFAULT_MAPS,
        backbone_weights: str | Path | None = None,
    ) -> dict[str, Any]:
        """Compare `result`, and a bicubic enlargement of the same `picture`, with the held-out `original`."""
        ours = opaque(read_picture(result), self.spec.channels)
        truth = opaque(read_picture(original), self.spec.channels)
        height_share, width_share = (
            theirs / side for theirs, side in zip(size_of(truth), size_of(ours), strict=True)
        )
        if min(height_share, width_share) < 0.97 or abs(height_share / width_share - 1) > 0.03:
            raise InputError(
                f"The original is {truth.shape[2]}×{truth.shape[1]}, so it cannot judge a result of "
                f"{ours.shape[2]}×{ours.shape[1]}. Give a larger one of that shape, or lower the factor."
            )
        truth = resize(truth, size_of(ours)).clamp(-1, 1)
        candidates = {"": ours, "bicubic_": as_saved(resize(self._small(picture), size_of(ours)))}
        scores = {f"{name}psnr": psnr(candidate, truth) for name, candidate in candidates.items()}
        if features := optional_maps(backbone, backbone_weights, 3, self.device):
            for name, candidate in candidates.items():
                scores[f"{name}perceptual_distance"] = perceptual_distance(candidate, truth, features)
        return {**scores, "backbone": backbone}

    def animate(self, **options: Any) -> list[Image.Image]:
        """All the frames of `animation`."""
        return list(self.animation(**options))

    def animation(
        self,
        *,
        frames: int = 100,
        amount: float = 1.0,
        smoothness: float = 0.9,
        start_level: int = 0,
        seed: int = 0,
        full_size: bool = False,
        photo: PictureLike | None = None,
    ) -> Iterator[Image.Image]:
        """Frames in which the photo stirs, one at a time. Levels below `start_level` stay still."""
        self._require_reconstruction("an animation")
        require_range("frames", frames, 2)
        require_range("amount", amount, 0, 10)
        require_range("smoothness", smoothness, 0, 0.99)
        last, detail = len(self.stack.sizes) - 1, self._detail_if(full_size, photo)
        start_level = applications.existing_level(self.stack, "start_level", start_level, 0, last)
        walk = applications.animate(
            self.stack, frames, amount, smoothness, start_level, generator_for(seed, "animate")
        )
        if detail or self._draws_softly:
            if start_level:
                warnings.warn(
                    "Here only level 0 moves things, so with start_level little will.", stacklevel=2
                )
            first = next(walk)
            sharp = detail.photo if detail else first
            walk = chain([sharp], (moved_like(sharp, first, frame) for frame in walk))
        return map(to_pil, with_progress(walk, frames, "animating", "frame"))

    @property
    def _draws_softly(self) -> bool:
        """Spliced generators are sharp only on the photo's own cells, which an edit or a motion leaves."""
        return self.spec.levels.design == "spliced"

    def _redrawn(
        self, picture: PictureLike, strength: float, level: int | None, seed: int, grain: float = 0
    ) -> Tensor:
        level = applications.entry_level(self.stack, strength, level)
        fitted = self._fit(picture).to(self.device)
        return applications.inject(self.stack, fitted, level, generator_for(seed, "inject"), grain).cpu()

    def _area(self, picture: PictureLike, mask: PictureLike | None) -> Tensor:
        if mask is None:
            return applications.changed_area(self._fit(picture), self._photo("blending"))
        return applications.read_mask(mask, self.stack.sizes[-1])

    def _blended(self, redrawn: Tensor, area: Tensor, radius: float, detail: Detail | None) -> Image.Image:
        photo = detail.photo.cpu() if detail else self._photo("blending")
        size = size_of(area)  # of a panorama, the spliced design keeps the rows and not the length
        side = min(max(size), WIDEST_ASPECT * min(size)) if self.spec.levels.design == "spliced" else None
        weight = resize(applications.blend_weight(area, radius, side), size_of(photo)).clamp(0, 1)
        return to_pil(torch.lerp(photo, redrawn, weight))

    def _detailed(self, picture: Tensor, detail: Detail | None, seed: int) -> Tensor:
        if detail is None and not self._draws_softly:
            return picture
        detail = detail or Detail(self.stack.photo[0], self.stack.sizes[-1])
        return detail.added_to(picture.to(self.device), detail.size, generator_for(seed, "detail")).cpu()

    def _small(self, picture: PictureLike | None) -> Tensor:
        if picture is None:
            return self._photo("upscaling it")
        return opaque(read_picture(picture), self.spec.channels)
