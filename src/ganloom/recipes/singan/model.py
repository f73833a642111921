"""A trained SinGAN, with the tools that enlarge, animate and score."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.base.progress import current_sink
from ganloom.base.warnings import warn
from ganloom.config.settings import Share
from ganloom.data.variety import require_content
from ganloom.losses.lpips import LPIPS
from ganloom.media.deep_images import print_tags_of
from ganloom.media.pictures import (
    PictureLike,
    as_saved,
    opaque,
    to_bytes,
    to_pil,
)
from ganloom.media.resize import size_of
from ganloom.nets.backbones import InceptionStem, optional_inception, optional_maps
from ganloom.recipes.singan import arguments, editing, upscaling
from ganloom.recipes.singan.animation import moved_like, random_walk
from ganloom.recipes.singan.arguments import Amount
from ganloom.recipes.singan.drawing import OptionalPicture
from ganloom.recipes.singan.full_size import require_drawable
from ganloom.recipes.singan.retouching import Retouching
from ganloom.recipes.singan.scores import rmse, score_enlargement, score_large_samples, score_samples
from ganloom.tools.fields import FileName, FrameRate
from ganloom.tools.keywords import validated
from ganloom.weights.hub import DEFAULT_MAPS


class SinGAN(Retouching):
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
        large = self.as_image(
            upscaling.upscale(self.stack, small.to(self.device), size, detail, rng), print_tags_of(picture)
        )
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

    def _to_upscale(self, picture: PictureLike | None) -> Tensor:
        if picture is None:
            return self.stack.small_photo("upscaling it")
        return opaque(self._read(picture), self.spec.channels)


def _timed(frame: Image.Image, fps: float | None) -> Image.Image:
    if fps:
        frame.info["duration"] = 1000 / fps
    return frame
