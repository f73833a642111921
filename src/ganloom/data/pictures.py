"""A set of pictures of mixed sizes and modes, as examples of one size."""

import hashlib
import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

import torch
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError, cause_of
from ganloom.data.base import Data
from ganloom.data.changes import (
    PictureFacts,
    conversion_summary,
    conversion_warnings,
    crop_summary,
    deep_names,
    facts_of,
)
from ganloom.data.grids import Grid, Pair, find_grid
from ganloom.data.kept import KeptPictures
from ganloom.data.label_tables import standard_tables
from ganloom.data.labels import Labelling, arrange
from ganloom.data.pixel_art import LINE_ON_PIXEL_ART, extent_of, outsize_warnings
from ganloom.data.scales import Span, scale_of, scale_summary, scale_warnings
from ganloom.data.sources import Source
from ganloom.data.sprites import cells_of, grid_summary
from ganloom.data.variety import require_content, require_different
from ganloom.media.kinds import PICTURE_FORMATS
from ganloom.media.picture_files import UnreadablePicture, open_picture
from ganloom.media.pictures import contact_sheet, cover, decode_picture, opaque, to_levels, with_channels
from ganloom.media.pixel_art import on_grid
from ganloom.media.resize import scaled_to
from ganloom.media.scales import Scale

LARGE_FILE = 1 << 16  # bytes
SCAN_CHUNK = 256  # files in flight
BATCH, BATCH_PIXELS = 32, 1 << 21  # the most pictures and pixels that are measured at a time
_MODES = {1: "grey", 3: "colour", 4: "colour with transparency"}


@dataclass(kw_only=True)
class PictureSet(Data):
    """Item i is (picture, label). The picture is bytes (channels, height, width); a fourth channel is
    alpha, and the colours under it lie on white. A set that keeps its depth has floats in 0..255 instead."""

    path: Path
    shape: tuple[int, int, int]
    classes: list[str] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    checksums: list[int] = field(default_factory=list)
    """Of each picture's file, and of its place if that is a sheet."""
    held_out: frozenset[int] = frozenset()
    """The indices that the set itself keeps from training, as in a `val` folder. `split` takes them out."""
    unseen: "Part | None" = None
    """Of a training set: the pictures that were held out from it."""
    value_scale: Scale | None = None
    """What 0 and 255 stand for, if any of its files has more than 8 bits."""

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        raise NotImplementedError

    def require_variety(self, name: object) -> None:
        if len(self) == 1:
            require_content(f"The only picture of {name}", self[0][0])
        require_different(name, (self[index][0] for index in range(len(self))))

    def part(self, indices: Sequence[int], name: str | None = None) -> "Part":
        name = name or _name_of(indices)
        shared = {
            key: getattr(self, key)
            for key in (
                "summary",
                "preview",
                "skipped",
                "warnings",
                "path",
                "shape",
                "classes",
                "value_scale",
            )
        }
        return Part(
            whole=self,
            indices=indices,
            names=[self.names[n] for n in indices],
            labels=[self.labels[n] for n in indices],
            fingerprint=f"{self.fingerprint}-{name}",
            **shared,
        )

    def split(self, share: float) -> tuple["PictureSet", "Part"]:
        """The part to train on, and the held-out part.

        That is the set's own if it has one, and otherwise `share` of each class, rounded down and chosen by
        the content.
        """
        held_out, name = self.held_out, f"{share}"
        if held_out:
            name = _name_of(sorted(held_out))
        else:
            members: dict[int, list[int]] = defaultdict(list)
            for index in torch.randperm(len(self), generator=generator_for(self.fingerprint)).tolist():
                members[self.labels[index]].append(index)
            held_out = frozenset(n for own in members.values() for n in own[: int(share * len(own) + 1e-9)])
        kept = [index for index in range(len(self)) if index not in held_out]
        training = self.part(kept, f"without-{name}") if held_out else self
        return training, self.part(sorted(held_out), f"only-{name}")

    def some(self, most: int) -> "PictureSet":
        """Up to `most` pictures, in a random order that is always the same."""
        return self.part(torch.randperm(len(self), generator=generator_for("real"))[:most].tolist())

    def halves(self) -> tuple["PictureSet", "PictureSet"]:
        """Each with about half of every class."""
        order = sorted(range(len(self)), key=self.labels.__getitem__)
        return self.part(order[::2]), self.part(order[1::2])

    def class_counts(self) -> dict[str, int]:
        counts = Counter(self.labels)
        return {name: counts[label] for label, name in enumerate(self.classes)}

    def spread(self, most: int) -> range:
        """The indices of up to `most` pictures, from all over the set."""
        return range(0, len(self), -(-len(self) // most))

    def batches(self, size: int | None = None) -> Iterator[Tensor]:
        size = size or batch_for(self.shape)
        return (
            self.pictures(range(start, min(start + size, len(self)))) for start in range(0, len(self), size)
        )

    def pictures(self, indices: range | list[int]) -> Tensor:
        """In −1..1."""
        return torch.stack([self[index][0] for index in indices]) / 127.5 - 1


@dataclass(kw_only=True)
class Part(PictureSet):
    whole: PictureSet
    indices: Sequence[int]

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.whole[self.indices[index]]

    def pictures(self, indices: range | list[int]) -> Tensor:
        return self.whole.pictures([self.indices[index] for index in indices])


@dataclass(kw_only=True)
class PictureFiles(PictureSet):
    source: Source
    cache: KeptPictures | None  # filled as pictures are first used
    tables: list[str] = field(default_factory=list)  # those that list the pictures
    deep: set[str] = field(default_factory=set)  # the names of those that keep more than 8 bits
    sprite_side: int = 0
    """Of pixel art: the longest side in its files."""

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        picture = None if self.cache is None else self.cache.get(index)
        if picture is None:
            picture = self._read(self.names[index])
            if self.cache is not None:
                self.cache.put(index, picture)
        return picture.float() if self.deep else picture, self.labels[index]

    def pictures(self, indices: range | list[int]) -> Tensor:
        kept = self.cache.all_of(indices) if self.cache else None
        return super().pictures(indices) if kept is None else kept / 127.5 - 1

    def _read(self, name: str) -> Tensor:
        enough = None if self.sprite_side else max(self.shape[1:])
        with self.source.reading_again(name):
            picture, _ = decode_picture(self.source.read(name), enough, self.value_scale)
        return self.fitted(picture, name)

    def fitted(self, picture: Tensor, name: str) -> Tensor:
        return to_levels(fitted(picture, self.shape, self.sprite_side), name in self.deep)


def fitted(picture: Tensor, shape: tuple[int, int, int], sprite_side: int) -> Tensor:
    """In the form of a set's examples."""
    picture = with_channels(picture, shape[0])
    return on_grid(picture, shape[1:], sprite_side) if sprite_side else cover(picture, shape[1:])


def batch_for(shape: Sequence[int]) -> int:
    """How many pictures (..., height, width) to measure at a time."""
    return max(1, min(BATCH, BATCH_PIXELS // (shape[-2] * shape[-1])))


def _name_of(indices: Sequence[int]) -> str:
    return hashlib.sha256(repr(list(indices)).encode()).hexdigest()[:8]


def read_pictures(
    path: str | Path,
    size: int | tuple[int, int],
    *,
    aspect: float | None = None,
    channels: int | None = None,
    labelled: bool | None = False,
    labelling: Labelling | None = None,
    keep_depth: bool = False,
    is_pixel_art: bool = False,
    cache_bytes: int = 1 << 30,
    tile: Pair | None = None,
    margin: Pair | None = None,
    gap: Pair | None = None,
    value_scale: Scale | None = None,
    value_range: Span | None = None,
) -> PictureFiles:
    """Decode every file once, so that all bad ones are known before training starts.

    `size` is the longer side, or both. By default the aspect (width over height) and channels follow the set.
    With `labelled` None, classes are used if there are any.
    Pictures of more than 8 bits get a model's `value_scale`, or else one that spans all their values and
    `value_range`. With `keep_depth`, they are not then cut to bytes.
    `tile` (height, width) slices each picture, with the `margin` and `gap` that are given, or that it shows.
    The result includes `val` and `test` folders: train on the first part of its `split`.
    """
    source = Source(path := Path(path), may_be_one_file=tile is not None)
    skipped: dict[str, str] = {}
    tables, how = set(standard_tables(source)), labelling or Labelling()
    files = dict(
        inspect_pictures(
            source, [name for name in source.names if name not in tables], skipped, cache_bytes // 2
        )
    )
    if not files:
        example = "".join(f" ({name}: {cause})" for name, cause in list(skipped.items())[:1])
        raise InputError(
            f"{path} holds no readable picture{example}. Give a folder or zip of {PICTURE_FORMATS} files."
        )
    arranged = arrange(source, list(files), labelled, how)
    skipped = {name: cause for name, cause in skipped.items() if name not in arranged.tables}
    skipped |= arranged.skipped
    files, named, warnings = (
        {name: files[name] for name in arranged.names},
        arranged.labels,
        arranged.warnings,
    )
    classes = sorted(set(named.values()))
    if all(map(str.isdecimal, classes)) and (
        not how.literal_layout or (tables and how.labels_from == "auto")
    ):
        classes.sort(key=int)  # so that 10 follows 9
    digest = hashlib.sha256(b"".join(facts.checksum.to_bytes(4) for facts in files.values()))
    sizes = Counter((facts.height, facts.width) for facts in files.values())
    modes, origins = Counter(facts.channels for facts in files.values()), {name: name for name in files}
    scale, grids = value_scale or scale_of(path, files, value_range), dict[str, Grid]()
    if scale_summary(files, scale):  # which decides what the same files become
        digest.update(str(scale).encode())
    if tile:
        origins = {}
        for name, sheet in _sheets(source, files, scale):
            grids[name] = find_grid(str(source.path / name), sheet, tile, margin, gap)
            origins |= {f"{name}, {place}": name for place, _ in cells_of(sheet, grids[name])}
        if not origins:
            raise InputError(
                f"{path} holds no tile of {tile[1]}×{tile[0]} that shows anything. Check --pictures.tile."
            )
        sizes = Counter({tile: len(origins)})
        digest.update(repr(tile).encode())
        digest.update("".join(grid.spacing() for grid in grids.values() if not grid.is_plain).encode())
    numbers = {name: number for number, name in enumerate(classes)}
    names, labels = list(origins), [numbers[named[file]] if classes else 0 for file in origins.values()]
    digest.update(repr(labels).encode())
    extent = extent_of(sizes) if is_pixel_art else None
    if isinstance(size, int):
        size = usual_size(Counter([extent]) if extent else sizes, size, aspect)
    shape = (channels or _common_channels(modes), *size)
    deep_files = deep_names(files, scale) if keep_depth else set()
    deep = {name for name, file in origins.items() if file in deep_files}
    is_cached = bool(tile) or (len(names) + 3 * len(deep)) * shape[0] * size[0] * size[1] <= cache_bytes
    small = sum(count for (height, width), count in sizes.items() if height < size[0] or width < size[1])
    if extent:
        warnings += outsize_warnings(sizes, extent)
    elif small:
        warnings.append(f"{small:,} of the pictures are smaller than that, and are enlarged.")
    found = PictureFiles(
        summary=f"{len(names):,} {'pictures' if len(names) > 1 else 'picture'}"
        + (f" in {len(classes)} classes" if classes else "")
        + f", used at {size[1]}×{size[0]} in {_MODES[shape[0]]}, "
        + ("kept in memory" if is_cached else "streamed from disk")
        + grid_summary(grids.values())
        + conversion_summary(files, shape[0])
        + scale_summary(files, scale)
        + (LINE_ON_PIXEL_ART if is_pixel_art else crop_summary(sizes, size)),
        fingerprint=digest.hexdigest(),
        skipped=skipped,
        warnings=warnings + conversion_warnings(files, shape[0], keep_depth) + scale_warnings(files, scale),
        path=path,
        source=source,
        names=names,
        checksums=[
            zlib.crc32(name.removeprefix(file).encode(), files[file].checksum)
            for name, file in origins.items()
        ],
        labels=labels,
        classes=classes,
        shape=shape,
        cache=(kept := KeptPictures(len(names), shape)) if is_cached else None,
        deep=deep,
        sprite_side=max(extent or [0]),
        value_scale=scale,
        tables=arranged.tables,
        held_out=frozenset(n for n, file in enumerate(origins.values()) if file in arranged.held_out),
    )
    if tile:
        cells = (
            cell for name, sheet in _sheets(source, files, scale) for _, cell in cells_of(sheet, grids[name])
        )
        for index, picture in enumerate(map(found.fitted, cells, names)):
            kept.put(index, picture)
    elif is_cached:
        for index, name in enumerate(names):
            if (pixels := files[name].pixels) is not None and pixels.shape == shape and shape[0] < 4:
                kept.put(index, pixels)
    found.preview = opaque(contact_sheet(found.pictures(range(0, len(names), -(-len(names) // 16))))[:3])
    return found


def inspect_pictures(
    source: Source, names: list[str], skipped: dict[str, str], kept_bytes: int = 0
) -> Iterator[tuple[str, PictureFacts]]:
    """The readable ones among `names`. The others go into `skipped`, each with its cause.

    Up to `kept_bytes` of small pictures come with their pixels.
    """
    are_small = False
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for start in range(0, len(names), SCAN_CHUNK):
            chunk = names[start : start + SCAN_CHUNK]
            # With small files, threads would spend their time in handing the interpreter's lock round.
            found = list((map if are_small else pool.map)(partial(_inspect, source), chunk))
            are_small = 2 * sum(getattr(facts, "pixels", None) is not None for facts in found) > len(found)
            for name, facts in zip(chunk, found, strict=True):
                if isinstance(facts, str):
                    skipped[name] = facts
                else:
                    kept_bytes -= 0 if facts.pixels is None else facts.pixels.nbytes
                    yield name, facts if kept_bytes >= 0 else facts._replace(pixels=None)


def _inspect(source: Source, name: str) -> PictureFacts | str:
    """What a file holds, or why it cannot be used."""
    try:
        with source.open(name) as file:
            if len(content := file.read(LARGE_FILE)) < LARGE_FILE:
                return facts_of(content)
            with open_picture(file):  # it may be a video, which the header shows without reading it all
                pass
        return facts_of(source.read(name))
    except (OSError, UnreadablePicture) as error:
        return cause_of(error)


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


def _sheets(source: Source, names: Iterable[str], scale: Scale | None) -> Iterator[tuple[str, Tensor]]:
    for name in names:
        with source.reading_again(name):
            sheet, _ = decode_picture(source.read(name), scale=scale)
        yield name, sheet
