"""Paths of styles for clips of any length, one w (latent,) at a time."""

from collections.abc import Callable, Iterator
from itertools import count, islice

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.recipes.mocogan_hd.motion import Motion

TEMPO = 1.4  # a loop may play this many times as fast or as slowly, to fit a whole cycle


def walk(
    motion: Motion, first: Tensor, rng: torch.Generator, trained: int, max_offsets: Callable[[], Tensor]
) -> Iterator[Tensor]:
    """Endless. Errors add up, so after `trained` frames the offset from `first` is clamped."""
    yield first
    for step in count(1):
        noise = torch.randn(1, len(first), generator=rng).to(first.device)
        if step == 1:
            state = motion.start(first[None], noise)
        state = motion.unroll(state, noise[None])[2]
        if step == trained:
            limit = max_offsets()
        if step >= trained:
            state = state._replace(offset=state.offset.clamp(-limit, limit))
        yield first + state.offset[0] @ motion.basis


def looped(path: Iterator[Tensor], frames: int) -> Iterator[Tensor]:
    """`frames` styles, and then the first again.

    If the path comes back to its start at about that length, that cycle is fitted to it. If not, it goes out
    and back, since a blend of two unlike poses would show both.
    """
    styles = torch.stack(list(islice(path, round(TEMPO * frames) + 2)))
    shortest, step = max(2, round(frames / TEMPO)), styles.diff(dim=0).norm(dim=1).mean()
    pairs = styles.unfold(0, 2, 1)  # two frames tell the direction too
    gap, extra = (pairs[shortest:] - pairs[0]).norm(dim=1).mean(1).min(0)
    if gap > step:
        out = styles[: frames // 2 + 1]
        back = out[:-1].lerp(out[1:], 0.5) if frames % 2 else out[1:-1]  # so that no frame stands twice
        return iter(torch.cat([out, back.flip(0), out[:1]]))
    cycle = styles[: shortest + int(extra) + 1]
    cycle = F.interpolate(cycle.T[None], frames + 1, mode="linear", align_corners=True)[0].T
    done = torch.linspace(0, 1, frames + 1, device=styles.device)[:, None]
    return iter(cycle - done * (cycle[-1] - cycle[0]))


def interpolated(path: Iterator[Tensor], between: int) -> Iterator[Tensor]:
    yield (last := next(path))
    for style in path:
        yield from (last.lerp(style, n / (between + 1)) for n in range(1, between + 2))
        last = style
