"""The forms in which Python holds pictures and labels, as one: a sequence of (picture, label)."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, Subset

from ganloom.base.errors import InputError
from ganloom.data.shards.entries import LABEL_KEYS, PICTURE_KEYS
from ganloom.media.kinds import medium_by_name

HELD_OUT_SPLITS = ("val", "valid", "validation", "test")
PATH_KEYS = ("file_name", "filename", "image_path", "file_path", "filepath", "path", "file")


class NoClass(ValueError):
    """A label that names no single class. The message says what it is instead."""


@dataclass(frozen=True)
class Items:
    """Item i is a picture in any form, and its label or None."""

    rows: Any
    class_names: Sequence[Any] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        row = self.rows[index]
        if isinstance(row, Mapping) and "bytes" not in row:
            picture, label = _keys_of(row)
            row = row[picture], None if label is None else row[label]
        picture, label = (*row, None)[:2] if isinstance(row, tuple | list) and row else (row, None)
        if isinstance(picture, Mapping) and "bytes" in picture:  # Hugging Face's, not decoded
            picture = picture["bytes"] or picture.get("path")
        return picture, label

    def class_of(self, label: Any) -> str | None:
        """By the name that the dataset gives it, or else by its number. None if the label is missing."""
        if isinstance(label, Tensor | np.ndarray | np.generic):
            label = label.reshape(-1).tolist() if sum(n > 1 for n in label.shape) < 2 else label
        if isinstance(label, list | tuple) and label:
            label = label[0] if len(label) == 1 else _hot_index(label)
        if label is None or repr(label) in ("nan", "<NA>"):
            return None
        if isinstance(label, int | float) and float(label).is_integer():
            if self.class_names and label == -1:  # Hugging Face's mark for no label
                return None
            if self.class_names and not 0 <= label < len(self.class_names):
                raise NoClass(f"{label}, and only {len(self.class_names)} classes are named")
            return str(self.class_names[int(label)] if self.class_names else int(label))
        if isinstance(label, str | bytes):
            return (label.decode(errors="replace") if isinstance(label, bytes) else str(label)) or None
        raise NoClass(str(label) if isinstance(label, float) else f"a {type(label).__name__}")


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def is_picture_shape(shape: Sequence[int]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and min(shape[0], shape[2]) <= 4)


def is_given_with_labels(data: Any) -> bool:
    """Whether the caller has put differing labels with the pictures. A Dataset brings them, wanted or not."""
    if not (isinstance(data, list | tuple | Mapping) or _is_pandas(data)):
        return False
    items = items_of(data)
    labels = (
        items.rows.labels if isinstance(items.rows, _Paired) else (items[n][1] for n in range(len(items)))
    )
    try:
        return len(set(map(items.class_of, labels))) > 1
    except NoClass:
        return True


def items_of(data: Any) -> Items:
    data = data.dataset if isinstance(data, DataLoader) else data
    kind, names = type(data).__name__, _class_names(data)
    if isinstance(data, tuple | list) and len(data) == 2 and _are_pictures_and_labels(*data):
        data, names = _paired(*data)
    elif _is_pandas(data):
        data = data.tolist() if data.ndim == 1 else _of_columns({name: data[name].tolist() for name in data})
    elif isinstance(data, Mapping):
        data = _of_mapping(data)
    elif _is_picture(data):
        data = [data]
    elif isinstance(data, Iterable) and (
        isinstance(data, IterableDataset) or not (isinstance(data, Sized) and hasattr(data, "__getitem__"))
    ):
        data = list(data)
    if not (isinstance(data, Sized) and getattr(data, "ndim", 1) != 0 and len(data)):
        raise InputError(
            f"The {kind} holds no pictures. Give a path, a tensor, an array, a list of "
            "pictures or paths, a DataFrame or a Dataset."
        )
    return Items(data, names)


@dataclass(frozen=True)
class _Paired:
    """Unlike `zip`, it reads a picture only when asked."""

    pictures: Items
    labels: list[Any]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self.pictures[index][0], self.labels[index]


def _paired(pictures: Any, labels: Any) -> tuple[_Paired, Sequence[Any]]:
    """By position. The columns of a DataFrame of one-hot rows name the classes."""
    indices = [list(part.index) for part in (pictures, labels) if _is_pandas(part)]
    if len(indices) == 2 and indices[0] != indices[1] and set(indices[0]) == set(indices[1]):
        raise InputError(
            "The pictures and the labels have the same index in another order. "
            "Give labels.loc[pictures.index], or labels.to_numpy() to pair them by position."
        )
    names = list(labels.columns) if _is_pandas(labels) and labels.ndim == 2 and labels.shape[1] > 1 else []
    items = Items(pictures) if isinstance(pictures, Tensor | np.ndarray) else items_of(pictures)
    labels = list(labels.to_numpy(object) if _is_pandas(labels) else labels)
    if len(items) != len(labels):
        raise InputError(f"There are {len(items):,} pictures but {len(labels):,} labels. Give one for each.")
    return _Paired(items, labels), names


def _of_mapping(data: Mapping[Any, Any]) -> Any:
    """Columns by name, each picture's label by its path, or each class's pictures."""
    keys = [str(key).lower() for key in data]
    if any(key in PICTURE_KEYS or key.removesuffix("s") in PICTURE_KEYS for key in keys):
        is_one = any(isinstance(value, Image.Image) for value in data.values())
        return [data] if is_one else _of_columns(data)
    if all(map(medium_by_name, keys)):
        return list(data.items())
    if keys == ["train"] or any(key in HELD_OUT_SPLITS for key in keys):
        raise InputError(f"The data is divided into splits ({', '.join(keys)}). Give one of them.")
    parts = {label: items_of([part] if is_path(part) else part) for label, part in data.items()}
    return [(part[index][0], label) for label, part in parts.items() for index in range(len(part))]


def _of_columns(columns: Mapping[Any, Any]) -> Any:
    sized: dict[Any, Any] = {name: column for name, column in columns.items() if isinstance(column, Sized)}
    columns = {name: column.tolist() if _is_pandas(column) else column for name, column in sized.items()}
    if not all(map(len, columns.values())):
        return []
    picture, label = _keys_of({name: column[0] for name, column in columns.items()})
    return columns[picture] if label is None else _paired(columns[picture], columns[label])[0]


def _keys_of(row: Mapping[Any, Any]) -> tuple[Any, Any]:
    """Of its picture and of its label, which is None if it has none."""

    def named(keys: Iterable[str]) -> list[Any]:
        spellings = (spelling for key in keys for spelling in (key, f"{key}s"))
        return [by_name[spelling] for spelling in spellings if spelling in by_name]

    by_name = {str(key).lower(): key for key in row}
    pictures = named((*PICTURE_KEYS, *PATH_KEYS))[:1] or [
        key for key, value in row.items() if _is_picture(value) or (is_path(value) and _names_picture(value))
    ]
    if len(pictures) != 1:
        raise InputError(
            f"It is not clear which of {', '.join(map(str, list(row)[:30]))} holds the pictures or their "
            'paths. Name that "image", and the labels "label".'
        )
    return pictures[0], next(iter(named((*LABEL_KEYS, "y"))), None)


def _class_names(data: Any) -> Sequence[Any]:
    """As torchvision's and Hugging Face's datasets have them."""
    while isinstance(data, Subset):
        data = data.dataset
    if _is_pandas(data):  # whose attributes are its columns
        return ()
    features = getattr(data, "features", None)
    named: list[Any] = [features.get(key) for key in LABEL_KEYS] if isinstance(features, Mapping) else []
    names = next(
        (feature.names for feature in named if hasattr(feature, "names")), getattr(data, "classes", ())
    )
    return list(names) if isinstance(names, list | tuple | np.ndarray) else ()


def _hot_index(row: Sequence[Any]) -> int:
    if not all(isinstance(value, int | float) for value in row) or sorted(row) != [0] * (len(row) - 1) + [1]:
        raise NoClass(f"a row of {len(row)} values that is not one-hot")
    return row.index(1)


def _is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc")


def _names_picture(path: Any) -> bool:
    return medium_by_name(os.fspath(path)) == "picture"


def _is_picture(value: Any) -> bool:
    return isinstance(value, Image.Image) or (
        isinstance(value, Tensor | np.ndarray) and value.dtype != object and is_picture_shape(value.shape)
    )


def _are_pictures_and_labels(first: Any, second: Any) -> bool:
    """And not two items. A few grey pictures in one array have the shape of one in colour."""
    if isinstance(first, Tensor | np.ndarray) and first.ndim == 2 and _is_picture(first):
        return False
    return _are_labels(second) and not _is_item(first)


def _is_item(part: Any) -> bool:
    """Whether it is one picture, perhaps with its label, and not a sequence of pictures."""
    if isinstance(part, tuple | list) and len(part) == 2:
        return _are_labels(part[1:]) and not (is_path(part[1]) and Path(part[1]).is_file())
    return is_path(part) or isinstance(part, Image.Image | Mapping)


def _are_labels(values: Any) -> bool:
    """Whether it holds a number, a name or a row of numbers for each of several pictures."""
    if _is_pandas(values):
        return True
    if is_path(values) or isinstance(values, Mapping | bytes) or not isinstance(values, Sized):
        return False
    if not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0 or not len(values):
        return False
    first = next(iter(values))
    if isinstance(first, Tensor | np.ndarray | np.generic):
        return first.ndim < 2 or math.prod(first.shape) == 1
    return first is None or isinstance(first, int | float | str | list | tuple)
