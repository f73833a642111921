"""A trained SinGAN's samples, applications and export."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError, require_range
from ganloom.media.pictures import (
    PictureLike,
    contact_sheet,
    opaque,
    read_picture,
)
from ganloom.media.resize import NO_WRAP, Wrap, resize, scaled_to, size_of
from ganloom.nets.backbones import optional_maps
from ganloom.recipes.singan import operations, tools
from ganloom.recipes.singan.detail import Detail
from ganloom.recipes.singan.pyramid import Size
from ganloom.recipes.singan.scores import score_enlargement
from ganloom.recipes.singan.spliced import SplicedStack
from ganloom.recipes.singan.stack import Spec, Stack
from ganloom.recipes.singan.tools import MOST_PIXELS, Tiling
from ganloom.storage.model import Model
from ganloom.weights.hub import DEFAULT_MAPS

EXPORTED_LAYOUTS = 256
OTHER_PHOTO = 0.08  # a mean difference in −1..1, far above what resizing and saving do

WRAPS = {False: NO_WRAP, True: (True, True), "both": (True, True), "x": (False, True), "y": (True, False)}


class SinGAN(Model):
    spec_type = Spec
    spec: Spec

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.stack = (SplicedStack if spec.levels.design == "spliced" else Stack)(spec)

    def stream(self, count: int = 1, seed: int = 0, **options: Any) -> Iterator[Tensor]:
        if options.get("full_size"):  # the photo is read once for all
            options["photo"] = self._detail(options.get("photo"))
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
        wrap, detail = WRAPS[tileable], self.detail_if(full_size, photo)
        canvas = _canvas(detail.size if detail else self.stack.sizes[-1], size, width, height)
        if not reconstruction:
            picture = self._generated(
                detail.guide_size(canvas) if detail else canvas, variety, start_level, wrap, rng
            )
        elif (size, width, height, variety, start_level, any(wrap)) == (None, None, None, None, 0, False):
            picture = self.reconstruction()
        else:
            raise InputError("The reconstruction has one size and no noise. Give it no other option.")
        return detail.added_to(picture.to(self.device).clamp(-1, 1), canvas, rng, wrap) if detail else picture

    def _generated(
        self, canvas: Size, variety: float | None, start_level: int, wrap: Wrap, rng: torch.Generator
    ) -> Tensor:
        if start_level and (variety is not None or any(wrap)):
            option = "tileable" if any(wrap) else "variety"
            raise InputError(f"{option} changes the layout, which start_level keeps. Give only one of them.")
        stack = self.stack
        variety = self.spec.variety if variety is None else variety
        require_range("variety", variety, 0, 1)
        start_level = operations.existing_level(stack, "start_level", start_level, 0, len(stack.sizes) - 1)
        if variety < 1 or start_level:
            self.require_reconstruction("variety below 1 or start_level")
        require_drawable(canvas)
        sizes, below = stack.levels.stretched_to(canvas, wrap), None
        if start_level:
            photo_layout = stack.climb(stack.reconstruction_noise, stack.sizes[:start_level])
            below = resize(photo_layout, sizes[start_level - 1])
        noise = stack.fresh_noise(sizes, variety, rng, wrap=wrap)
        return resize(stack.climb(noise, sizes, start_level, below, wrap)[0], canvas, wrap=wrap)

    def reconstruction(self) -> Tensor:
        """The model's copy of its photo, (channels, height, width)."""
        self.require_reconstruction("the reconstruction")
        return self.stack.climb(self.stack.reconstruction_noise, self.stack.sizes)[0].clamp(-1, 1).cpu()

    def caveats(self) -> list[str]:
        begun, levels = int(self.stack.levels_begun), len(self.stack.sizes)
        return [f"only {begun} of its {levels} levels have trained, so results are soft."] * (begun < levels)

    def preview(self) -> dict[str, Tensor]:
        is_large = self.stack.photo[0, 0].numel() > 400**2
        previews = {"samples": contact_sheet(self.generate(4 if is_large else 9))}
        return previews | ({"reconstruction": self.reconstruction()} if self.spec.has_reconstruction else {})

    @tools.Evaluate.documents
    def evaluate(self, data: PictureLike | None = None, **options: Any) -> dict[str, Any]:
        return tools.EVALUATE(self, data=data, **options).scores

    @tools.Harmonize.documents
    def harmonize(self, picture: PictureLike, mask: PictureLike | None = None, **options: Any) -> Image.Image:
        return tools.HARMONIZE(self, picture=picture, mask=mask, **options).content

    @tools.Edit.documents
    def edit(self, picture: PictureLike, mask: PictureLike | None = None, **options: Any) -> Image.Image:
        return tools.EDIT(self, picture=picture, mask=mask, **options).content

    @tools.Paint.documents
    def paint(self, picture: PictureLike, **options: Any) -> Image.Image:
        return tools.PAINT(self, picture=picture, **options).content

    @tools.Inpaint.documents
    def inpaint(self, picture: PictureLike, mask: PictureLike, **options: Any) -> Image.Image:
        return tools.INPAINT(self, picture=picture, mask=mask, **options).content

    @tools.Extend.documents
    def extend(self, **options: Any) -> Image.Image:
        return tools.EXTEND(self, **options).content

    @tools.Upscale.documents
    def upscale(self, picture: PictureLike | None = None, **options: Any) -> Image.Image:
        return tools.UPSCALE(self, picture=picture, **options).content

    @tools.Animate.documents
    def animation(self, **options: Any) -> Iterator[Image.Image]:
        """The frames of `animate`, one at a time."""
        return tools.ANIMATE(self, **options).content

    @tools.Animate.documents
    def animate(self, **options: Any) -> list[Image.Image]:
        return list(self.animation(**options))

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
        ours, truth = (opaque(read_picture(large), self.spec.channels) for large in (result, original))
        features = optional_maps(backbone, backbone_weights, 3, self.device)
        return score_enlargement(ours, self.to_upscale(picture), truth, features) | {"backbone": backbone}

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
        """As `Stack.climb`, at the training size, without tiles or work in place."""
        stack = self.stack
        first = stack.blend(self.exported_layouts[layout], noise["noise_0"], self.spec.variety)
        pictures, level_noise = stack.first_input(first)
        for level, size in enumerate(stack.sizes):
            if level:
                pictures, level_noise = stack.levels.enlarge(pictures, size), noise[f"noise_{level}"]
            if level < self.exported_levels:
                scaled = 0 if level_noise is None else stack.noise_scales[level] * stack.bordered(level_noise)
                pictures = pictures + stack.generator(level)(stack.padded(pictures) + scaled)
        return {"pictures": pictures.clamp(-1, 1)}

    def detail_if(self, full_size: bool, photo: PictureLike | Detail | None) -> Detail | None:
        if photo is not None and not full_size:
            raise InputError("--photo is used only with --full-size. Add that, or leave the photo out.")
        return self._detail(photo) if full_size else None

    def _detail(self, photo: PictureLike | Detail | None) -> Detail:
        if isinstance(photo, Detail):
            return photo
        original = opaque(self.original(photo), self.spec.channels)
        return Detail(original.to(self.device), self.stack.sizes[-1])

    def original(self, photo: PictureLike | None) -> Tensor:
        """The training photo at its own size, or another copy of it."""
        if photo is None and not (self.training_data and self.training_data.is_file()):
            where = (
                f"is no longer at {self.training_data}" if self.training_data else "is not in a model file"
            )
            raise InputError(f"The full-size photo {where}. Give it with --photo.")
        photo = self.training_data if photo is None else photo
        assert photo is not None
        original = read_picture(photo)
        require_drawable(size_of(original))
        if self.spec.has_photo:
            ours, theirs = (
                F.adaptive_avg_pool2d(opaque(x, 1), 16) for x in (self.small_photo("a check"), original)
            )
            (rows, columns), (height, width) = self.stack.sizes[-1], size_of(original)
            is_squashed = not math.isclose(
                rows * width, columns * height, rel_tol=0.02 + 1 / min(rows, columns, height, width)
            )
            is_other = (ours - theirs).abs().mean() > OTHER_PHOTO
            if is_other or (
                is_squashed and self.spec.levels.design != "reference"
            ):  # which trains on squares
                name = photo if isinstance(photo, str | Path) else "That picture"
                raise InputError(
                    f"{name} is not the photo that this model learned. Give that one as --photo."
                )
        return original

    def fit(self, picture: PictureLike, size: Size | None = None) -> Tensor:
        """By default at the training size. In the model's colours, on the CPU."""
        content = opaque(read_picture(picture), self.spec.channels)
        return resize(content, size or self.stack.sizes[-1]).clamp(-1, 1)

    def to_upscale(self, picture: PictureLike | None) -> Tensor:
        return (
            self.small_photo("upscaling it")
            if picture is None
            else opaque(read_picture(picture), self.spec.channels)
        )

    def small_photo(self, purpose: str) -> Tensor:
        if not self.spec.has_photo:
            raise InputError(
                f"This model was imported without its photo, which {purpose} needs. Import it with --data."
            )
        return self.stack.photo[0].cpu()

    def require_reconstruction(self, purpose: str) -> None:
        if not self.spec.has_reconstruction:
            raise InputError(
                f"The reference trainer's checkpoints lack the fixed noise that {purpose} needs. "
                "Train on the photo with --preset reference --init-from this model."
            )


def _canvas(usual: Size, size: int | None, width: int | None, height: int | None) -> Size:
    for name, side in (("size", size), ("width", width), ("height", height)):
        if side is not None:
            require_range(name, side, 1)
    if size and (width or height):
        raise InputError("size and width or height both set the canvas. Give one or the other.")
    canvas = scaled_to(usual, size) if size else (height or usual[0], width or usual[1])
    require_drawable(canvas)
    return canvas


def require_drawable(size: Size) -> None:
    if size[0] * size[1] > MOST_PIXELS:
        raise InputError(f"{size[1]}×{size[0]} is past the limit of {MOST_PIXELS:,} pixels. Ask for less.")
