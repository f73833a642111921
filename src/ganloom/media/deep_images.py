"""A model's pictures as PIL images in its data's own range and depth."""

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from ganloom.media.deep_values import deep_values
from ganloom.media.picture_files import DEEP_GREY, stored_form
from ganloom.media.pictures import PictureLike, opaque, opened, to_pil
from ganloom.media.scales import Scale


def to_image(picture: Tensor, scale: Scale | None) -> Image.Image:
    """Undoes `scale`. Grey has the mode I;16 or F.

    Pillow has no colour with 16 bits, so that image has 8 and carries the whole values along for `save`.
    """
    if scale is None or scale.results == "8-bit":
        return to_pil(picture)
    picture = picture.detach().float().cpu()
    if scale.results == "float" or len(picture) < 3:
        picture = opaque(picture, 1)
    shares = ((picture + 1) / 2).permute(1, 2, 0).numpy()
    values = np.dstack([scale.values(shares[..., :3]), 65535 * shares[..., 3:].clip(0, 1)])
    return _image_of(values, scale, to_pil(picture))


def with_original(
    image: Image.Image, original: PictureLike, is_kept: Tensor, corner: tuple[int, int] = (0, 0)
) -> Image.Image:
    """With the very values of `original`, whose top left lies at `corner`, wherever `is_kept` (1, h, w).

    Through a scale, floats would be rounded, and values beyond its ends or without data would be lost.
    """
    values, scale = stored_values(image), getattr(image, "ganloom_scale", None)
    if values is None or scale is None or isinstance(original, torch.Tensor):
        return image
    with opened(original) as source:
        own = deep_values(source)
    values = np.atleast_3d(values).astype(np.float64)
    if own is None or own.shape[2] != values.shape[2]:
        return image
    np.copyto(
        values[corner[0] :, corner[1] :][: len(own), : own.shape[1]], own, where=is_kept[0, ..., None].numpy()
    )
    return _image_of(values, scale, image)


def stored_values(image: Image.Image) -> NDArray | None:
    """What a file of it is to hold, as uint16 or float32. None if it has 8 bits."""
    if stored_form(image) == DEEP_GREY:
        return np.asarray(image).astype(np.uint16 if image.mode.startswith("I;16") else np.float32)
    values, pixels = getattr(image, "ganloom_colours", (None, None))
    return values if values is not None and pixels == image.tobytes() else None  # unless it was painted on


def _image_of(values: NDArray, scale: Scale, view: Image.Image) -> Image.Image:
    if scale.results == "float":
        values = values.astype(np.float32)
    else:
        values = np.nan_to_num(values, nan=scale.low).round().clip(0, 65535).astype(np.uint16)
    if values.shape[2] == 1:
        image = Image.fromarray(values[..., 0])
    else:
        image = view
        vars(image)["ganloom_colours"] = values, view.tobytes()
    vars(image)["ganloom_scale"] = scale
    return image
