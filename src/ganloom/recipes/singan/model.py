"""A trained SinGAN: sampling, scores, and the paper's applications."""

from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ganloom.engine.model import Model
from ganloom.errors import InputError, require_range
from ganloom.media.pictures import (
    PictureLike,
    as_saved,
    contact_sheet,
    opaque,
    read_picture,
    to_pil,
)
from ganloom.media.resize import resize, scaled_to, size_of
from ganloom.metrics.single_picture import perceptual_distance, psnr, rmse, score_samples
from ganloom.nets.backbones import DEFAULT_MAPS, optional_maps
from ganloom.randomness import generator_for
from ganloom.recipes.singan import applications
from ganloom.recipes.singan.pyramid import Size
from ganloom.recipes.singan.stack import Spec, Stack

MOST_PIXELS = 2**27  # of one output; about 10 GB while it is drawn
EXPORTED_LAYOUTS = 256


class SinGAN(Model):
    spec_type = Spec
    spec: Spec

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.stack = Stack(spec)

    def draw(
        self,
        random: torch.Generator,
        *,
        size: int | None = None,
        width: int | None = None,
        height: int | None = None,
        variety: float | None = None,
        start_level: int = 0,
        reconstruction: bool = False,
    ) -> Tensor:
        """A larger canvas holds more of the scene at the same scale; `size` is its longer side.

        Levels below `start_level` repeat the photo, so only finer detail varies.
        """
        if reconstruction:
            if (size, width, height, variety, start_level) != (None, None, None, None, 0):
                raise InputError("The reconstruction has one size and no noise. Give it no other option.")
            return self.reconstruction()
        if start_level and variety is not None:
            raise InputError("variety changes the layout, which start_level keeps. Give only one of them.")
        stack = self.stack
        variety = self.spec.variety if variety is None else variety
        require_range("variety", variety, 0, 1)
        require_range("start_level", start_level, 0, len(stack.sizes) - 1)
        if variety < 1 or start_level:
            self._require_reconstruction("variety below 1 or start_level")
        sizes = stack.levels.stretched_to(self._canvas(size, width, height))
        below = None
        if start_level:
            photo_layout = stack.climb(stack.reconstruction_noise, stack.sizes[:start_level])
            below = resize(photo_layout, sizes[start_level - 1])
        return stack.climb(stack.fresh_noise(sizes, variety, random), sizes, start_level, below)[0]

    def _canvas(self, size: int | None, width: int | None, height: int | None) -> Size:
        trained = self.stack.sizes[-1]
        for name, side in (("size", size), ("width", width), ("height", height)):
            if side is not None:
                require_range(name, side, 1)
        if size and (width or height):
            raise InputError("size and width or height both set the canvas. Give one or the other.")
        canvas = scaled_to(trained, size) if size else (height or trained[0], width or trained[1])
        _require_drawable(canvas)
        return canvas

    def reconstruction(self) -> Tensor:
        """The model's copy of its photo, (channels, height, width)."""
        self._require_reconstruction("the reconstruction")
        return self.stack.climb(self.stack.reconstruction_noise, self.stack.sizes)[0].clamp(-1, 1).cpu()

    def caveats(self) -> list[str]:
        begun, levels = int(self.stack.levels_begun), len(self.stack.sizes)
        return [f"only {begun} of its {levels} levels have trained, so results are soft."] * (begun < levels)

    def preview(self) -> dict[str, Tensor]:
        is_large = self.stack.photo[0, 0].numel() > 400**2
        previews = {"samples": contact_sheet(self.generate(4 if is_large else 9))}
        return previews | ({"reconstruction": self.reconstruction()} if self.spec.has_reconstruction else {})

    def evaluate(
        self,
        data: PictureLike | None = None,
        *,
        count: int = 50,
        seed: int = 0,
        variety: float | None = None,
        backbone: str = DEFAULT_MAPS,
        backbone_weights: str | Path | None = None,
    ) -> dict[str, Any]:
        """Score `count` samples against `data`, by default the training photo.

        The backbone "none" leaves out the feature distance, and needs no download.
        """
        require_range("count", count, 2)
        photo = as_saved(self._photo("evaluate without --data") if data is None else self._fit(data))
        features = optional_maps(backbone, backbone_weights, 1, self.device)
        samples = [as_saved(sample) for sample in self.stream(count, seed, variety=variety)]
        scores: dict[str, Any] = score_samples(photo, samples, features)
        if self.spec.has_reconstruction:
            scores["reconstruction_rmse"] = rmse(self.reconstruction(), photo)
        protocol = {"samples": count, "seed": seed, "width": photo.shape[2], "height": photo.shape[1]}
        return scores | {"backbone": backbone} | protocol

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
        noise["noise_0"] = stack.blend(self.exported_layouts[layout], noise["noise_0"], self.spec.variety)
        pictures = stack.photo.new_zeros(layout.shape[0], self.spec.channels, *stack.sizes[0])
        for level, size in enumerate(stack.sizes):
            pictures = stack.levels.enlarge(pictures, size) if level else pictures
            if level < self.exported_levels:
                scaled = stack.noise_scales[level] * stack.bordered(noise[f"noise_{level}"])
                pictures = pictures + stack.generator(level)(stack.padded(pictures) + scaled)
        return {"pictures": pictures.clamp(-1, 1)}

    def harmonize(
        self,
        picture: PictureLike,
        mask: PictureLike | None = None,
        *,
        strength: float = 0.4,
        level: int | None = None,
        recolour: float = 0.6,
        seed: int = 0,
    ) -> Image.Image:
        """Give an object pasted on the photo the photo's colours and texture.

        `mask` is white on the object; by default it is wherever `picture` differs from the photo.
        `strength` runs from a light touch at 0 to a free redrawing at 1; `level` sets it exactly.
        `recolour` is how far the object's colour moves to the photo's nearest.
        """
        require_range("recolour", recolour, 0, 1)
        area = self._area(picture, mask)
        tinted = applications.recoloured(self._fit(picture), area, self._photo("harmonizing"), recolour)
        return self._blended(
            self._redrawn(tinted, strength, level, seed), area, applications.HARMONIZE_RADIUS
        )

    def edit(
        self,
        picture: PictureLike,
        mask: PictureLike | None = None,
        *,
        strength: float = 0.6,
        level: int | None = None,
        blend: bool = True,
        seed: int = 0,
    ) -> Image.Image:
        """Heal a rough edit of the photo, such as a part that was copied elsewhere. See `harmonize`.

        Without `blend` the whole redrawn picture is returned, and no mask is used.
        """
        if mask is not None and not blend:
            raise InputError("A mask has no effect without blending. Leave out one of the two.")
        redrawn = self._redrawn(picture, strength, level, seed)
        if not blend:
            return to_pil(redrawn)
        return self._blended(redrawn, self._area(picture, mask), applications.EDIT_RADIUS)

    def paint(
        self,
        picture: PictureLike,
        *,
        strength: float = 1.0,
        level: int | None = None,
        colours: int = applications.PALETTE,
        grain: float = 0.7,
        seed: int = 0,
    ) -> Image.Image:
        """Turn a rough painting into a picture like the photo.

        It is first mapped to that many of the photo's main `colours`; 0 keeps its own.
        `grain` roughens flat areas, which become textured.
        """
        require_range("colours", colours, 0, 256)
        require_range("grain", grain, 0, 10)
        painting = self._fit(picture)
        if grain:
            self._photo("grain above 0")
        if colours:
            painting = applications.in_palette_of(painting, self._photo("painting in its colours"), colours)
        return to_pil(self._redrawn(painting, strength, level, seed, grain))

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
        _require_drawable(size)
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

    def animate(
        self,
        *,
        frames: int = 100,
        amount: float = 1.0,
        smoothness: float = 0.9,
        start_level: int = 0,
        seed: int = 0,
    ) -> list[Image.Image]:
        """Frames in which the photo stirs. Levels below `start_level` stay still."""
        self._require_reconstruction("an animation")
        require_range("frames", frames, 2)
        require_range("amount", amount, 0, 10)
        require_range("smoothness", smoothness, 0, 0.99)
        require_range("start_level", start_level, 0, len(self.stack.sizes) - 1)
        walk = applications.animate(
            self.stack, frames, amount, smoothness, start_level, generator_for(seed, "animate")
        )
        return [to_pil(frame) for frame in walk]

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

    def _blended(self, redrawn: Tensor, area: Tensor, radius: float) -> Image.Image:
        return to_pil(torch.lerp(self._photo("blending"), redrawn, applications.blend_weight(area, radius)))

    def _small(self, picture: PictureLike | None) -> Tensor:
        if picture is None:
            return self._photo("upscaling it")
        return opaque(read_picture(picture), self.spec.channels)

    def _fit(self, picture: PictureLike) -> Tensor:
        """At the training size and in the model's colours, on the CPU."""
        return resize(opaque(read_picture(picture), self.spec.channels), self.stack.sizes[-1]).clamp(-1, 1)

    def _photo(self, purpose: str) -> Tensor:
        if not self.spec.has_photo:
            raise InputError(
                f"This model was imported without its photo, which {purpose} needs. Import it with --data."
            )
        return self.stack.photo[0].cpu()

    def _require_reconstruction(self, purpose: str) -> None:
        if not self.spec.has_reconstruction:
            raise InputError(
                f"The reference trainer's checkpoints lack the fixed noise that {purpose} needs. "
                "Train on the photo with --preset reference --init-from this model."
            )


def _require_drawable(size: Size) -> None:
    if size[0] * size[1] > MOST_PIXELS:
        raise InputError(f"{size[1]}×{size[0]} is past the limit of {MOST_PIXELS:,} pixels. Ask for less.")
