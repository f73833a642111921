"""A trained SinGAN's samples, and their export."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any

import torch
from pydantic import PlainValidator
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError, require_range
from ganloom.media.deep_images import print_tags_of
from ganloom.media.pictures import (
    PictureLike,
    contact_sheet,
    opaque,
    read_picture,
)
from ganloom.media.print_tags import Tags
from ganloom.media.resize import NO_WRAP, Wrap, resize, scaled_to
from ganloom.recipes.singan import editing
from ganloom.recipes.singan.arguments import Tiling
from ganloom.recipes.singan.full_size import original_of, read_original, require_drawable
from ganloom.recipes.singan.pyramid import Size
from ganloom.recipes.singan.search.detail import Detail
from ganloom.recipes.singan.search.panoramas import LEAST_SIDE, Panorama
from ganloom.recipes.singan.search.seams import numpy_generator
from ganloom.recipes.singan.stacks import STACKS
from ganloom.recipes.singan.stacks.base import Spec
from ganloom.storage.model import Model

EXPORTED_LAYOUTS = 256
WIDER = 1.15  # than the photo: a canvas that is a panorama

OptionalPicture = Annotated[PictureLike | None, PlainValidator(lambda picture: picture)]  # reading checks it

WRAPS = {False: NO_WRAP, True: (True, True), "both": (True, True), "x": (False, True), "y": (True, False)}


class Drawing(Model):
    """With `full_size`, a result has the resolution of `photo`, which by default is the run's own."""

    spec_type = Spec
    spec: Spec

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.stack = STACKS[spec.architecture](spec)

    def stream(self, count: int = 1, seed: int = 0, **options: Any) -> Iterator[Tensor]:
        if options.get("full_size"):  # the photo is read once for all
            options["photo"] = self._detail_if(True, options.get("photo"))
        return super().stream(count, seed, **options)

    def draw(
        self,
        rng: torch.Generator,
        *,
        size: int | None = None,
        width: int | None = None,
        height: int | None = None,
        variety: float | None = None,
        start_level: int = 0,
        reconstruction: bool = False,
        full_size: bool = False,
        photo: PictureLike | Detail | None = None,
        tileable: Tiling | bool = False,
    ) -> Tensor:
        """A larger canvas holds more of the scene at the same scale; `size` is its longer side.

        That scale is the training one, or with `full_size` that of `photo`, by default the run's own.
        Levels below `start_level` repeat the photo, so only finer detail varies.
        """
        if tileable not in WRAPS:
            raise InputError(f"tileable is {tileable!r}, but must be both, x or y.")
        wrap, detail = WRAPS[tileable], self._detail_if(full_size, photo)
        canvas = _canvas(detail.size if detail else self.stack.sizes[-1], size, width, height)
        small = detail.guide_size(canvas) if detail else canvas
        is_panorama = not start_level and self._is_panorama(small)
        if not reconstruction:
            picture = self._generated(small, variety, start_level, wrap, rng)
        elif (size, width, height, variety, start_level, any(wrap)) == (None, None, None, None, 0, False):
            picture = self.reconstruction()
        else:
            raise InputError("The reconstruction has one size and no noise. Give it no other option.")
        return (
            detail.added_to(picture.to(self.device).clamp(-1, 1), canvas, rng, wrap, mirrors=is_panorama)
            if detail
            else picture
        )

    def _generated(
        self, canvas: Size, variety: float | None, start_level: int, wrap: Wrap, rng: torch.Generator
    ) -> Tensor:
        if start_level and (variety is not None or any(wrap)):
            option = "tileable" if any(wrap) else "variety"
            raise InputError(f"{option} changes the layout, which start_level keeps. Give only one of them.")
        stack = self.stack
        variety = self.spec.variety if variety is None else variety
        require_range("variety", variety, 0, 1)
        start_level = editing.existing_level(stack, "start_level", start_level, 0, len(stack.sizes) - 1)
        if variety < 1 or start_level:
            self.stack.require_reconstruction("variety below 1 or start_level")
        require_drawable(canvas)
        if not start_level and self._is_panorama(canvas):
            rearranged = variety if variety > self.spec.variety else 0  # or landmarks would repeat sooner
            scene = self._generated((canvas[0], stack.sizes[-1][1]), rearranged, 0, (wrap[0], False), rng)
            return Panorama(scene).of_width(canvas[1], variety, wrap[1], numpy_generator(rng))
        sizes, below = stack.pyramid.stretched_to(canvas, wrap), None
        if start_level:
            photo_layout = stack.forward_pyramid(stack.reconstruction_noise, stack.sizes[:start_level])
            below = resize(photo_layout, sizes[start_level - 1])
        noise = stack.fresh_noise(sizes, variety, rng, wrap=wrap)
        return resize(stack.forward_pyramid(noise, sizes, start_level, below, wrap)[0], canvas, wrap=wrap)

    def _is_panorama(self, canvas: Size) -> bool:
        """Generators that are sharp only on the photo's own grid draw one scene, which is then cut up."""
        width = self.stack.sizes[-1][1]
        is_wide = canvas[1] > WIDER * width and min(canvas[0], width) >= LEAST_SIDE
        return is_wide and self.stack.is_shift_sensitive

    def tags_for(self, **options: Any) -> Tags:
        if not options.get("full_size"):
            return {}
        return print_tags_of(original_of(options.get("photo"), self.training_data))

    def reconstruction(self) -> Tensor:
        """The model's copy of its photo, (channels, height, width)."""
        self.stack.require_reconstruction("the reconstruction")
        return (
            self.stack.forward_pyramid(self.stack.reconstruction_noise, self.stack.sizes)[0]
            .clamp(-1, 1)
            .cpu()
        )

    def held_data(self) -> str | None:
        return "This model holds its photo, so whoever has it has the photo." if self.spec.has_photo else None

    def caveats(self) -> list[str]:
        begun, levels = int(self.stack.levels_begun), len(self.stack.sizes)
        if begun == levels:
            return []
        return [f"only {begun} of its {levels} levels have trained, so results are soft."]

    def preview(self) -> dict[str, Tensor]:
        is_large = self.stack.photo[0, 0].numel() > 400**2
        previews = {"samples": contact_sheet(self.generate(4 if is_large else 9))}
        return previews | ({"reconstruction": self.reconstruction()} if self.spec.has_reconstruction else {})

    def inputs_for_export(self, count: int) -> dict[str, Tensor]:
        stack, _ = self.stack, self.exported_layouts  # drawn here, since a graph cannot
        noise = {f"noise_{n}": stack.normal(n, size, None, count) for n, size in enumerate(stack.sizes)}
        return noise | {"layout": torch.randint(EXPORTED_LAYOUTS, (count,))}

    @cached_property
    def exported_layouts(self) -> Tensor:
        self.exported_levels = int(self.stack.levels_begun)
        return self.stack.rearranged(
            self.stack.sizes[0], self.spec.variety, generator_for("export"), EXPORTED_LAYOUTS
        )

    def forward_for_export(self, layout: Tensor, **noise: Tensor) -> dict[str, Tensor]:
        """As `Stack.forward_pyramid`, at the training size, without tiles or work in place."""
        stack = self.stack
        first = stack.blend(self.exported_layouts[layout], noise["noise_0"], self.spec.variety)
        pictures, level_noise = stack.first_input(first)
        for level, size in enumerate(stack.sizes):
            if level:
                pictures, level_noise = stack.pyramid.enlarge(pictures, size), noise[f"noise_{level}"]
            if level < self.exported_levels:
                scaled = 0 if level_noise is None else stack.noise_scales[level] * stack.bordered(level_noise)
                pictures = pictures + stack.generator(level)(stack.padded(pictures) + scaled)
        return {"pictures": pictures.clamp(-1, 1)}

    def _detail_if(self, full_size: bool, photo: PictureLike | Detail | None) -> Detail | None:
        if photo is not None and not full_size:
            raise InputError("--photo is used only with --full-size. Add that, or leave the photo out.")
        if not full_size:
            return None
        if isinstance(photo, Detail):
            return photo
        original = opaque(
            read_original(self.stack, original_of(photo, self.training_data)), self.spec.channels
        )
        return Detail(original.to(self.device), self.stack.sizes[-1])

    def _read(self, picture: PictureLike) -> Tensor:
        return read_picture(picture, self.value_scale)

    def _fit(self, picture: PictureLike, size: Size | None = None) -> Tensor:
        """By default at the training size. In the model's colours, on the CPU."""
        content = opaque(self._read(picture), self.spec.channels)
        return resize(content, size or self.stack.sizes[-1]).clamp(-1, 1)


def _canvas(usual: Size, size: int | None, width: int | None, height: int | None) -> Size:
    for name, side in (("size", size), ("width", width), ("height", height)):
        if side is not None:
            require_range(name, side, 1)
    if size and (width or height):
        raise InputError("size and width or height both set the canvas. Give one or the other.")
    canvas = scaled_to(usual, size) if size else (height or usual[0], width or usual[1])
    require_drawable(canvas)
    return canvas
