"""A set of clips as sets of pictures."""

import itertools
from bisect import bisect_right
from collections.abc import Iterator

import torch
from torch import Tensor

from ganloom.backend.randomness import derive_seed
from ganloom.data.pictures import PictureSet
from ganloom.recipes.mocogan_hd.clips import FRAMES_AT_ONCE, ClipSet, locate

GLIMPSES = 4  # frames


class Frames(PictureSet):
    """The frames of a set of clips, as pictures. If they exceed `most`, evenly spread runs of them."""

    def __init__(self, clips: ClipSet, most: int | None = None) -> None:
        self.clips, self.runs = clips, [(clip, range(n)) for clip, n in enumerate(clips.lengths)]
        if most and sum(clips.lengths) > most:
            self.runs = _some_runs(clips.lengths, min(most, 2 * clips.span), most)
        self.lengths = [len(frames) for _, frames in self.runs]
        self.first_frames = [0, *itertools.accumulate(self.lengths)]
        super().__init__(
            summary=clips.summary,
            fingerprint=clips.fingerprint,
            path=clips.source.path,
            shape=clips.shape,
            value_scale=clips.value_scale,
            labels=[0] * len(self),
        )

    def __len__(self) -> int:
        return self.first_frames[-1]

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        run, frame = locate(self.first_frames, index)
        clip, frames = self.runs[run]
        return self.clips.read(clip, frames[frame : frame + 1])[0], 0

    def window_starts(self) -> Tensor:
        """The numbers of the frames from which a whole window follows."""
        runs = zip(self.first_frames, self.lengths, strict=False)
        return torch.cat([first + torch.arange(length - self.clips.span + 1) for first, length in runs])


def _some_runs(lengths: list[int], longest: int, most: int) -> list[tuple[int, range]]:
    """Clips' numbers and frames, `most` in all. No clip gives a second run before each has given one."""
    runs = [
        (clip, range(start, min(length, start + longest)))
        for clip, length in enumerate(lengths)
        for start in range(0, max(1, length - longest + 1), longest)
    ]
    # Multiples of the golden ratio spread evenly, however many are taken.
    order = sorted(range(len(runs)), key=lambda n: (runs[n][1].start > 0, n * 0.618034 % 1))
    taken = bisect_right(list(itertools.accumulate(len(runs[n][1]) for n in order)), most)
    return [runs[n] for n in sorted(order[:taken])]


class FramePairs(Frames):
    """All frames. Training gets each with another of its clip, from within a window's span."""

    def in_epoch(self, index: int, epoch: int) -> tuple[Tensor, Tensor]:
        clip, frame = locate(self.first_frames, index)
        near = range(max(0, frame - self.clips.span + 1), min(self.lengths[clip], frame + self.clips.span))
        other = near[derive_seed("partner", index, epoch) % len(near)]
        return self[index][0], self[index - frame + other][0]

    def in_order(self) -> Iterator[tuple[int, Tensor]]:
        """Runs of frames in −1..1, each with its first one's number. Videos are decoded without seeking."""
        for clip, first in enumerate(self.first_frames[:-1]):
            for n, frames in enumerate(self.clips.whole(clip)):
                yield first + n * FRAMES_AT_ONCE, frames / 127.5 - 1


class Glimpses(PictureSet):
    """Each clip as one picture, whose channels are those of a few evenly spread frames."""

    pictures_in_one = GLIMPSES

    def __init__(self, clips: ClipSet) -> None:
        self.clips, (channels, height, width) = clips, clips.shape
        super().__init__(
            summary=clips.summary,
            fingerprint=clips.fingerprint,
            path=clips.source.path,
            shape=(self.pictures_in_one * channels, height, width),
            names=[clip.name for clip in clips.clips],
            labels=[0] * len(clips.clips),
            checksums=[clip.checksum for clip in clips.clips],
        )

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        frames = self._spread_frames(index, GLIMPSES)
        return frames[torch.arange(GLIMPSES) % len(frames)].flatten(0, 1), 0

    def _spread_frames(self, clip: int, count: int) -> Tensor:
        length = self.clips.lengths[clip]
        return self.clips.read(clip, range(0, length, -(-length // count)))


class Averages(Glimpses):
    """Each clip as its frames' mean and deviation, in which a slightly trimmed copy is a duplicate too."""

    pictures_in_one = 2

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        deviation, mean = torch.std_mean(self._spread_frames(index, FRAMES_AT_ONCE).float(), 0, correction=0)
        return torch.cat([mean, 2 * deviation]), 0
