"""A trained SinGAN's samples, applications and export."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain
from typing import Annotated, Any

import torch
from PIL import Image
from pydantic import PlainValidator
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError, require_range
from ganloom.base.progress import current_sink
from ganloom.base.warnings import warn
from ganloom.config.settings import Share
from ganloom.data.variety import require_content
from ganloom.losses.lpips import LPIPS
from ganloom.media.deep_images import with_original
from ganloom.media.masks import read_mask
from ganloom.media.pictures import (
    PictureLike,
    as_saved,
    contact_sheet,
    opaque,
    read_picture,
    to_bytes,
    to_pil,
)
from ganloom.media.resize import NO_WRAP, Wrap, resize, scaled_to, size_of
from ganloom.nets.backbones import InceptionStem, optional_inception, optional_maps
from ganloom.recipes.singan import arguments, editing, filling, upscaling
from ganloom.recipes.singan.animation import moved_like, random_walk
from ganloom.recipes.singan.arguments import Amount, InjectionLevel, Margin, Tiling
from ganloom.recipes.singan.full_size import original_of, read_original, require_drawable
from ganloom.recipes.singan.pyramid import Size
from ganloom.recipes.singan.scores import rmse, score_enlargement, score_large_samples, score_samples
from ganloom.recipes.singan.search.detail import Detail, max_pooled_mask
from ganloom.recipes.singan.stacks import STACKS
from ganloom.recipes.singan.stacks.base import Spec
from ganloom.storage.model import Model
from ganloom.tools.fields import FileName, FrameRate
from ganloom.tools.keywords import validated
from ganloom.weights.hub import DEFAULT_MAPS

EXPORTED_LAYOUTS = 256
LARGEST_HOLE = 0.9  # of a picture

OptionalPicture = Annotated[PictureLike | None, PlainValidator(lambda picture: picture)]  # reading checks it

WRAPS = {False: NO_WRAP, True: (True, True), "both": (True, True), "x": (False, True), "y": (True, False)}


class SinGAN(Model):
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
        start_level = editing.existing_level(stack, "start_level", start_level, 0, len(stack.sizes) - 1)
        if variety < 1 or start_level:
            self.stack.require_reconstruction("variety below 1 or start_level")
        require_drawable(canvas)
        sizes, below = stack.pyramid.stretched_to(canvas, wrap), None
        if start_level:
            photo_layout = stack.forward_pyramid(stack.reconstruction_noise, stack.sizes[:start_level])
            below = resize(photo_layout, sizes[start_level - 1])
        noise = stack.fresh_noise(sizes, variety, rng, wrap=wrap)
        return resize(stack.forward_pyramid(noise, sizes, start_level, below, wrap)[0], canvas, wrap=wrap)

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
        return self.as_image(editing.blended(stack, redrawn, area, editing.HARMONIZE_RADIUS, detail))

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
        return self.as_image(redrawn)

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
            editing.with_detail(stack, self._injected(painting, level, seed, grain), detail, seed)
        )

    @validated
    def inpaint(self, picture: PictureLike, mask: PictureLike, *, seed: int = 0) -> Image.Image:
        """Remove what is under the white of `mask`, at the picture's own size."""
        content = self._read(picture)
        hole = max_pooled_mask(read_mask(mask, size_of(content), content), size_of(content))
        if hole.float().mean() > LARGEST_HOLE:
            raise InputError(
                f"The mask covers {hole.float().mean():.0%} of the picture, and the limit is "
                f"{LARGEST_HOLE:.0%}. Paint what is to go white, on black."
            )
        require_drawable(size_of(content))
        rng = generator_for(seed, "inpaint")
        filled = filling.inpaint(self.stack, content.to(self.device), hole.to(self.device), rng)
        return with_original(self.as_image(filled), picture, ~hole)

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
        content = read_original(self.stack, photo)
        require_drawable((top + content.shape[1] + bottom, left + content.shape[2] + right))
        rng = generator_for(seed, "extend")
        grown = filling.extend(self.stack, content.to(self.device), (left, right, top, bottom), rng)
        return with_original(self.as_image(grown), photo, torch.ones_like(content[:1]).bool(), (top, left))

    @validated
    def upscale(
        self,
        picture: PictureLike | None = None,
        *,
        factor: arguments.Factor = 4,
        detail: Share = 0.4,
        seed: int = 0,
        original: OptionalPicture = None,
        backbone: str = DEFAULT_MAPS,
        backbone_weights: FileName = None,
    ) -> Image.Image:
        """Enlarge a picture, by default the photo as trained on. A `detail` of 0 only sharpens.

        With `original`, the result's `info["scores"]` holds those of `evaluate_upscale`.
        """
        arguments.require_original(original, backbone != DEFAULT_MAPS or backbone_weights is not None)
        if self.stack.levels_begun < 2:
            raise InputError("This model has a single level, which adds no detail. Train at a larger --size.")
        truth = None if original is None else self._read(original)
        small, rng = self._to_upscale(picture), generator_for(seed, "upscale")
        size = round(factor * small.shape[1]), round(factor * small.shape[2])
        require_drawable(size)
        large = self.as_image(upscaling.upscale(self.stack, small.to(self.device), size, detail, rng))
        if truth is not None:
            large.info["scores"] = self.evaluate_upscale(
                large, truth, small, backbone=backbone, backbone_weights=backbone_weights
            )
        return large

    @validated
    def animation(
        self,
        *,
        frames: arguments.Frames = 100,
        fps: FrameRate | None = None,
        amount: Amount = 1,
        smoothness: arguments.Smoothness = 0.9,
        start_level: arguments.StartLevel = 0,
        seed: int = 0,
        full_size: bool = False,
        photo: OptionalPicture = None,
    ) -> Iterator[Image.Image]:
        """Frames in which the photo stirs, one at a time. Levels below `start_level` hold still.

        `amount` is how far things move. A `smoothness` of 0 flickers, and 0.95 drifts. `fps` sets each
        frame's `info["duration"]`, which Pillow uses when it saves them.
        """
        self.stack.require_reconstruction("an animation")
        stack, detail = self.stack, self._detail_if(full_size, photo)
        start_level = editing.existing_level(stack, "start_level", start_level, 0, len(stack.sizes) - 1)
        walk = random_walk(stack, frames, amount, smoothness, start_level, generator_for(seed, "animate"))
        if detail or stack.is_shift_sensitive:
            if start_level:
                warn("Here only level 0 moves things, so with start_level little will.")
            first = next(walk)
            sharp = detail.photo if detail else first
            walk = chain([sharp], (moved_like(sharp, first, frame) for frame in walk))
        return (
            _timed(to_pil(frame), fps) for frame in current_sink().track(walk, frames, "animating", "frame")
        )

    def animate(self, **options: Any) -> list[Image.Image]:
        """All the frames of `animation`, whose options it takes."""
        return list(self.animation(**options))

    @validated
    def evaluate(
        self,
        data: PictureLike | None = None,
        *,
        count: arguments.SampleCount = 50,
        seed: int = 0,
        variety: Share | None = None,
        backbone: str = DEFAULT_MAPS,
        backbone_weights: FileName = None,
        inception_weights: FileName = None,
        lpips: FileName = None,
        full_size: bool = False,
        photo: OptionalPicture = None,
    ) -> dict[str, Any]:
        """How like the photo, or `data`, `count` samples are, and how varied.

        With the backbone "none" or its weights given, nothing is downloaded, so SIFID needs its weights.
        `lpips` adds that distance between samples: give the file of its heads, or "package".
        """
        real = as_saved(
            self.stack.small_photo("evaluate without --data") if data is None else self._fit(data)
        )
        require_content("The photo", to_bytes(real))
        detail, progress = self._detail_if(full_size, photo), current_sink()
        features = optional_maps(backbone, backbone_weights, 1, self.device)
        may_download = features is not None and backbone_weights is None
        inception = optional_inception(may_download, inception_weights, self.device)
        inception = inception if min(size_of(real)) >= InceptionStem.SMALLEST else None
        perceptual = LPIPS(lpips).to(self.device) if lpips else None
        stream = partial(self.stream, count, seed, variety=variety)
        samples = list(map(as_saved, progress.track(stream(), count, "drawing", "sample")))
        scores: dict[str, Any] = score_samples(real, samples, features, inception)
        if perceptual:
            scores["lpips_diversity"] = perceptual.diversity(torch.stack(samples))
        if self.spec.has_reconstruction:
            scores["reconstruction_rmse"] = rmse(self.reconstruction(), real)
        if detail:
            large = progress.track(stream(full_size=True, photo=detail), count, "scoring", "picture")
            found = score_large_samples(detail.photo.cpu(), large, size_of(real), inception)
            scores |= {f"full_size_{name}": value for name, value in found.items()}
        protocol = {"samples": count, "seed": seed, "width": real.shape[2], "height": real.shape[1]}
        return scores | {"backbone": backbone} | protocol | ({} if variety is None else {"variety": variety})

    def evaluate_upscale(
        self,
        result: PictureLike,
        original: PictureLike,
        picture: PictureLike | None = None,
        *,
        backbone: str = DEFAULT_MAPS,
        backbone_weights: FileName = None,
    ) -> dict[str, Any]:
        """Compare `result`, and a bicubic enlargement of the same `picture`, with the held-out `original`."""
        ours, truth = (opaque(self._read(large), self.spec.channels) for large in (result, original))
        features = optional_maps(backbone, backbone_weights, 3, self.device)
        return score_enlargement(ours, self._to_upscale(picture), truth, features) | {"backbone": backbone}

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

    def _injected(self, small: Tensor, level: int, seed: int, grain: float = 0) -> Tensor:
        rng = generator_for(seed, "inject")
        return editing.inject(self.stack, self._fit(small).to(self.device), level, rng, grain).cpu()

    def _to_upscale(self, picture: PictureLike | None) -> Tensor:
        if picture is None:
            return self.stack.small_photo("upscaling it")
        return opaque(self._read(picture), self.spec.channels)


def _timed(frame: Image.Image, fps: float | None) -> Image.Image:
    if fps:
        frame.info["duration"] = 1000 / fps
    return frame


def _canvas(usual: Size, size: int | None, width: int | None, height: int | None) -> Size:
    for name, side in (("size", size), ("width", width), ("height", height)):
        if side is not None:
            require_range(name, side, 1)
    if size and (width or height):
        raise InputError("size and width or height both set the canvas. Give one or the other.")
    canvas = scaled_to(usual, size) if size else (height or usual[0], width or usual[1])
    require_drawable(canvas)
    return canvas
