"""Picture files to tensors (channels, height, width) in −1..1, and back."""

import io
import math
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
import torch.nn.functional as F
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin
from torch import Tensor

from ganloom.errors import InputError
from ganloom.media.marking import xmp_packet

PictureLike: TypeAlias = str | Path | Image.Image | Tensor

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")
LUMA = (0.299, 0.587, 0.114)


def is_still_picture(name: str) -> bool:
    """By its suffix, for folders where pictures lie among videos or sounds."""
    return Image.registered_extensions().get(Path(name).suffix.lower()) not in (None, "GIF", "MPEG")


def read_picture(source: PictureLike) -> Tensor:
    """A picture as a viewer shows it: upright and in sRGB.

    It has 1 channel if grey or else 3, plus an alpha channel if any of it is transparent.
    """
    if isinstance(source, Tensor):
        if source.ndim != 3 or len(source) > 4 or not source.is_floating_point():
            raise InputError(
                f"A picture tensor must be floats in -1..1, shaped (channels, height, width), "
                f"not {source.dtype} {tuple(source.shape)}."
            )
        return source.detach().float().cpu()
    if isinstance(source, Image.Image):
        return from_pil(source)
    path = Path(source)
    if not path.is_file():
        cause = "it is a folder" if path.is_dir() else "there is no such file"
        raise InputError(f"Cannot read the picture {path}: {cause}. Give the path of one picture file.")
    try:
        return decode_picture(path.read_bytes())[0]
    except (OSError, UnreadablePicture) as error:
        raise InputError(f"Cannot read the picture {path}: {error}. Save it again as PNG or JPEG.") from None


class UnreadablePicture(ValueError):
    """Its message is the cause alone."""


def decode_picture(content: bytes, enough: int | None = None) -> tuple[Tensor, tuple[int, int]]:
    """The picture and its full upright size. With `enough`, a much larger one comes back smaller, which is
    far quicker, but with at least twice that many pixels each way."""
    try:
        with Image.open(io.BytesIO(content)) as image:
            width, height = image.size
            if image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8):
                width, height = height, width
            if enough:
                image.draft(None, (2 * enough, 2 * enough))
            return from_pil(image, enough), (height, width)
    except Image.DecompressionBombError:
        raise UnreadablePicture("it has too many pixels") from None
    except Image.UnidentifiedImageError:
        raise UnreadablePicture("it is not in a known picture format" if content else "it is empty") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:  # Pillow's decoders raise all of these
        raise UnreadablePicture(str(error)) from None


def from_pil(image: Image.Image, enough: int | None = None) -> Tensor:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to 8 bits
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        white = 65535 if image.mode != "F" else next((top for top in (1, 255) if values.max() <= top), 65535)
        return torch.from_numpy(values / white).clamp(0, 1)[None] * 2 - 1
    if enough and image.mode in ("L", "LA", "RGB", "RGBA") and "transparency" not in image.info:
        image = image.reduce(max(1, min(image.size) // (2 * enough)))
    alpha = None
    if image.has_transparency_data:
        alpha = np.asarray(image.convert("RGBA"))[..., 3:]
    pixels = np.asarray(_in_srgb(image))
    if (pixels == pixels[..., :1]).all():
        pixels = pixels[..., :1]
    if alpha is not None and alpha.min() < 255:
        pixels = np.concatenate([pixels, alpha], axis=-1)
    return torch.from_numpy(pixels.transpose(2, 0, 1).astype(np.float32, order="C")).div_(127.5).sub_(1)


def _in_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode != "CMYK":
        image = image.convert("RGBA" if image.has_transparency_data else "RGB").convert("RGB")
    if profile:
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            return (
                ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB")
                or image
            )
        except (OSError, ImageCms.PyCMSError):
            pass  # viewers, too, ignore a profile that is broken or made for another mode
    return image.convert("RGB")


def split_alpha(picture: Tensor) -> tuple[Tensor, Tensor]:
    """The colour channels, and the opacity (1, height, width) in 0..1."""
    if len(picture) in (2, 4):
        return picture[:-1], (picture[-1:] + 1) / 2
    return picture, torch.ones_like(picture[:1])


def opaque(picture: Tensor, channels: int | None = None) -> Tensor:
    """The picture on white, with 1 or 3 channels if asked."""
    if len(picture) in (2, 4):
        colour, opacity = split_alpha(picture)
        picture = colour * opacity + (1 - opacity)
    if channels == 1 and len(picture) == 3:
        return torch.einsum("chw,c->hw", picture, picture.new_tensor(LUMA))[None]
    return picture.expand(channels or len(picture), -1, -1)


def with_channels(picture: Tensor, channels: int) -> Tensor:
    """On white, with 1 or 3 channels, or with alpha as a fourth. Resizing this form leaves no fringes."""
    if channels < 4:
        return opaque(picture, channels)
    return torch.cat([opaque(picture, 3), 2 * split_alpha(picture)[1] - 1])


def lifted_from_white(picture: Tensor) -> Tensor:
    """Undoes `with_channels`: the colours of a picture with alpha as files store them."""
    if len(picture) < 4:
        return picture
    colour, opacity = split_alpha(picture.clamp(-1, 1))
    return torch.cat([(1 + (colour - 1) / opacity.clamp(min=1 / 255)).clamp(-1, 1), picture[3:]])


def cover(picture: Tensor, size: tuple[int, int]) -> Tensor:
    """The largest centred part that has the shape of `size`, resized to it."""
    height, width = picture.shape[1:]
    scale = min(height / size[0], width / size[1])
    rows, columns = (max(1, round(side * scale)) for side in size)
    part = picture.narrow(1, (height - rows) // 2, rows).narrow(2, (width - columns) // 2, columns)
    return F.interpolate(part[None], size, mode="bicubic", antialias=True)[0].clamp(-1, 1)


def as_saved(content: Tensor) -> Tensor:
    """Rounded to 8 bits, so that scores describe the files that a user gets."""
    return to_bytes(content) / 127.5 - 1


def to_bytes(content: Tensor) -> Tensor:
    """The same shape, in 0..255 on the CPU."""
    return content.detach().float().add(1).mul_(127.5).round_().clamp_(0, 255).to("cpu", torch.uint8)


def to_pil(picture: Tensor) -> Image.Image:
    return Image.fromarray(to_bytes(picture).permute(1, 2, 0).squeeze(2).contiguous().numpy())


def encode_picture(picture: Tensor, suffix: str, edited: bool = False) -> bytes:
    file, xmp = io.BytesIO(), xmp_packet(edited)
    if suffix != ".png" and max(picture.shape) > (limit := 16_383 if suffix == ".webp" else 65_500):
        raise InputError(f"A {suffix} file holds at most {limit:,} pixels a side. Write a PNG instead.")
    if suffix == ".png":
        chunks = PngImagePlugin.PngInfo()
        chunks.add_itxt("XML:com.adobe.xmp", xmp)  # Pillow ignores xmp= for PNG
        to_pil(picture).save(file, "PNG", pnginfo=chunks)
    elif suffix == ".webp":
        to_pil(picture).save(file, "WEBP", quality=95, xmp=xmp.encode())
    else:
        to_pil(opaque(picture)).save(file, "JPEG", quality=95, subsampling=0, xmp=xmp.encode())
    return file.getvalue()


def contact_sheet(pictures: Tensor, columns: int | None = None, gap: int = 2) -> Tensor:
    """Pictures (count, channels, height, width) in rows on white, as near to a square as they fill.

    Clips, which have an axis of frames after the first, give a clip.
    """
    if pictures.ndim == 5:
        return torch.stack([contact_sheet(frames, columns, gap) for frames in pictures.unbind(1)])
    count, channels, height, width = pictures.shape
    columns = columns or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    cells = F.pad(pictures, (0, gap, 0, gap, 0, 0, 0, rows * columns - count), value=1)
    sheet = cells.view(rows, columns, channels, height + gap, width + gap).permute(2, 0, 3, 1, 4)
    return sheet.flatten(3).flatten(1, 2)[:, : rows * (height + gap) - gap, : columns * (width + gap) - gap]
