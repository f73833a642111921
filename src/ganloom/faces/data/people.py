"""Aligned faces, one folder per person, of whom some are held out."""

import posixpath
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from ganloom.base.errors import InputError, composed, folded
from ganloom.base.warnings import warn
from ganloom.data.base import Data
from ganloom.data.changes import batch_warnings
from ganloom.data.pictures import PictureFiles, read_pictures
from ganloom.data.splits import places_of
from ganloom.data.variety import require_different
from ganloom.faces.data.crops import check_crops
from ganloom.faces.data.split import Photos, held_out_first
from ganloom.faces.settings import FaceOptions, Template

MOST_HELD_OUT = 500
MANIFEST_FILE, PEOPLE_FILE = "manifest.json", "people.jsonl"  # what a synthetic set holds beside its pictures
BATCH = 32  # pictures that are encoded at once


@dataclass(frozen=True)
class People:
    """Some people's photos, numbered person by person. Item i is (bytes (3, side, side), person)."""

    files: PictureFiles
    names: list[str]
    indices: list[int]  # of each photo among the files
    labels: Tensor  # each photo's person
    reserved: frozenset[str] = frozenset()  # those whom the set has only in its held-out part, such as val/

    @classmethod
    def of(cls, files: PictureFiles, photos: dict[str, list[int]]) -> "People":
        labels = [person for person, indices in enumerate(photos.values()) for _ in indices]
        indices = [index for indices in photos.values() for index in indices]
        return cls(files, list(photos), indices, torch.tensor(labels, dtype=torch.long))

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.files[self.indices[index]][0], self.labels[index]

    def pictures(self, indices: Collection[int]) -> Tensor:
        """In −1..1."""
        return self.files.pictures([self.indices[index] for index in indices])

    def batches(self) -> Iterator[Tensor]:
        for start in range(0, len(self), BATCH):
            yield self.pictures(range(start, min(start + BATCH, len(self))))

    def spread(self, count: int) -> list[int]:
        """Up to `count` photos, of different people and places in their folders."""
        counts = self.labels.bincount().tolist()
        people = range(len(counts))[:: max(1, len(counts) // count)][:count]
        return [sum(counts[:person]) + turn % counts[person] for turn, person in enumerate(people)]

    def file_names(self) -> list[str]:
        return [self.files.names[index] for index in self.indices]

    def require_variety(self, name: object) -> None:
        require_different(name, (self[index][0] for index in range(len(self))))

    def without(self, names: Collection[str]) -> "People":
        kept = {name: own for name, own in self._by_name.items() if name not in names}
        return replace(People.of(self.files, kept), reserved=self.reserved.intersection(kept))

    @cached_property
    def photos(self) -> Photos:
        source, names = self.files.source, self.files.names
        return {name: [zlib.crc32(source.read(names[n])) for n in own] for name, own in self._by_name.items()}

    @property
    def fingerprint(self) -> str:
        """It depends on the names, so it belongs in no file that is shared."""
        layout = repr(self._by_name) + "".join(sorted(self.reserved))
        return f"{self.files.fingerprint}-{zlib.crc32(layout.encode(errors='replace')):08x}"

    @property
    def _by_name(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {name: [] for name in self.names}
        for index, person in zip(self.indices, self.labels.tolist(), strict=True):
            indices[self.names[person]].append(index)
        return indices


@dataclass(kw_only=True)
class FaceSet(Data):
    training: People
    held_out: People
    literal_layout: bool = False

    @property
    def side(self) -> int:
        return self.training.files.shape[1]

    @property
    def photos(self) -> Photos:
        return {**self.training.photos, **self.held_out.photos}

    def require_variety(self, name: object) -> None:
        self.training.require_variety(name)

    @property
    def shown(self) -> People:
        """Whom previews show: people that training does not see, if there are any."""
        return self.held_out if len(self.held_out) else self.training


def read_faces(path: Path, side: int | None, options: FaceOptions, batch: int = 1) -> FaceSet:
    files = _read_files(path, side or 64, options.cache_mb)
    warnings = [*files.warnings, *check_crops(files, options.template)]
    everyone = everyone_in(files, bool(options.literal_layout))
    photos, reserved = everyone.names, everyone.reserved
    count = min(int(options.hold_out * len(photos)), MOST_HELD_OUT)
    if len(reserved) > 1:  # scores need two
        count = len(reserved)
        if options.hold_out not in (0, FaceOptions().hold_out):
            warnings.append("--faces.hold-out has no effect, since the data has its own held-out people.")
    if count < 2 and options.hold_out:
        warnings.append("There are too few people to hold any out, so training uses them all.")
    if len(photos) == len(files):
        warnings.append(
            "Every picture counts as another person. Give a folder with a sub-folder for each of several."
        )
    if nested := next((name for name in photos if "/" in name), None):
        warnings.append(
            f"Each innermost folder, such as {nested}, counts as a person. Keep a person's pictures in one."
        )
    if twin := min({composed(name) for name in photos if name != composed(name)} & set(photos), default=None):
        warnings.append(
            f"Two folders are named {twin}, with the accents encoded differently, and count as two people. "
            "Move the pictures into one."
        )
    chosen = set(held_out_first(photos, reserved)[:count] if count > 1 else ())
    training, held_out = everyone.without(chosen | reserved), everyone.without(set(photos) - chosen)
    if len(training.names) < 2:
        raise InputError(f"{path} holds one person to train on. Give more outside its val and test folders.")
    left_out = len(files) - len(training) - len(held_out)
    return FaceSet(
        summary=f"{len(photos):,} people, {len(held_out.names)} of them held out"
        + (", as the data's own split says" if len(reserved) > 1 else "")
        + f"; {files.summary}"
        + (f"; {left_out:,} in its val or test part are left out" if left_out else ""),
        fingerprint=everyone.fingerprint,
        preview=files.preview,
        skipped=files.skipped,
        warnings=warnings + batch_warnings(len(training), "picture", batch),
        training=training,
        held_out=held_out,
        literal_layout=bool(options.literal_layout),
    )


def read_everyone(
    path: Path,
    side: int,
    strict: bool = False,
    template: Template | None = None,
    literal_layout: bool = False,
) -> People:
    """For scoring."""
    files = _read_files(path, side, FaceOptions().cache_mb)
    files.warn_of_skipped(strict)
    for warning in check_crops(files, template):
        warn(warning)
    return everyone_in(files, literal_layout)


def everyone_in(files: PictureFiles, literal_layout: bool) -> People:
    """A person is a folder that holds pictures. A picture outside of any is a person of its own.

    Photos in the held-out part that show, or may show, someone of the training part are left out.
    """
    held_out = frozenset() if literal_layout else files.held_out
    paths = files.names if literal_layout else [place.name for place in places_of(files.names).values()]
    folders = _below_root(list(map(posixpath.dirname, paths)))
    known = {folded(folder) for index, folder in enumerate(folders) if index not in held_out}
    has_folders, photos = any(known), defaultdict(list)
    for index, (folder, file) in enumerate(zip(folders, _below_root(files.names), strict=True)):
        is_stranger = folded(folder) not in known if folder else not has_folders
        if index not in held_out or is_stranger:
            photos[folder or file].append(index)
    reserved = frozenset(name for name, own in photos.items() if own[0] in held_out)
    return replace(People.of(files, photos), reserved=reserved)


def _below_root(paths: list[str]) -> list[str]:
    root = posixpath.commonpath(paths)
    return [path.removeprefix(root).lstrip("/") for path in paths]


def _read_files(path: Path, side: int, cache_mb: int) -> PictureFiles:
    files = read_pictures(path, (side, side), channels=3, keep_depth=True, cache_bytes=cache_mb << 20)
    if len(files) < 2:
        raise InputError(f"{path} holds one picture. Give a folder with a sub-folder for each person.")
    for name in (MANIFEST_FILE, PEOPLE_FILE):
        files.skipped.pop(name, None)
    return files
