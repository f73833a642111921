"""Reading and writing pictures, clips and sounds. In memory they are float tensors in −1..1."""

import io
from collections.abc import Iterable
from pathlib import Path

from PIL import Image
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.base.files import replacing, require_new, write_atomically
from ganloom.base.warnings import warn
from ganloom.media.clips import CLIP_SUFFIXES, write_clip
from ganloom.media.deep_files import encode_values, suffixes_that_hold
from ganloom.media.deep_images import stored_values
from ganloom.media.marking import xmp_packet
from ganloom.media.pictures import PICTURE_SUFFIXES, encode_picture, from_pil, to_pil, with_own_channels
from ganloom.media.print_tags import tagged, tags_of, unconverted
from ganloom.media.sounds import encode_sound

# A path that ends in one of these names a file, and not a folder.
SUFFIXES: tuple[str, ...] = (
    *PICTURE_SUFFIXES,
    *CLIP_SUFFIXES,
    ".bmp",
    ".mov",
    ".mkv",
    ".avi",
    ".webm",
)
SUFFIXES += (".wav", ".mp3", ".flac", ".ogg", ".m4a")


def suffix_for(content: Tensor) -> str:
    return {1: ".wav", 4: ".mp4"}.get(content.ndim, ".png")


def usual_suffix(image: Image.Image) -> str:
    """That of the format which keeps its values."""
    return ".png" if (values := stored_values(image)) is None else suffixes_that_hold(values)[0]


def require_suffix(path: Path, is_clip: bool) -> None:
    allowed = CLIP_SUFFIXES if is_clip else PICTURE_SUFFIXES
    if path.suffix.lower() not in allowed:
        raise InputError(f"Cannot write {path}: end its name with one of {', '.join(allowed)}.")


def encode(
    content: Tensor, suffix: str, fps: float = 10, edited: bool = False, rate: int | None = None
) -> bytes:
    if content.ndim == 1:
        if not rate:
            raise InputError("A sound needs its sample rate. Give rate, such as a model's sound_rate.")
        return encode_sound(content, rate)
    if content.ndim == 4:
        write_clip(file := io.BytesIO(), content, suffix, fps, edited)
        return file.getvalue()
    return encode_picture(content, suffix, edited)


def save(
    content: Tensor | Image.Image | Iterable[Tensor | Image.Image],
    path: str | Path,
    *,
    fps: float = 10,
    edited: bool = False,
    rate: int | None = None,
) -> None:
    """Write a picture, a clip or a sound (samples,) to a new file, marked as generated in its metadata.

    A clip may be an iterator of frames, which are written as they come.
    `edited` marks real content that a model changed. `rate` is a sound's samples per second.
    An image keeps its colour profile, its DPI and more than 8 bits, where the format can hold them.
    """
    if isinstance(content, Image.Image):
        _save_image(content, Path(path), edited)
        return
    path = Path(path)
    dimensions, suffix = content.ndim if isinstance(content, Tensor) else 4, path.suffix.lower()
    if dimensions > 1:
        require_suffix(path, is_clip=dimensions == 4)
    elif suffix != ".wav":
        raise InputError(f"Cannot write {path}: end its name with .wav.")
    require_new([path])
    if not isinstance(content, Tensor) or dimensions == 4:
        with replacing(path) as file:
            write_clip(file, content, suffix, fps, edited)
    else:
        write_atomically(path, encode(content, suffix, fps, edited, rate))


def _save_image(image: Image.Image, path: Path, edited: bool) -> None:
    require_suffix(path, is_clip=False)
    require_new([path])
    record, values, suffix = getattr(image, "ganloom_record", None), stored_values(image), path.suffix.lower()
    if values is not None:
        if suffix in (suffixes := suffixes_that_hold(values)):
            write_atomically(path, encode_values(values, suffix, xmp_packet(edited, record), tags_of(image)))
            return
        warn(f"A {suffix} file shows the picture in 8 bits. A {suffixes[0]} keeps its values.")
    with unconverted(image) as tags:
        picture = with_own_channels(tagged(to_pil(from_pil(image)), tags))
    write_atomically(path, encode_picture(picture, suffix, edited, record, tags))
