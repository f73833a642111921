"""A trained SinGAN: sampling, scores, and the paper's applications."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ganloom.engine.model import Model
from ganloom.errors import InputError, require_range
from ganloom.media.pictures import PictureLike, contact_sheet, opaque, read_picture, to_bytes, to_pil
from ganloom.media.resize import resize, scaled_to
from ganloom.metrics.single_picture import rmse, score_samples
from ganloom.nets.backbones import DEFAULT_MAPS, FeatureMaps
from ganloom.recipes.singan.pyramid import Size
from ganloom.recipes.singan.stack import Spec, Stack

MOST_PIXELS = 2**27  # of one output; about 10 GB while it is drawn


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
    ) -> Tensor:
        """A larger canvas holds more of the scene at the same scale; `size` is its longer side.

        Levels below `start_level` repeat the photo, so only finer detail varies.
        """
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
        photo = _as_saved(self._photo("evaluate without --data") if data is None else self._fit(data))
        features = None if backbone == "none" else FeatureMaps(backbone, backbone_weights).to(self.device)
        samples = [_as_saved(sample) for sample in self.stream(count, seed, variety=variety)]
        scores: dict[str, Any] = score_samples(photo, samples, features)
        if self.spec.has_reconstruction:
            scores["reconstruction_rmse"] = rmse(self.reconstruction(), photo)
        protocol = {"samples": count, "seed": seed, "width": photo.shape[2], "height": photo.shape[1]}
        return scores | {"backbone": backbone} | protocol

    def _fit(self, picture: PictureLike) -> Tensor:
        """At the training size and in the model's colours, on the CPU."""
        return resize(opaque(read_picture(picture), self.spec.channels), self.stack.sizes[-1]).clamp(-1, 1)

    def _photo(self, purpose: str) -> Tensor:
        if not self.spec.has_photo:
            raise InputError(f"This model was imported without its photo, which {purpose} needs. Import it with --data.")
        return self.stack.photo[0].cpu()

    def _require_reconstruction(self, purpose: str) -> None:
        if not self.spec.has_reconstruction:
            raise InputError(
                f"The reference trainer's checkpoints lack the fixed noise that {purpose} needs. "
                "Train on the photo with --preset reference --init-from this model."
            )


def _as_saved(picture: Tensor) -> Tensor:
    """Rounded to 8 bits, so that scores describe the files that a user gets."""
    return to_bytes(picture) / 127.5 - 1


def _require_drawable(size: Size) -> None:
    if size[0] * size[1] > MOST_PIXELS:
        raise InputError(f"{size[1]}×{size[0]} is past the limit of {MOST_PIXELS:,} pixels. Ask for less.")
