"""Taking pictures as face crops, and noticing when they are none, or were aligned in another way."""

from pathlib import Path
from typing import IO

from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.base.warnings import warn
from ganloom.data.pictures import PictureFiles
from ganloom.faces.settings import Template
from ganloom.media.picture_files import open_picture
from ganloom.media.pictures import PictureLike, cover, opaque, read_picture

TEMPLATE_KEY = "ganloom-template"  # of the PNG text in which `faces align` notes how it made a crop
MOST_CHECKED = 200  # files, from all over a set


def aligned_face(face: PictureLike, side: int | None, template: Template | None = None) -> Tensor:
    """A picture that is a face crop already, as training would read it; by default at its own size."""
    picture, name = opaque(read_picture(face), 3), face if isinstance(face, str | Path) else None
    if name:
        with Path(name).open("rb") as file:
            _checked_size(file, Path(name), template)
    if _is_oblong(*picture.shape[1:]):
        warn(f"{name or 'A picture'} is too oblong for a face crop. Make one with `ganloom faces align`.")
    side = side or min(picture.shape[1:])
    return picture if picture.shape[1:] == (side, side) else cover(picture, (side, side))


def check_crops(files: PictureFiles, template: Template | None) -> list[str]:
    """Refuses another template. Returns the warnings."""
    are_oblong = []
    for name in files.names[:: -(-len(files) // MOST_CHECKED)]:
        with files.source.open(name) as file:
            are_oblong.append(_is_oblong(*_checked_size(file, files.path / name, template)))
    if 2 * sum(are_oblong) > len(are_oblong):
        return ["Most pictures are too oblong for face crops. Make those with `ganloom faces align` first."]
    return []


def _checked_size(file: IO[bytes], path: Path, template: Template | None) -> tuple[int, int]:
    """Crops from other programs name no template, and pass."""
    with open_picture(file) as image:
        used, size = image.info.get(TEMPLATE_KEY, template), image.size
    if template and used != template:
        raise InputError(
            f"{path} was aligned to the template {used}, and not to {template}. "
            f"Align its photo with --template {template}, or train with --faces.template {used}."
        )
    return size


def _is_oblong(*sides: int) -> bool:
    return max(sides) > 1.3 * min(sides)
