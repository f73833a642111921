"""Pictures that are given in memory, as one file. From there on they are read like any other data.

So a run resumes alone, other processes can read its data, and a dataset's random transforms are drawn once.
"""

import io
import os
import zipfile
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ganloom.backend.randomness import seeded
from ganloom.base.errors import InputError, cause_of, in_lines, printable
from ganloom.base.nested import flatten
from ganloom.base.progress import current_sink
from ganloom.base.skipped import warn_of_skipped
from ganloom.base.warnings import warn
from ganloom.config.settings import Settings
from ganloom.data.items import Items, NoClass, is_given_with_labels, is_path, is_picture_shape, items_of
from ganloom.data.names import as_folder_name
from ganloom.media.picture_files import DEEP_COLOUR, DEEP_GREY, UnreadablePicture, open_picture, stored_form
from ganloom.media.pictures import decode_picture, from_pil, read_picture, to_pil

DataLike: TypeAlias = str | os.PathLike[str] | Image.Image | Tensor | np.ndarray | Iterable[Any] | Sized

LABELS_OPTION = "pictures.labels"
RANGES = ((0, 1), (-1, 1), (0, 255))  # of floats. A set has the first that holds its values.
OVERSHOOT = 0.05  # of a range, which resizing may leave
MOST_PROBED = 256


def options_implied_by(data: Any) -> dict[str, Any]:
    """Labels that the caller has put with the pictures are meant to be learned."""
    return {LABELS_OPTION: True} if is_given_with_labels(data) else {}


@contextmanager
def as_path(data: Any, learns_from: str, settings: Settings) -> Iterator[Path]:
    """A path as it is, and anything else as a temporary file."""
    if is_path(data):
        yield Path(data)
        return
    if learns_from == "files":
        raise InputError(
            f"This recipe learns from files, not from a {type(data).__name__}. Give their folder."
        )
    with TemporaryDirectory() as folder:
        path = Path(folder, "picture.png" if learns_from == "picture" else "pictures.zip")
        with seeded("data"):
            _write(data, path, settings)
        try:
            yield path
        except InputError as error:
            lines = printable(str(error)).replace(str(path), "the given data").split("\n")
            raise InputError(in_lines(lines)) from None


def _write(data: Any, path: Path, settings: Settings) -> None:
    items = items_of(data)
    span = _range_of(items[n][0] for n in range(0, len(items), -(-len(items) // MOST_PROBED)))
    if path.suffix == ".png":
        if len(items) > 1:
            raise InputError(f"This recipe learns from one picture, and there are {len(items):,}. Give one.")
        content = items[0][0]
        if is_path(content):
            read_picture(content)  # for what it refuses
        try:
            path.write_bytes(_as_file(content, span, None))
        except UnreadablePicture as error:
            raise InputError(f"Cannot read the given picture: {error}. Give another.") from None
        return
    learns_labels = flatten(settings.model_dump()).get(LABELS_OPTION)
    folders = _ClassFolders(items, is_given_with_labels(data) if learns_labels is None else learns_labels)
    skipped = {}
    with zipfile.ZipFile(path, "w") as archive:
        for index in current_sink().track(range(len(items)), len(items), "reading", "picture"):
            content, label = items[index]
            try:
                file = _as_file(content, span, settings.needed_side)
            except (OSError, UnreadablePicture) as error:
                name, cause = str(content) if is_path(content) else f"picture {index}", cause_of(error)
                if settings.strict:
                    raise InputError(
                        f"--strict refuses {name}: {cause}. Remove it, or drop --strict."
                    ) from None
                skipped[name] = cause
            else:
                archive.writestr(f"{folders.of(label, index)}{index:09d}.png", file)
    if len(skipped) == len(items):
        name, cause = next(iter(skipped.items()))
        raise InputError(f"None of the given pictures can be read ({name}: {cause}). Check the paths.")
    warn_of_skipped(skipped)


class _ClassFolders:
    """Where labels are `needed`, one that is missing or names no class is refused."""

    def __init__(self, items: Items, needed: bool) -> None:
        self.items, self.needed = items, needed
        self.folders: dict[str, str] = {}
        self.taken: set[str] = set()

    def of(self, label: Any, index: int) -> str:
        """With its slash, or empty."""
        try:
            name = self.items.class_of(label)
        except NoClass as error:
            if self.needed:
                raise InputError(
                    f"The label of picture {index} is {error}. Give a name, a whole number or a one-hot row."
                ) from None
            warn("Some labels name no single class, so they are left out.")
            return ""
        if name is None:
            if self.needed:
                raise InputError(
                    f"Picture {index} has no label. Give each one, as (picture, label) or under the key "
                    '"label", or leave that picture out.'
                )
            return ""
        if name not in self.folders:
            folder = as_folder_name(name)
            while folder in self.taken:
                folder += "_"
            self.folders[name] = folder
            self.taken.add(folder)
        return f"{self.folders[name]}/"


def _as_file(content: Any, span: tuple[int, int], enough: int | None) -> bytes:
    """A picture that is much larger than `enough` is shrunk, as one in a folder would be.

    One of more than 8 bits stays as it is, so that the whole set can be put on one scale.
    """
    file = io.BytesIO()
    if is_path(content) or isinstance(content, bytes):
        with Path(content).open("rb") if is_path(content) else io.BytesIO(content) as given:
            with open_picture(given) as image:
                is_deep = stored_form(image) in (DEEP_GREY, DEEP_COLOUR)
            given.seek(0)
            if is_deep:
                return given.read()
            picture = decode_picture(given, enough)[0]
    elif isinstance(content, Image.Image) and stored_form(content) == DEEP_GREY:
        content.save(file, "TIFF")
        return file.getvalue()
    elif str(getattr(content, "dtype", "")).endswith("int16") and content.squeeze().ndim == 2:
        return _as_file(Image.fromarray(np.asarray(content).squeeze()), span, enough)
    else:
        picture = (
            from_pil(content, enough)
            if isinstance(content, Image.Image)
            else _of_array(content, span, enough)
        )
    to_pil(picture).save(file, "PNG", compress_level=1)
    return file.getvalue()


def _range_of(contents: Iterable[Any]) -> tuple[int, int]:
    arrays = (_as_tensor(content) for content in contents if isinstance(content, Tensor | np.ndarray))
    ends = torch.tensor(
        [[float(values.min()), float(values.max())] for values in arrays if values.numel()] or [0.0]
    )
    return next((span for span in RANGES if _is_within(ends, span)), RANGES[1])


def _is_within(values: Tensor, span: tuple[int, int]) -> bool:
    # Values that were normalised by a mean and a deviation must not pass for very dark ones in 0..255.
    (low, high), margin = span, OVERSHOOT * min(2, span[1] - span[0])
    return bool(values.min() >= low - margin and values.max() <= high + margin)


def _as_tensor(array: Tensor | np.ndarray) -> Tensor:
    return (
        array.detach().cpu().float()
        if isinstance(array, Tensor)
        else torch.from_numpy(array.astype("float32"))
    )


def _of_array(content: Any, span: tuple[int, int], enough: int | None) -> Tensor:
    if not (
        isinstance(content, Tensor | np.ndarray) and is_picture_shape(content.shape) and min(content.shape)
    ):
        raise InputError(
            f"A {type(content).__name__} {tuple(getattr(content, 'shape', ())) or ''} is not a picture. "
            "Give PIL images, paths, or arrays (channels, height, width) or (height, width, channels)."
        )
    values, (low, high) = _as_tensor(content), (0, 255) if "uint8" in str(content.dtype) else span
    if not _is_within(values, (low, high)):
        raise InputError(
            f"A picture has values from {values.min():.3g} to {values.max():.3g}. "
            "Give all in 0..1, -1..1 or 0..255, without Normalize."
        )
    values = values[None] if values.ndim == 2 else values if len(values) <= 4 else values.permute(2, 0, 1)
    return from_pil(to_pil((values - low) * (2 / (high - low)) - 1), enough)
