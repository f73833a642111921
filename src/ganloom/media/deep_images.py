"""A model's pictures as PIL images in its data's own range and depth."""

from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from ganloom.media.deep_values import deep_values
from ganloom.media.picture_files import DEEP_GREY, stored_form
from ganloom.media.pictures import PictureLike, on_scale, opaque, opened, read_picture, to_pil
from ganloom.media.print_tags import Tags, converted, tagged, tags_of, unconverted
from ganloom.media.scales import Extent, Results, Scale


def to_image(picture: Tensor, scale: Scale | None, tags: Tags | None = None) -> Image.Image:
    """Undoes `scale`, and the conversion from the profile in `tags`. Grey has the mode I;16 or F.

    Pillow has no colour with 16 bits, so that image has 8 and carries the whole values along for `save`.
    """
    tags = tags or {}
    if not _is_deep(scale):
        return tagged(converted(to_pil(picture), tags), tags)
    picture = picture.detach().float().cpu()
    if scale.results == "float" or len(picture) < 3:
        picture = opaque(picture, 1)
    shares = ((picture + 1) / 2).permute(1, 2, 0).numpy()
    values = np.dstack([scale.values(shares[..., :3]), 65535 * shares[..., 3:].clip(0, 1)])
    return tagged(_image_of(values, scale, to_pil(picture)), tags)


def print_tags_of(picture: PictureLike | None) -> Tags:
    if picture is None or isinstance(picture, Tensor):
        return {}
    with opened(picture) as image:
        return tags_of(image)


class Original:
    """A picture in its file's own colours and depth, so that a result can keep its pixels exactly."""

    def __init__(self, picture: PictureLike, scale: Scale | None) -> None:
        self.scale, self.values, self.tags = scale, None, Tags()
        if isinstance(picture, Tensor):
            self.content = read_picture(picture)
            return
        with opened(picture) as image, unconverted(image) as self.tags:
            self.values = deep_values(image)
            if self.values is None:
                self.content = read_picture(image, scale)
                return
            if not _is_deep(scale):
                extent = Extent.of(self.values, image.mode != "F")
                depth: Results = (
                    "16-bit" if extent.is_whole and extent.low >= 0 and extent.high <= 65535 else "float"
                )
                self.scale = Scale.for_one(extent).model_copy(update={"results": depth})
            self.content = on_scale(image, self.values, self.scale, None)

    def kept_in(self, result: Tensor, is_kept: Tensor, corner: tuple[int, int] = (0, 0)) -> Image.Image:
        """`result`, with the values of this picture, which lies at `corner`, wherever `is_kept` (1, h, w).

        Through a scale, floats would be rounded, and values beyond its ends or without data would be lost.
        """
        image, own = to_image(result, self.scale), self.values
        if own is not None and self.scale and (stored := stored_values(image)) is not None:
            values = np.atleast_3d(stored).astype(np.float64)
            if own.shape[2] == values.shape[2]:
                window = values[corner[0] :, corner[1] :][: len(own), : own.shape[1]]
                np.copyto(window, own, where=is_kept[0, ..., None].numpy())
                image = _image_of(values, self.scale, image)
        return tagged(image, self.tags)


def _is_deep(scale: Scale | None) -> TypeGuard[Scale]:
    return scale is not None and scale.results != "8-bit"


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
