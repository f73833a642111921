"""A photo's colour profile and DPI. Images carry them in `info`, under Pillow's names."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

from PIL import Image, ImageCms

Tags: TypeAlias = dict[str, Any]

MOST_DPI = 65_535  # which a JPEG can hold
_SPACES = {b"RGB ": "RGB", b"GRAY": "L"}


def tags_of(image: Image.Image) -> Tags:
    """Those that a result can keep: a sound profile for the image's own RGB or grey, and a real DPI."""
    tags: Tags = {}
    with suppress(LookupError, TypeError, ValueError, ZeroDivisionError):
        across, down = map(float, image.info["dpi"])
        if 1 < across <= MOST_DPI and 1 < down <= MOST_DPI:  # a TIFF without any has 1
            tags["dpi"] = across, down
    with suppress(LookupError, OSError, TypeError, ImageCms.PyCMSError):
        profile = image.info["icc_profile"]
        if image.mode != "CMYK" and _mode_of(profile) == Image.getmodebase(image.mode.replace("P", "RGB")):
            _from_srgb(profile)
            tags["icc_profile"] = profile
    return tags


@contextmanager
def unconverted(image: Image.Image) -> Iterator[Tags]:
    """In the block, reading the image gives its own values instead of sRGB."""
    tags, info = tags_of(image), image.info
    image.info = {name: value for name, value in info.items() if name not in tags}
    try:
        yield tags
    finally:
        image.info = info


def converted(image: Image.Image, tags: Tags) -> Image.Image:
    """From 8 bits of sRGB to the profile's colours."""
    if "icc_profile" not in tags:
        return image
    result = _from_srgb(tags["icc_profile"]).apply(image.convert("RGB"))
    if image.has_transparency_data:
        result.putalpha(image.getchannel("A"))
    return result


def tagged(image: Image.Image, tags: Tags) -> Image.Image:
    """For an image that has the profile's colours already. Grey is made RGB if the profile is for that."""
    if image.mode in ("L", "LA") and "icc_profile" in tags and _mode_of(tags["icc_profile"]) == "RGB":
        image = image.convert(image.mode.replace("L", "RGB"))
    image.info.update(tags.items())
    return image


def _mode_of(profile: bytes) -> str:
    return _SPACES[profile[16:20]]


def _from_srgb(profile: bytes) -> ImageCms.ImageCmsTransform:
    target = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    return ImageCms.buildTransform(ImageCms.createProfile("sRGB"), target, "RGB", _mode_of(profile))
