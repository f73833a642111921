"""Pictures that are given in memory, as one file. From there on they are read like any other data.

So a run resumes alone, other processes can read its data, and a dataset's random transforms are drawn once.
"""

import io
import math
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, Subset

from ganloom.backend.randomness import seeded
from ganloom.base.errors import InputError, cause_of, in_lines, printable
from ganloom.base.progress import current_sink
from ganloom.base.warnings import warn
from ganloom.config.settings import Settings
from ganloom.data.labels import as_folder_name
from ganloom.media.picture_files import DEEP_GREY, UnreadablePicture, open_picture, stored_form
from ganloom.media.pictures import decode_picture, from_pil, read_picture, to_pil

DataLike: TypeAlias = str | os.PathLike[str] | Image.Image | Tensor | np.ndarray | Iterable[Any] | Sized

PICTURE_KEYS = ("image", "img", "pixel_values", "picture")
LABEL_KEYS = ("label", "labels", "fine_label", "class", "target")
RANGES = ((0, 1), (-1, 1), (0, 255))  # of floats. A set has the first that holds its values.
OVERSHOOT = 0.05  # of a range, which resizing may leave
MOST_PROBED = 256


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


@contextmanager
def as_path(data: Any, learns_from: str, settings: Settings) -> Iterator[Path]:
    """A path as it is, and anything else as a temporary file."""
    data = data.dataset if isinstance(data, DataLoader) else data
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
    items = _items(data)
    span = _range_of(_split(items[n])[0] for n in range(0, len(items), -(-len(items) // MOST_PROBED)))
    deep = 0
    if path.suffix == ".png":
        if len(items) > 1:
            raise InputError(f"This recipe learns from one picture, and there are {len(items):,}. Give one.")
        content = _split(items[0])[0]
        to_pil(read_picture(content) if is_path(content) else _picture(content, span, None)).save(path)
        _warn_of_depth(_is_deep(content))
        return
    with zipfile.ZipFile(path, "w") as archive:
        for index in current_sink().track(range(len(items)), len(items), "reading", "picture"):
            content, label = _split(items[index])
            try:
                picture = to_pil(_picture(content, span, settings.needed_side))
            except (OSError, UnreadablePicture) as error:
                cause = f"{content if is_path(content) else f'picture {index}'}: {cause_of(error)}"
                if settings.strict:
                    raise InputError(f"--strict refuses {cause}. Remove it, or drop --strict.") from None
                warn(f"Skipped {cause}")
                continue
            picture.save(file := io.BytesIO(), "PNG", compress_level=1)
            archive.writestr(f"{_folder(data, label)}{index:09d}.png", file.getvalue())
            deep += _is_deep(content)
    _warn_of_depth(deep)


def _is_deep(content: Any) -> bool:
    if is_path(content):
        with Path(content).open("rb") as file, open_picture(file) as image:
            return _is_deep(image)
    return isinstance(content, Image.Image) and stored_form(content) == DEEP_GREY


def _warn_of_depth(count: int) -> None:
    if count:
        warn(
            f"16 bits are cut to 8 in {count:,} of the pictures, as in all that are given in memory. "
            "To keep their depth, give the path of their folder or file as the data."
        )


def _items(data: Any) -> Any:
    """Something with a length and items."""
    if isinstance(data, Mapping):
        raise InputError(f"The data has several parts ({', '.join(map(str, data))}). Give one of them.")
    if isinstance(data, tuple | list) and len(data) == 2 and _are_labels(data[1]) and not _is_item(data[0]):
        if len(data[0]) != len(data[1]):
            raise InputError(f"There are {len(data[0]):,} pictures but {len(data[1]):,} labels.")
        data = zip(*data, strict=True)
    if isinstance(data, Image.Image) or (isinstance(data, Tensor | np.ndarray) and _is_picture(data.shape)):
        data = [data]
    elif isinstance(data, Iterable) and (
        isinstance(data, IterableDataset) or not (isinstance(data, Sized) and hasattr(data, "__getitem__"))
    ):
        data = list(data)
    if not (isinstance(data, Sized) and getattr(data, "ndim", 1) != 0 and len(data)):
        raise InputError(
            f"The {type(data).__name__} holds no pictures. Give a path, a tensor, an array, a list of "
            "pictures or paths, or a Dataset."
        )
    return data


def _is_item(part: Any) -> bool:
    """Whether it is one picture, perhaps with its label, and not a sequence of pictures."""
    if isinstance(part, tuple | list) and len(part) == 2:
        return _are_labels(part[1:]) and not (is_path(part[1]) and Path(part[1]).is_file())
    return is_path(part) or isinstance(part, Image.Image | Mapping)


def _are_labels(values: Any) -> bool:
    if (
        is_path(values)
        or isinstance(values, Mapping)
        or not isinstance(values, Sized)
        or getattr(values, "ndim", 1) == 0
        or not len(values)
    ):
        return False
    first = next(iter(cast(Any, values)))
    return isinstance(first, int | float | str) or (
        isinstance(first, Tensor | np.ndarray | np.generic) and math.prod(first.shape) == 1
    )


def _is_picture(shape: Sequence[int]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and min(shape[0], shape[2]) <= 4)


def _split(item: Any) -> tuple[Any, ...]:
    """The picture, and its label or None."""
    if isinstance(item, Mapping):
        picture, label = (
            next((item[k] for k in keys if k in item), None) for keys in (PICTURE_KEYS, LABEL_KEYS)
        )
        if picture is None:
            raise InputError(f'An item has only {", ".join(map(str, item))}. Name its picture "image".')
        return picture, label
    return (*item, None)[:2] if isinstance(item, tuple | list) and item else (item, None)


def _folder(data: Any, label: Any) -> str:
    """Classes are named as torchvision's and Hugging Face's datasets name them, or else by their numbers."""
    while isinstance(data, Subset):
        data = data.dataset
    if hasattr(label, "shape") and math.prod(label.shape) == 1:
        label = label.item()
    if isinstance(label, int | float) and float(label).is_integer():
        features = getattr(data, "features", None)
        named: list[Any] = [features.get(key) for key in LABEL_KEYS] if isinstance(features, Mapping) else []
        names = next((f.names for f in named if hasattr(f, "names")), getattr(data, "classes", ()))
        label = str(names[int(label)] if 0 <= label < len(names) else int(label))
    return as_folder_name(label) + "/" if isinstance(label, str) and label else ""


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


def _picture(content: Any, span: tuple[int, int], enough: int | None) -> Tensor:
    """A picture that is much larger than `enough` is shrunk, as one in a folder would be."""
    if is_path(content):
        with Path(content).open("rb") as file:
            return decode_picture(file, enough)[0]
    if isinstance(content, Image.Image):
        return from_pil(content, enough)
    if not (isinstance(content, Tensor | np.ndarray) and _is_picture(content.shape) and min(content.shape)):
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
