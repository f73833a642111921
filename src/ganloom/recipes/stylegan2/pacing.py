"""Where on its closed curve each frame of a film lies. A leg is the part from one stop to the next."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ganloom.media.music import Rhythm

Place = tuple[int, float]  # a leg, and the curve's parameter along it
QUIETEST = 0.1  # the speed in silence, beside that at the music's loudest


def uniform(stops: int, frames: int) -> Iterator[Place]:
    """Every leg takes as long."""
    for number in range(frames):
        leg, remainder = divmod(number * stops, frames)
        yield leg, remainder / frames


def paced(changes: NDArray, frames: int, rhythm: Rhythm | None) -> Iterator[Place]:
    """At an even speed, or one that follows the loudness. Each stop is a frame.

    `changes` (legs, parts) are how much the picture changes over equal parts of each leg.
    """
    covered = np.pad((changes + 1e-9).cumsum(1), ((0, 0), (1, 0)))
    # How far the film has come at each frame, and on its return to the first.
    speeds = np.ones(frames) if rhythm is None else QUIETEST + np.roll(rhythm.loudness, -1)
    come = np.pad(speeds.cumsum(), (1, 0))
    due = np.interp(covered[:-1, -1].cumsum() / covered[:, -1].sum(), come / come[-1], np.arange(frames + 1))
    for leg, (first, last) in enumerate(pairwise(_arrivals(due, frames, rhythm))):
        shares = (come[first:last] - come[first]) / (come[last] - come[first])
        for t in np.interp(shares * covered[leg, -1], covered[leg], np.linspace(0, 1, covered.shape[1])):
            yield leg, float(t)


def _arrivals(due: NDArray, frames: int, rhythm: Rhythm | None) -> list[int]:
    """The stops' frames, from 0 to `frames`. Each moves to the strongest beat within a third of a leg."""
    arrivals, ends = [0], [0, *due, frames]
    for number, (before, at, after) in enumerate(zip(ends, due, ends[2:], strict=False)):
        earliest, latest = arrivals[-1] + 1, frames - len(due) + number
        if rhythm is not None and (beats := rhythm.beats[earliest : latest + 1].nonzero()[0] + earliest).size:
            reach = np.abs(beats - at) / max(min(at - before, after - at) / 3, 1e-9)
            # Between equally strong ones, or if none is in reach, the nearest wins.
            at = beats[np.where(reach <= 1, rhythm.beats[beats] * (1 - reach / 10), -reach).argmax()]
        arrivals.append(min(max(round(at), earliest), latest))
    return [*arrivals, frames]
