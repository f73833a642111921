"""Picture files to tensors (channels, height, width) in −1..1, and back."""

import io
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms
from torch import Tensor

from ganloom.base.errors import InputError, cause_of
from ganloom.base.warnings import warn
from ganloom.media.deep_files import TIFF_SUFFIXES, encode_marked
from ganloom.media.deep_values import TWELVE_BITS, colours_of, deep_values
from ganloom.media.marking import record_in, xmp_packet
from ganloom.media.picture_files import UnreadablePicture, open_picture, orientation_of
from ganloom.media.print_tags import Tags
from ganloom.media.scales import Extent, Scale, span_text

PictureLike: TypeAlias = str | Path | Image.Image | Tensor

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", *TIFF_SUFFIXES)
LUMA = (0.299, 0.587, 0.114)
_UPRIGHTING = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_picture(source: PictureLike, scale: Scale | None = None) -> Tensor:
    """A picture as a viewer shows it: upright and in sRGB.

    It has 1 channel if grey or else 3, plus an alpha channel if any of it is transparent. A picture of
    more than 8 bits is put on `scale`, which is a model's, or else on one of its own.
    """
    if isinstance(source, Tensor):
        if source.ndim != 3 or len(source) > 4 or not source.is_floating_point():
            raise InputError(
                f"A picture tensor must be floats in -1..1, shaped (channels, height, width), "
                f"not {source.dtype} {tuple(source.shape)}."
            )
        return source.detach().float().cpu()
    with opened(source) as image:
        if scale and not scale.by_type and (values := deep_values(image)) is not None:
            if not scale.holds(extent := Extent.of(values, image.mode != "F")):
                warn(
                    f"{'The picture' if image is source else source} has values from "
                    f"{span_text(extent.low, extent.high)}, and the model knows only those from {scale}."
                )
            return on_scale(image, values, scale, None)
        return from_pil(image, scale=scale)


@contextmanager
def opened(source: str | Path | Image.Image) -> Iterator[Image.Image]:
    """Whatever fails in the block becomes an `InputError` that names the file."""
    if isinstance(source, Image.Image):
        yield source
        return
    path = Path(source)
    if not path.is_file():
        cause = "it is a folder" if path.is_dir() else "there is no such file"
        raise InputError(f"Cannot read the picture {path}: {cause}. Give the path of one picture file.")
    try:
        with path.open("rb") as file, open_picture(file) as image:
            yield image
    except (OSError, UnreadablePicture) as error:
        raise InputError(
            f"Cannot read the picture {path}: {cause_of(error)}. Save it again as PNG or JPEG."
        ) from None


def decode_picture(
    content: bytes | IO[bytes], enough: int | None = None, scale: Scale | None = None
) -> tuple[Tensor, tuple[int, int]]:
    """The picture and its full upright size. With `enough`, a much larger one comes back smaller, which is
    far quicker, but with at least twice that many pixels each way."""
    with open_picture(io.BytesIO(content) if isinstance(content, bytes) else content) as image:
        if not (scale and scale.by_type) and (values := deep_values(image)) is not None:
            return on_scale(image, values, scale, enough), (values.shape[0], values.shape[1])
        stored = image.size
        is_drafted = enough and image.draft(None, (2 * enough, 2 * enough))
        is_sideways = _orientation(image) >= 5
        width, height = stored if is_drafted else image.size
        return _as_pillow_reads(image, enough), (width, height) if is_sideways else (height, width)


def from_pil(image: Image.Image, enough: int | None = None, scale: Scale | None = None) -> Tensor:
    scale = scale or getattr(image, "ganloom_scale", None)  # which a model's own results carry
    if not (scale and scale.by_type) and (values := deep_values(image)) is not None:
        return on_scale(image, values, scale, enough)
    return _as_pillow_reads(image, enough)


def on_scale(image: Image.Image, values: NDArray, scale: Scale | None, enough: int | None) -> Tensor:
    extent, colours = Extent.of(values, image.mode != "F"), colours_of(values)
    profile = image.info.get("icc_profile") if colours.shape[2] == 1 else None
    is_photo = profile and TWELVE_BITS < extent.high <= 65535
    scale = scale or (Scale(high=65535) if is_photo else Scale.for_one(extent))
    shares = scale.shares(colours)
    if profile and scale.results == "8-bit":  # deeper results keep the file's own values
        shares = _toned(shares, profile)
    layers = [*shares.transpose(2, 0, 1), *values.transpose(2, 0, 1)[shares.shape[2] :] / 65535]
    factor = _reduction(values.shape[:2], enough)
    return torch.from_numpy(np.stack([_reduced(layer, factor) for layer in layers])) * 2 - 1


def _as_pillow_reads(image: Image.Image, enough: int | None) -> Tensor:
    if not image.mode.startswith(("I", "F")):  # which Pillow would clip to 8 bits
        return from_bytes(bytes_of(image, enough))
    tags = getattr(image, "tag_v2", {})
    is_signed_16 = (tags.get(ExifTags.Base.SampleFormat), tags.get(ExifTags.Base.BitsPerSample)) == (
        (2,),
        (16,),
    )
    image = _upright(image)
    factor, profile = _reduction(image.size, enough), image.info.get("icc_profile")
    return _grey_by_type(image, factor, profile, black=-(2**15) if is_signed_16 else 0)


def bytes_of(image: Image.Image, enough: int | None = None) -> NDArray[np.uint8]:
    """(channels, height, width) of an 8-bit image, with the channels that `read_picture` gives."""
    image = _upright(image)
    factor, profile = _reduction(image.size, enough), image.info.get("icc_profile")
    # Before reducing, so that the mode it was saved in makes no difference.
    mode = (
        "RGBA" if image.has_transparency_data else {"1": "L", "L": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    )
    image = image if image.mode == mode else image.convert(mode)
    image = image.reduce(factor) if factor > 1 else image
    pixels = np.asarray(_in_srgb(image, profile))
    if (pixels[0] == pixels[0, :, :1]).all() and (
        pixels == pixels[..., :1]
    ).all():  # the first row mostly tells
        pixels = pixels[..., :1]
    if mode == "RGBA" and (alpha := np.asarray(image.getchannel("A"))).min() < 255:
        pixels = np.dstack([pixels, alpha])
    return pixels.transpose(2, 0, 1)


def from_bytes(pixels: NDArray[np.uint8]) -> Tensor:
    return torch.from_numpy(pixels.astype(np.float32, order="C")).div_(127.5).sub_(1)


def _upright(image: Image.Image) -> Image.Image:
    return image.transpose(_UPRIGHTING[turn]) if (turn := _orientation(image)) else image


def _orientation(image: Image.Image) -> int:
    """What is left to do after decoding, in which TIFF and HEIC turn themselves; 0 for nothing."""
    image.load()
    return orientation_of(image)


def _reduction(size: tuple[int, ...], enough: int | None) -> int:
    return max(1, min(size) // (2 * enough)) if enough else 1


def _reduced(layer: NDArray, factor: int) -> NDArray:
    return np.asarray(Image.fromarray(layer.astype(np.float32)).reduce(factor))


def _grey_by_type(image: Image.Image, factor: int, profile: bytes | None, black: int) -> Tensor:
    values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0) - black
    whites = (1, 255, 65535) if image.mode == "F" else (65535, 2**31)
    white = next((top for top in whites if values.max() <= top), whites[-1])
    layers = [values / white]
    if (clear := values == image.info.get("transparency", np.nan)).any():
        layers.append(~clear)
    layers = [_reduced(layer, factor) for layer in layers]
    if profile:
        layers[0] = _toned(layers[0], profile)
    return torch.from_numpy(np.stack(layers)).float().clamp(0, 1) * 2 - 1


def _toned(grey: NDArray, profile: bytes) -> NDArray:
    """In 0..1. Pillow converts only 8 bits, so the profile's curve is sampled there."""
    ramp = Image.frombytes("L", (256, 1), bytes(range(256)))
    return np.interp(grey, np.linspace(0, 1, 256), np.asarray(_in_srgb(ramp, profile))[0, :, 1] / 255)


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    # Viewers, too, ignore a profile that is broken or made for another mode.
    with suppress(OSError, TypeError, ImageCms.PyCMSError):
        if profile:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            is_grey = profile[16:20] == b"GRAY" and _is_grey(image)
            own = image if image.mode == "CMYK" else image.convert("L" if is_grey else "RGB")
            shown = ImageCms.profileToProfile(own, source, ImageCms.createProfile("sRGB"), outputMode="RGB")
            assert shown is not None
            # Rounding would tint a grey.
            image = shown.getchannel("G") if is_grey else shown
    return image if image.mode == "RGB" else image.convert("RGB")


def _is_grey(image: Image.Image) -> bool:
    pixels = np.asarray(image.convert("RGB"))
    return bool((pixels == pixels[..., :1]).all())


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


def to_levels(content: Tensor, is_deep: bool) -> Tensor:
    """In 0..255: bytes or, to keep more than 8 bits, floats."""
    return (content + 1) * 127.5 if is_deep else to_bytes(content)


def to_pil(picture: Tensor) -> Image.Image:
    return Image.fromarray(to_bytes(picture).permute(1, 2, 0).squeeze(2).contiguous().numpy())


def with_own_channels(image: Image.Image) -> Tensor:
    """Undoes `to_pil`. Unlike `from_pil`, it keeps channels that happen to show nothing."""
    return torch.tensor(np.atleast_3d(np.asarray(image))).permute(2, 0, 1) / 127.5 - 1


def with_record(image: Image.Image, record: Mapping[str, Any]) -> Image.Image:
    """`save` then notes in the file how it was drawn. In `info`, it would make equal pictures unequal."""
    vars(image)["ganloom_record"] = record
    return image


def record_of(picture: PictureLike) -> Mapping[str, Any]:
    if isinstance(picture, str | Path):
        with Path(picture).open("rb") as file, open_picture(file) as image:
            return record_of(image)
    info = getattr(picture, "info", {})
    return getattr(picture, "ganloom_record", None) or record_in(
        info.get("xmp") or info.get("XML:com.adobe.xmp") or ""
    )


def encode_picture(
    picture: Tensor,
    suffix: str,
    edited: bool = False,
    record: Mapping[str, Any] | None = None,
    tags: Tags | None = None,
) -> bytes:
    file, xmp, tags = io.BytesIO(), xmp_packet(edited, record), tags or {}
    if suffix in (".png", *TIFF_SUFFIXES):
        return encode_marked(to_pil(picture), suffix, xmp, tags)
    if max(picture.shape) > (limit := 16_383 if suffix == ".webp" else 65_500):
        raise InputError(f"A {suffix} file holds at most {limit:,} pixels a side. Write a PNG instead.")
    if suffix == ".webp":
        to_pil(picture).save(file, "WEBP", quality=95, xmp=xmp.encode(), **tags)
    else:
        to_pil(opaque(picture)).save(file, "JPEG", quality=95, subsampling=0, xmp=xmp.encode(), **tags)
    return file.getvalue()


def contact_sheet(
    pictures: Iterable[Tensor],
    columns: int | None = None,
    gap: int = 2,
    *,
    count: int | None = None,
    blank: float = 1,
) -> Tensor:
    """Pictures (channels, height, width) in rows on white, as near to a square as they fill.

    Clips give a clip. With their `count`, they are taken one at a time, so that only the sheet is held.
    """
    if count is None:
        count = len(pictures := list(pictures))
    rest = iter(pictures)
    *leading, height, width = (first := next(rest)).shape
    columns = columns or math.ceil(math.sqrt(count))
    size = math.ceil(count / columns) * (height + gap) - gap, columns * (width + gap) - gap
    sheet = first.new_full((*leading, *size), blank)
    for index, picture in enumerate(chain([first], rest)):
        top, left = index // columns * (height + gap), index % columns * (width + gap)
        sheet[..., top : top + height, left : left + width] = picture
    return sheet
