"""The tools with which a trained SinGAN changes its photo."""

import torch
from PIL import Image
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.config.settings import Share
from ganloom.media.deep_images import Original
from ganloom.media.masks import read_mask
from ganloom.media.pictures import (
    PictureLike,
)
from ganloom.media.resize import resize, size_of
from ganloom.recipes.singan import arguments, editing, filling
from ganloom.recipes.singan.arguments import Amount, InjectionLevel, Margin
from ganloom.recipes.singan.drawing import Drawing, OptionalPicture
from ganloom.recipes.singan.full_size import original_of, read_original, require_drawable
from ganloom.recipes.singan.search.detail import max_pooled_mask
from ganloom.tools.keywords import validated

LARGEST_HOLE = 0.9  # of a picture


class Retouching(Drawing):
    @validated
    def harmonize(
        self,
        picture: PictureLike,
        mask: PictureLike | None = None,
        *,
        strength: Share = arguments.HARMONIZE_STRENGTH,
        level: InjectionLevel = None,
        recolour: Share = 0.6,
        seed: int = 0,
        full_size: bool = False,
        photo: OptionalPicture = None,
    ) -> Image.Image:
        """Make a pasted object fit the photo. `mask`, `strength` and `level` are as in `edit`.

        `recolour` is how far the object's colour moves to the photo's nearest.
        """
        stack, detail, picture = self.stack, self._detail_if(full_size, photo), self._read(picture)
        small = self._fit(picture)
        area = editing.edited_area(stack, small, size_of(picture), mask)
        tinted = editing.recoloured(small, area, stack.small_photo("harmonizing"), recolour)
        level = editing.injection_level(stack, strength, level, arguments.HARMONIZE_STRENGTH)
        redrawn = self._injected(tinted, level, seed)
        if detail:  # the photo has no patches of a foreign object, so that keeps much of its own detail
            own = self._fit(picture, detail.size) + resize(redrawn - small, detail.size)
            redrawn = own.lerp(editing.with_detail(stack, redrawn, detail, seed), editing.BORROWED_DETAIL)
        return self.as_image(
            editing.blended(stack, redrawn, area, editing.HARMONIZE_RADIUS, detail),
            self.tags_for(full_size=full_size, photo=photo),
        )

    @validated
    def edit(
        self,
        picture: PictureLike,
        mask: PictureLike | None = None,
        *,
        strength: Share = arguments.EDIT_STRENGTH,
        level: InjectionLevel = None,
        blend: bool = True,
        seed: int = 0,
        full_size: bool = False,
        photo: OptionalPicture = None,
    ) -> Image.Image:
        """Heal a rough edit of the photo. `mask` is white on the change, which is otherwise looked for.

        At a `strength` of 0 it is a light touch, and at 1 it redraws freely. Instead, `level` may name the
        level to enter at. Without `blend`, the whole redrawn picture is kept.
        """
        arguments.require_blending(mask, blend)
        stack, detail, picture = self.stack, self._detail_if(full_size, photo), self._read(picture)
        small = self._fit(picture)
        area = editing.edited_area(stack, small, size_of(picture), mask) if blend else None
        level = editing.injection_level(stack, strength, level, arguments.EDIT_STRENGTH)
        redrawn = editing.with_detail(stack, self._injected(small, level, seed), detail, seed)
        if area is not None:
            redrawn = editing.blended(stack, redrawn, area, editing.EDIT_RADIUS, detail)
        return self.as_image(redrawn, self.tags_for(full_size=full_size, photo=photo))

    @validated
    def paint(
        self,
        picture: PictureLike,
        *,
        strength: Share = arguments.PAINT_STRENGTH,
        level: InjectionLevel = None,
        colours: arguments.Colours = 12,
        grain: Amount = 0.7,
        seed: int = 0,
        full_size: bool = False,
        photo: OptionalPicture = None,
    ) -> Image.Image:
        """Turn a rough painting into a picture like the photo. `strength` and `level` are as in `edit`.

        It is first mapped to so many of the photo's `colours`, unless that is 0, and roughened by `grain`.
        """
        stack, detail, painting = self.stack, self._detail_if(full_size, photo), self._fit(picture)
        if grain:
            stack.small_photo("grain above 0")
        if colours:
            painting = editing.in_palette_of(painting, stack.small_photo("painting in its colours"), colours)
        level = editing.injection_level(stack, strength, level, arguments.PAINT_STRENGTH)
        return self.as_image(
            editing.with_detail(stack, self._injected(painting, level, seed, grain), detail, seed),
            self.tags_for(full_size=full_size, photo=photo),
        )

    @validated
    def inpaint(self, picture: PictureLike, mask: PictureLike, *, seed: int = 0) -> Image.Image:
        """Remove what is under the white of `mask`, at the picture's own size."""
        original = Original(picture, self.value_scale)
        content = original.content
        hole = max_pooled_mask(read_mask(mask, size_of(content), content), size_of(content))
        if hole.float().mean() > LARGEST_HOLE:
            raise InputError(
                f"The mask covers {hole.float().mean():.0%} of the picture, and the limit is "
                f"{LARGEST_HOLE:.0%}. Paint what is to go white, on black."
            )
        require_drawable(size_of(content))
        rng = generator_for(seed, "inpaint")
        filled = filling.inpaint(self.stack, content.to(self.device), hole.to(self.device), rng)
        return original.kept_in(filled, ~hole)

    @validated
    def extend(
        self,
        *,
        left: Margin = 0,
        right: Margin = 0,
        top: Margin = 0,
        bottom: Margin = 0,
        photo: OptionalPicture = None,
        seed: int = 0,
    ) -> Image.Image:
        """Grow the full-size photo past its edges, by so many pixels."""
        arguments.require_margin(left, right, top, bottom)
        photo = original_of(photo, self.training_data)
        read_original(self.stack, photo)  # for what it refuses
        original = Original(photo, self.value_scale)
        content = original.content
        require_drawable((top + content.shape[1] + bottom, left + content.shape[2] + right))
        rng = generator_for(seed, "extend")
        grown = filling.extend(self.stack, content.to(self.device), (left, right, top, bottom), rng)
        return original.kept_in(grown, torch.ones_like(content[:1]).bool(), (top, left))

    def _injected(self, small: Tensor, level: int, seed: int, grain: float = 0) -> Tensor:
        rng = generator_for(seed, "inject")
        return editing.inject(self.stack, self._fit(small).to(self.device), level, rng, grain).cpu()
