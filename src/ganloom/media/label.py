"""The visible notice on photos and videos that a model has changed."""

from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from ganloom.media.pictures import from_pil

TEXTS = ("AI-generated face", "AI face", "AI")  # the first that fits is used


def with_label(picture: Tensor) -> Tensor:
    """In the bottom right corner, about a thirtieth of the picture high."""
    labels = [_label(text, max(9, min(picture.shape[1:]) // 36)) for text in TEXTS]
    label = next((one for one in labels if one.shape[2] <= picture.shape[2]), labels[-1])
    label = label[:, : picture.shape[1], : picture.shape[2]]
    picture = picture.clone()
    corner = picture[:, -label.shape[1] :, -label.shape[2] :]
    corner[:3] = label
    corner[3:] = 1
    return picture


@lru_cache(12)
def _label(text: str, size: int) -> Tensor:
    font, margin = ImageFont.load_default(size), size // 3
    _, _, right, bottom = font.getbbox(text)
    image = Image.new("L", (int(right) + 2 * margin, int(bottom) + margin), 30)
    ImageDraw.Draw(image).text((margin, margin // 2), text, 255, font)
    return from_pil(image)
