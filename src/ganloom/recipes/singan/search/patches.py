"""Covering a canvas with overlapping patches of a source picture, at one scale.

Pictures are (channels, height, width). `offsets` (rows, columns, 2) lead from each patch's corner on the
canvas to its corner in the source. Neighbours with equal offsets continue each other, and so stay sharp.
"""

import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.media.resize import Wrap, continued, size_of
from ganloom.recipes.singan.pyramid import Size

STRIDE = 4  # pixels
PATCH = 2 * STRIDE
TILE = 8192  # patches that are worked on at once
COLOUR_SHARE = 0.25  # of a difference in mean colour that counts, since voting takes that from the canvas
COMPLETENESS = 0.005  # GPNN's α, as a mean squared difference: the smaller, the more of the source is used
COHERENCE, COHERENCE_FLOOR = 2.5, 1e-4  # a patch that continues no neighbour: its cost grows by this share
BARRED = 100.0  # the cost of a patch that shows only what it must not
STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0))


class Source:
    """A picture's patches. Those that touch `barred` (1, height, width) are a last resort."""

    def __init__(self, picture: Tensor, barred: Tensor | None = None) -> None:
        self.size = height, width = size_of(picture)
        # A canvas's last patches overhang it, and must still be able to lie where they do in the source.
        padded = max(PATCH, height + -height % STRIDE), max(PATCH, width + -width % STRIDE)
        self.patches = _windows(continued(picture, padded), 1)
        self.last = torch.tensor(self.patches.shape[:2], device=picture.device) - 1
        self.penalties = None
        if barred is not None:
            shares = continued(barred.float(), padded)
            for kernel in ((PATCH, 1), (1, PATCH)):
                shares = F.avg_pool2d(shares, kernel, 1)
            self.penalties = BARRED * shares[0]

    def at(self, corners: Tensor) -> Tensor:
        return self.patches[corners[..., 0], corners[..., 1]]

    def costs(self, wanted: Tensor, corners: Tensor) -> Tensor:
        costs = _descriptors(self.at(corners) - wanted).square_().mean(-1)
        return costs if self.penalties is None else costs + self.penalties[corners[..., 0], corners[..., 1]]


class Canvas:
    """A regular grid of patches. Along an axis that wraps, the last ones run on into the first."""

    def __init__(self, size: Size, wrap: Wrap, source: Source) -> None:
        self.size, self.wrap, self.source, device = size, wrap, source, source.last.device
        self.shape = [
            max(1, math.ceil(n / STRIDE) - (not wraps)) for n, wraps in zip(size, wrap, strict=True)
        ]
        self.padded = (self.shape[0] + 1) * STRIDE, (self.shape[1] + 1) * STRIDE
        self.corners = STRIDE * _grid(self.shape, device)
        self.band = max(1, TILE // self.shape[1])  # rows of patches in a tile
        self.tiles = math.ceil(self.shape[0] / self.band)
        self.offsets = torch.zeros_like(self.corners)

    def cut(self, picture: Tensor) -> Tensor:
        """(rows, columns, channels, PATCH, PATCH), as a view."""
        return _windows(continued(picture, self.padded, wrap=self.wrap), STRIDE)

    def search_all(self, wanted: Tensor) -> None:
        """An exhaustive search. Each distance is divided by that from its source patch to the most like
        on the canvas, so a part that nothing resembles yet gets used too (Granot et al., 2022)."""
        source = self.source
        keys, queries = (_descriptors(patches).flatten(0, 1) for patches in (source.patches, wanted))
        parts = queries.split(max(1, 2**24 // len(keys)))

        def distances(part: Tensor) -> Tensor:
            return torch.cdist(part, keys).square_() / keys.shape[1]

        scales = torch.stack([distances(part).amin(0) for part in parts]).amin(0) + COMPLETENESS
        penalties = 0 if source.penalties is None else source.penalties.flatten() / COMPLETENESS
        best = torch.cat([(distances(part) / scales + penalties).argmin(1) for part in parts])
        corners = _grid(source.patches.shape[:2], best.device).flatten(0, 1)[best]
        self.offsets = corners.view_as(self.corners) - self.corners

    def inherit(self, coarser: "Canvas") -> None:
        """Take the offsets of a smaller version of this canvas."""
        offsets = coarser.offsets
        for axis in (0, 1):
            middles = STRIDE * (torch.arange(self.shape[axis], device=offsets.device) + 1)
            theirs = (middles * coarser.size[axis] / self.size[axis] / STRIDE - 0.51).long()
            offsets = offsets.index_select(axis, theirs.clamp(0, coarser.shape[axis] - 1))
        growth = [ours / theirs for ours, theirs in zip(self.source.size, coarser.source.size, strict=True)]
        grown = (offsets * torch.tensor(growth, device=offsets.device)).round().long()
        self.offsets = self._valid(grown, self.corners)

    def improve(self, wanted: Tensor, reach: int, rng: torch.Generator) -> None:
        """One round of PatchMatch (Barnes et al., 2009): a patch tries the offsets of those `reach`
        away, and small moves. Only patches at a seam search, and half at a time, so that they settle."""
        offsets, colours = self.offsets, self.corners.sum(2) // STRIDE % 2
        for colour in (0, 1):
            near = torch.stack([self._neighbours(offsets, step, 1) for step in STEPS], 2)
            is_open = (near != offsets[:, :, None]).flatten(2).any(2) & (colours == colour)
            far = near if reach == 1 else torch.stack([self._neighbours(offsets, s, reach) for s in STEPS], 2)
            for tile in is_open.nonzero().split(TILE // 4):
                at = tile[:, 0], tile[:, 1]
                own, corners = offsets[at][:, None], self.corners[at][:, None]
                moves = torch.randint(-reach, reach + 1, (len(tile), 2, 2), generator=rng).to(own.device)
                tries = self._valid(torch.cat([own, far[at], own + moves], 1), corners)
                apart = (tries[:, :, None] != near[at][:, None]).any(3).float().mean(2)
                costs = self.source.costs(wanted[at][:, None], corners + tries)
                best = (costs + COHERENCE * apart * (costs + COHERENCE_FLOOR)).argmin(1)
                offsets[at] = tries[torch.arange(len(tile), device=best.device), best]

    def vote(self, wanted: Tensor, tick: Callable[[], object]) -> Tensor:
        """The patches, faded into each other. Each takes the mean colour of what it replaces, so a sky stays
        smooth whichever part of it they come from."""
        # Only a linear fade leaves no ripple where a patch's slope differs from the canvas's.
        fade = 1 - ((torch.arange(PATCH, device=wanted.device) + 0.5) / STRIDE - 1).abs()
        total = wanted.new_zeros(wanted.shape[2], *self.padded)
        blocks = total.unflatten(1, (-1, STRIDE)).unflatten(3, (-1, STRIDE)).permute(1, 3, 0, 2, 4)
        for top in range(0, self.shape[0], self.band):
            rows = slice(top, top + self.band)
            patches = self.source.at(self.corners[rows] + self.offsets[rows])
            patches += wanted[rows].mean((3, 4), keepdim=True) - patches.mean((3, 4), keepdim=True)
            patches *= fade.outer(fade)
            for y, half in enumerate(patches.chunk(2, 3)):
                for x, quarter in enumerate(half.chunk(2, 4)):
                    blocks[top + y : top + y + len(quarter), x : x + self.shape[1]] += quarter
            tick()
        for axis, count in enumerate(self.shape):
            weights = F.pad(fade[:STRIDE].repeat(count), (0, STRIDE)) + F.pad(
                fade[STRIDE:].repeat(count), (STRIDE, 0)
            )
            total, weights = self._folded(total, axis + 1, axis), self._folded(weights, 0, axis)
            total /= weights[:, None] if axis == 0 else weights
        return total.clamp_(-1, 1)

    def _folded(self, sums: Tensor, dim: int, axis: int) -> Tensor:
        """Cut to the canvas. What overhangs an edge that wraps is added at the other."""
        inside, *overhangs = sums.split(self.size[axis], dim)
        for overhang in overhangs if self.wrap[axis] else ():
            inside.narrow(dim, 0, overhang.shape[dim]).add_(overhang)
        return inside

    def _neighbours(self, offsets: Tensor, step: tuple[int, int], reach: int) -> Tensor:
        """The offset with which each patch would continue the one `reach` steps away."""
        axis = step.index(0) ^ 1
        places = torch.arange(self.shape[axis], device=offsets.device) + reach * step[axis]
        if not self.wrap[axis]:
            return offsets.index_select(axis, places.clamp(0, self.shape[axis] - 1))
        result, laps = offsets.index_select(axis, places % self.shape[axis]), places // self.shape[axis]
        result[..., axis] -= self.size[axis] * (laps[:, None] if axis == 0 else laps)
        return result

    def _valid(self, offsets: Tensor, corners: Tensor) -> Tensor:
        return (corners + offsets).clamp_(min=0).minimum(self.source.last) - corners


def _windows(picture: Tensor, stride: int) -> Tensor:
    return picture.unfold(1, PATCH, stride).unfold(2, PATCH, stride).permute(1, 2, 0, 3, 4)


def _descriptors(patches: Tensor) -> Tensor:
    return (patches - (1 - math.sqrt(COLOUR_SHARE)) * patches.mean((-2, -1), keepdim=True)).flatten(-3)


def _grid(shape: Sequence[int], device: torch.device) -> Tensor:
    return torch.stack(torch.meshgrid(*(torch.arange(n, device=device) for n in shape), indexing="ij"), 2)
