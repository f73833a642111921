"""Clips as windows of one size and one frame rate."""

import hashlib
import itertools
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ganloom.data.base import Data
from ganloom.data.pictures import fitted
from ganloom.data.sources import Source
from ganloom.data.variety import require_motion
from ganloom.media.pictures import to_levels
from ganloom.media.scales import Scale
from ganloom.recipes.mocogan_hd.clip_files import Clip

FRAMES_AT_ONCE = 64


@dataclass(kw_only=True)
class ClipSet(Data):
    """Item i is the i-th of all windows: bytes (frames, channels, height, width).

    A fourth channel is alpha, and the colours under it lie on white. If any frames have more than 8 bits,
    all items are floats in 0..255 instead.
    """

    source: Source
    clips: Sequence[Clip]
    held_out: Sequence[Clip] = ()
    """They are not among `clips`."""
    rate: float
    """Frames per second, to which every video is resampled."""
    frames: int
    stride: int
    shape: tuple[int, int, int]
    cache: list[Tensor] = field(default_factory=list)  # every clip whole, or none
    is_deep: bool = False
    sprite_side: int = 0
    """Of pixel art: the longest side in its files."""
    value_scale: Scale | None = None

    def __post_init__(self) -> None:
        self.lengths = [clip.length(self.rate) for clip in self.clips]
        self.span = (self.frames - 1) * self.stride + 1
        self.first_windows = [0, *itertools.accumulate(max(0, n - self.span + 1) for n in self.lengths)]

    def __len__(self) -> int:
        return self.first_windows[-1]

    def __getitem__(self, index: int) -> Tensor:
        clip, start = locate(self.first_windows, index)
        return self.read(clip, range(start, start + self.span, self.stride))

    def read(self, clip: int, frames: range) -> Tensor:
        if self.cache:
            return self.cache[clip][frames.start : frames.stop : frames.step]
        enough = max(self.clips[clip].size if self.sprite_side else self.shape[1:])
        with self.source.reading_again(self.clips[clip].file):
            pictures = self.clips[clip].read(self.source, frames, self.rate, enough, self.value_scale)
            shaped = (fitted(picture, self.shape, self.sprite_side) for picture in pictures)
            return torch.stack([to_levels(picture, self.is_deep) for picture in shaped])

    def whole(self, clip: int) -> Iterator[Tensor]:
        """All its frames, in runs."""
        frames = range(self.lengths[clip])
        return (self.read(clip, frames[n : n + FRAMES_AT_ONCE]) for n in frames[::FRAMES_AT_ONCE])

    def without(self, numbers: Collection[int]) -> "ClipSet":
        """With those clips held out."""
        kept = [n for n in range(len(self.clips)) if n not in numbers]
        return replace(
            self,
            clips=(clips := [self.clips[n] for n in kept]),
            held_out=[*self.held_out, *(self.clips[n] for n in sorted(numbers))],
            cache=self.cache and [self.cache[n] for n in kept],
            fingerprint=fingerprint_of(clips),
        )

    def held_out_part(self) -> "ClipSet":
        return replace(self, clips=self.held_out, held_out=(), cache=[])

    def require_variety(self, name: object) -> None:
        require_motion(name, (itertools.chain.from_iterable(self.whole(n)) for n in range(len(self.clips))))

    def spread(self, count: int) -> Iterator[Tensor]:
        """Up to `count` windows in −1..1, evenly spaced through the set."""
        count = min(count, len(self))
        return (self[(2 * n + 1) * len(self) // (2 * count)] / 127.5 - 1 for n in range(count))


def fingerprint_of(clips: Sequence[Clip]) -> str:
    return hashlib.sha256(repr([clip.checksum for clip in clips]).encode()).hexdigest()


def locate(firsts: list[int], index: int) -> tuple[int, int]:
    part = bisect_right(firsts, index) - 1
    return part, index - firsts[part]
