"""A set of pictures of mixed sizes and modes, as examples of one size."""

import hashlib
import os
import posixpath
import zlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch
from torch import Tensor

from ganloom.data.base import Data
from ganloom.data.sources import Source
from ganloom.errors import InputError, cause_of
from ganloom.media.picture_files import UnreadablePicture, open_picture
from ganloom.media.pictures import contact_sheet, cover, decode_picture, opaque, to_bytes, with_channels
from ganloom.media.resize import scaled_to

SCAN_CHUNK = 256  # files in flight
_MODES = {1: "grey", 3: "colour", 4: "colour with transparency"}


class PictureFacts(NamedTuple):
    height: int
    width: int
    channels: int
    checksum: int


@dataclass(kw_only=True)
class PictureSet(Data):
    """Item i is (picture, label). The picture is bytes (channels, height, width); a fourth channel is
    alpha, and the colours under it lie on white."""

    path: Path
    shape: tuple[int, int, int]
    classes: list[str] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        raise NotImplementedError

    def pictures(self, indices: range | list[int]) -> Tensor:
        """In −1..1."""
        return torch.stack([self[index][0] for index in indices]) / 127.5 - 1


@dataclass(kw_only=True)
class PictureFiles(PictureSet):
    source: Source
    names: list[str]
    cache: dict[int, Tensor] | None  # filled as pictures are first used

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        picture = None if self.cache is None else self.cache.get(index)
        if picture is None:
            picture = self._read(self.names[index])
            if self.cache is not None:
                self.cache[index] = picture
        return picture, self.labels[index]

    def _read(self, name: str) -> Tensor:
        channels, height, width = self.shape
        with self.source.reading_again(name):
            picture, _ = decode_picture(self.source.read(name), enough=max(height, width))
        return to_bytes(cover(with_channels(picture, channels), (height, width)))


def read_pictures(
    path: str | Path,
    size: int | tuple[int, int],
    *,
    aspect: float | None = None,
    channels: int | None = None,
    labelled: bool = False,
    cache_bytes: int = 1 << 30,
) -> PictureFiles:
    """Decode every file once, so that all bad ones are known before training starts.

    `size` is the longer side, or both. By default the aspect (width over height) and channels follow the set.
    """
    source = Source(path := Path(path))
    skipped: dict[str, str] = {}
    names, sizes, modes, digest = [], Counter[tuple[int, int]](), Counter[int](), hashlib.sha256()
    for name, facts in inspect_pictures(source, source.names, skipped):
        names.append(name)
        sizes[facts.height, facts.width] += 1
        modes[facts.channels] += 1
        digest.update(facts.checksum.to_bytes(4))
    if not names:
        example = "".join(f" ({name}: {cause})" for name, cause in list(skipped.items())[:1])
        raise InputError(f"{path} holds no readable picture{example}. Give a folder or zip of pictures.")

    classes, labels = _labels(names, path) if labelled else ([], [0] * len(names))
    digest.update(repr(labels).encode())
    if isinstance(size, int):
        size = usual_size(sizes, size, aspect)
    shape = (channels or _common_channels(modes), *size)
    is_cached = len(names) * shape[0] * size[0] * size[1] <= cache_bytes
    small = sum(count for (height, width), count in sizes.items() if height < size[0] or width < size[1])
    found = PictureFiles(
        summary=f"{len(names):,} picture{'s' * (len(names) > 1)}"
        + (f" in {len(classes)} classes" if classes else "")
        + f", used at {size[1]}×{size[0]} in {_MODES[shape[0]]}, "
        + ("kept in memory" if is_cached else "streamed from disk"),
        fingerprint=digest.hexdigest(),
        skipped=skipped,
        warnings=[f"{small:,} of the pictures are smaller than that, and are enlarged."] if small else [],
        path=path,
        source=source,
        names=names,
        labels=labels,
        classes=classes,
        shape=shape,
        cache={} if is_cached else None,
    )
    found.preview = opaque(contact_sheet(found.pictures(range(0, len(names), -(-len(names) // 16))))[:3])
    return found


def inspect_pictures(
    source: Source, names: list[str], skipped: dict[str, str]
) -> Iterator[tuple[str, PictureFacts]]:
    """The readable ones among `names`. The others go into `skipped`, each with its cause."""
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for start in range(0, len(names), SCAN_CHUNK):
            chunk = names[start : start + SCAN_CHUNK]
            for name, facts in zip(chunk, pool.map(lambda name: _inspect(source, name), chunk), strict=True):
                if isinstance(facts, str):
                    skipped[name] = facts
                else:
                    yield name, facts


def _inspect(source: Source, name: str) -> PictureFacts | str:
    """What a file holds, or why it cannot be used."""
    try:
        if source.size(name) > 16 << 20:  # it may be a film, which its header tells at less cost
            with source.open(name) as file, open_picture(file):
                pass
        content = source.read(name)
        picture, (height, width) = decode_picture(content, enough=32)
    except (OSError, UnreadablePicture) as error:
        return cause_of(error)
    return PictureFacts(height, width, len(picture), zlib.crc32(content))


def usual_size(sizes: Counter[tuple[int, int]], longer_side: int, aspect: float | None) -> tuple[int, int]:
    return scaled_to((10_000, round(10_000 * (aspect or _common_aspect(sizes)))), longer_side)


def _common_aspect(sizes: Counter[tuple[int, int]]) -> float:
    """The aspect that three quarters of the set share within 10%; otherwise square."""
    aspects = [width / height for height, width in sizes.elements()]
    middle = median(aspects)
    return middle if sum(abs(aspect / middle - 1) < 0.1 for aspect in aspects) >= 0.75 * len(aspects) else 1.0


def _common_channels(modes: Counter[int]) -> int:
    if 2 * (modes[2] + modes[4]) > modes.total():
        return 4
    return 3 if modes[3] + modes[4] else 1


def _labels(names: list[str], path: Path) -> tuple[list[str], list[int]]:
    """A class is a first-level folder, below any folder that holds everything."""
    root = posixpath.commonpath([posixpath.dirname(name) for name in names])
    folders = [name.removeprefix(root).lstrip("/").rpartition("/")[0].partition("/")[0] for name in names]
    if "" in folders:
        raise InputError(
            f"{path / names[folders.index('')]} is not in a class's folder. "
            "For labels, put every picture in one of at least two sub-folders."
        )
    numbers = {name: number for number, name in enumerate(sorted(set(folders)))}
    return list(numbers), [numbers[folder] for folder in folders]
