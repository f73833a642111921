"""Reading and writing pictures and clips. In memory they are float tensors in −1..1, channels first."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from ganloom.errors import InputError
from ganloom.files import require_new, write_atomically
from ganloom.media.clips import CLIP_SUFFIXES, encode_clip
from ganloom.media.pictures import PICTURE_SUFFIXES, encode_picture, from_pil, opaque


def suffix_for(content: Tensor) -> str:
    return ".mp4" if content.ndim == 4 else ".png"


def require_suffix(path: Path, is_clip: bool) -> None:
    allowed = CLIP_SUFFIXES if is_clip else PICTURE_SUFFIXES
    if path.suffix.lower() not in allowed:
        raise InputError(f"Cannot write {path}: end its name with one of {', '.join(allowed)}.")


def encode(content: Tensor, suffix: str, fps: float = 10, edited: bool = False) -> bytes:
    if content.ndim == 4:
        return encode_clip(content, suffix, fps)
    return encode_picture(content, suffix, edited)


def save(
    content: Tensor | Image.Image | Sequence[Image.Image],
    path: str | Path,
    *,
    fps: float = 10,
    edited: bool = False,
) -> None:
    """Write a picture or a clip to a new file, marked as generated in its metadata.

    `edited` marks a picture as a real one that a model changed.
    """
    if isinstance(content, Image.Image):
        content = from_pil(content)
    elif not isinstance(content, Tensor):
        content = torch.stack([opaque(from_pil(frame), 3) for frame in content])
    path = Path(path)
    require_suffix(path, is_clip=content.ndim == 4)
    require_new([path])
    write_atomically(path, encode(content, path.suffix.lower(), fps, edited))
