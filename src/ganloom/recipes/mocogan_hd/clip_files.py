"""Finding the clips of a source: videos, animated pictures, numbered frames and rows of sprite sheets."""

import posixpath
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from torch import Tensor

from ganloom.base.errors import cause_of
from ganloom.data.changes import (
    PictureFacts,
)
from ganloom.data.grids import Grid, Pair, find_grid
from ganloom.data.pictures import inspect_pictures
from ganloom.data.sources import Source
from ganloom.data.sprites import cells_in_row, pair_of
from ganloom.media.animations import AnimationFacts, animation_frames_at, inspect_animation, is_animation
from ganloom.media.containers import UnreadableMedia
from ganloom.media.picture_files import UnreadablePicture
from ganloom.media.pictures import decode_picture
from ganloom.media.scales import Scale
from ganloom.media.video import VideoFacts, frames_at, inspect_video


@dataclass(frozen=True)
class Video:
    name: str
    facts: VideoFacts

    @property
    def file(self) -> str:
        return self.name

    @property
    def size(self) -> tuple[int, int]:
        return self.facts.size

    @property
    def checksum(self) -> int:
        return self.facts.checksum

    def length(self, rate: float) -> int:
        return round(self.facts.seconds * rate)

    def read(
        self, source: Source, frames: range, rate: float, enough: int, scale: Scale | None
    ) -> Iterator[Tensor]:
        # A quarter into each frame's time, which rounded time stamps do not disturb.
        times = [(frame + 0.25) / rate for frame in frames]
        with source.open(self.name) as file:
            if isinstance(self.facts, AnimationFacts):
                yield from animation_frames_at(file, self.facts, times, enough)
            else:
                yield from frames_at(file, self.facts, times, enough)


@dataclass(frozen=True)
class FrameFolder:
    name: str
    files: list[str]
    size: tuple[int, int]
    checksum: int
    facts: list[PictureFacts]

    @property
    def file(self) -> str:
        return self.name

    def length(self, rate: float) -> int:
        return len(self.files)

    def read(
        self, source: Source, frames: range, rate: float, enough: int, scale: Scale | None
    ) -> Iterator[Tensor]:
        return (decode_picture(source.read(self.files[frame]), enough, scale)[0] for frame in frames)


@dataclass(frozen=True)
class SheetRow:
    name: str
    file: str
    grid: Grid
    row: int
    cells: int
    checksum: int
    facts: PictureFacts

    @property
    def size(self) -> tuple[int, int]:
        return self.grid.tile

    def length(self, rate: float) -> int:
        return self.cells

    def read(
        self, source: Source, frames: range, rate: float, enough: int, scale: Scale | None
    ) -> Iterator[Tensor]:
        sheet = _sheet(source.read(self.file), scale)
        cells = [cell for _, cell in cells_in_row(sheet, self.grid, self.row)]
        return (cells[frame] for frame in frames)


Clip = Video | FrameFolder | SheetRow


class Slicing(NamedTuple):
    """How sheets are cut. A margin or gap of None is looked for."""

    tile: Pair
    margin: Pair | None = None
    gap: Pair | None = None


def slicing_of(options: Any) -> Slicing | None:
    """From the `tile`, `margin` and `gap` of settings or of a spec."""
    tile = pair_of(options.tile)
    return tile and Slicing(tile, pair_of(options.margin), pair_of(options.gap))


def find_clips(
    source: Source, skipped: dict[str, str], animations: bool, slicing: Slicing | None
) -> list[Clip]:
    """Files that cannot be used go into `skipped`. With `slicing`, stills larger than a tile are sheets."""
    videos = _videos(source, skipped, animations)
    taken = {*skipped, *(video.name for video in videos)}
    names = sorted((name for name in source.names_of("picture") if name not in taken), key=_natural_order)
    frames, rows = list[tuple[str, PictureFacts]](), list[SheetRow]()
    for name, facts in inspect_pictures(source, names, skipped):
        if slicing and (facts.height > slicing.tile[0] or facts.width > slicing.tile[1]):
            rows += _rows(source, name, facts, slicing)
        else:
            frames.append((name, facts))
    return [*videos, *_frame_folders(frames, videos), *rows]


def stills_of(clips: Iterable[Clip]) -> dict[str, PictureFacts]:
    """The picture files that they consist of."""
    stills: dict[str, PictureFacts] = {}
    for clip in clips:
        if isinstance(clip, FrameFolder):
            stills |= zip(clip.files, clip.facts, strict=True)
        elif isinstance(clip, SheetRow):
            stills[clip.file] = clip.facts
    return stills


def _rows(source: Source, name: str, facts: PictureFacts, slicing: Slicing) -> Iterator[SheetRow]:
    sheet = _sheet(source.read(name), None)
    grid = find_grid(str(source.path / name), sheet, *slicing, section="clips")
    for row in range(len(grid.starts(0, sheet.shape[1]))):
        if cells := len(list(cells_in_row(sheet, grid, row))):
            checksum = zlib.crc32(f"{grid.tile} {grid.spacing()} {row}".encode(), facts.checksum)
            yield SheetRow(f"{name}, row {row + 1}", name, grid, row, cells, checksum, facts)


@lru_cache(2)  # a sheet's rows are read one after another
def _sheet(content: bytes, scale: Scale | None) -> Tensor:
    return decode_picture(content, scale=scale)[0]


def _videos(source: Source, skipped: dict[str, str], animations: bool) -> list[Video]:
    """With the animated pictures, which only here are more than their first frames."""
    videos = []
    for name in source.names:
        try:
            with source.open(name) as file:
                if source.medium(name) != "picture":
                    videos.append(Video(name, inspect_video(file)))
                elif animations and is_animation(file):
                    videos.append(Video(name, inspect_animation(file)))
        except (OSError, UnreadableMedia, UnreadablePicture) as error:
            skipped[name] = cause_of(error)
    return videos


def _frame_folders(stills: Iterable[tuple[str, PictureFacts]], videos: list[Video]) -> list[FrameFolder]:
    posters = {posixpath.splitext(video.name)[0] for video in videos}
    series = defaultdict(list)  # names that differ only in their last number
    for name, facts in stills:
        stem = posixpath.splitext(name)[0]
        series[name if stem in posters else re.sub(r"[0-9]+(?=[^0-9/]*$)", "*", stem)].append((name, facts))
    return [
        FrameFolder(
            name=pattern if len(found) > 1 else found[0][0],
            files=[name for name, _ in found],
            size=(found[0][1].height, found[0][1].width),
            checksum=sum(position * facts.checksum for position, (_, facts) in enumerate(found, 1)),
            facts=[facts for _, facts in found],
        )
        for pattern, found in series.items()
    ]


def _natural_order(name: str) -> list[str | int]:
    """So that frame_9 comes before frame_10."""
    return [int(part) if n % 2 else part.lower() for n, part in enumerate(re.split(r"([0-9]+)", name))]
