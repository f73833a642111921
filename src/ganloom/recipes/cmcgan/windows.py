"""Long waves as a stream of short windows, and back, in constant memory."""

import math
from collections.abc import Iterable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor


def windows_of(parts: Iterable[Tensor], centres: Iterable[int], samples: int) -> Iterator[Tensor]:
    """`samples` around each of the rising `centres`. There is silence before the wave and after it."""
    parts, held, first = iter(parts), torch.zeros(samples), -samples  # `first` is the place of held[0]
    for centre in centres:
        start = centre - samples // 2
        while True:
            passed = min(start - first, len(held))
            held, first = held[passed:], first + passed
            if len(held) >= samples or (part := next(parts, None)) is None:
                break
            held = torch.cat([held, part])
        yield F.pad(held[:samples], (0, max(0, samples - len(held))))


def overlap_add(windows: Iterable[Tensor], overlap: int, length: int) -> Iterator[Tensor]:
    """The first `length` samples of windows that each fade into the next over `overlap`, as parts.

    Their phases are unrelated, so it is their powers that must add up to one. Both ends fade to silence.
    """
    rise = (math.pi / 2 * (torch.arange(overlap) + 0.5) / overlap).sin()
    tail, done = torch.zeros(overlap), 0
    for window in windows:
        part = torch.cat([tail + window[:overlap] * rise, window[overlap:-overlap]])[: length - done]
        left = length - done - torch.arange(len(part))  # samples
        yield part * (left / overlap).clamp(max=1)
        tail, done = window[-overlap:] * rise.flip(0), done + len(part)
