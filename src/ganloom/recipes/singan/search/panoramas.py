"""Pictures (channels, height, width) wider than their scene, from pieces of it and of its mirror image.

Each piece is stretched a little, and bent up or down so that long lines meet its neighbours'.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.media.flow import gaussian_blur
from ganloom.media.resize import size_of
from ganloom.recipes.singan.search.chains import BENDING, RISE, SIDE, Chains, Piece, shift_costs
from ganloom.recipes.singan.search.seams import ROUGHNESS, normalised, roughness_of
from ganloom.recipes.singan.search.strips import cheapest_path

CELLS = 42  # along the scene's shorter side, where pieces are chosen
LEAST_SIDE = 24  # pixels of a scene that has pieces to choose from
STRETCH = 0.12  # the most that a piece's width changes, as a logarithm
JITTER = 0.3  # the log-normal noise on the costs of joins, through which the seed matters
SOFT_STEP = 0.3  # a larger difference in colour across a join is that of two things, and is not levelled


class End(NamedTuple):
    """What is done to a piece at one end, for each row. It changes evenly towards the other."""

    shift: Tensor  # (height,), in pixels
    tint: Tensor  # (channels, height)


class Panorama:
    def __init__(self, scene: Tensor) -> None:
        self.scenes = scene.cpu(), scene.cpu().flip(2)
        height, width = size_of(scene)
        cell = max(1, min(height, width) / CELLS)
        cells = round(height / cell), round(width / cell)
        self.cell = width / cells[1]
        self.whitening = _whitening(F.adaptive_avg_pool2d(self.scenes[0], cells))
        described = (
            torch.cat([self._colours(one), ROUGHNESS / 2 * roughness_of(one)]) for one in self.scenes
        )
        features = [F.adaptive_avg_pool2d(one, cells) for one in described]
        self.chains, self.overlap = Chains(normalised(torch.cat(features, 2))), round(SIDE * self.cell)
        self.uses = np.zeros(2 * cells[1])

    def of_width(self, width: int, variety: float, wraps: bool, rng: np.random.Generator) -> Tensor:
        pieces = self.chains.after(
            None, round(width / self.cell), self.uses, JITTER * variety**0.5, rng, wraps
        )
        closing = self._meeting(pieces[-1], pieces[0], 0.5) if wraps else (self._untouched,) * 2
        picture = self._joined(pieces, closing[::-1], width, rng)
        body = picture[..., self.overlap : -self.overlap]
        if not wraps:
            return body
        lap = 2 * self.overlap
        closed = torch.cat([picture[..., lap:-lap], _cut_over(picture[..., -lap:], picture[..., :lap])], 2)
        return closed.roll(width // 8, 2)  # the edge then falls inside a piece

    def around(self, left: int, right: int, rng: np.random.Generator) -> Tensor:
        """The scene itself, continued by so many pixels. To the left, the work is done in a mirror."""
        count = self.chains.width
        self.uses[:count] = 1
        after = self._beyond(Piece(0, count), right, rng)
        self.uses = self.uses[::-1]
        return torch.cat([self._beyond(Piece(count, 2 * count), left, rng).flip(2), self.scenes[0], after], 2)

    def _beyond(self, fixed: Piece, width: int, rng: np.random.Generator) -> Tensor:
        length = max(width, round(self.chains.shortest * self.cell))  # or a thin margin would be bent sharply
        pieces = self.chains.after(fixed.end - 1, round(length / self.cell), self.uses, JITTER / 2, rng)
        for piece in pieces if width else ():
            self.uses[piece.start : piece.end] += 1
        first = self._meeting(fixed, pieces[0], 1)[1]
        return self._joined(pieces, (first, self._untouched), length, rng).narrow(2, self.overlap, width)

    def _colours(self, picture: Tensor) -> Tensor:
        return torch.einsum("dc,chw->dhw", self.whitening, picture)

    @property
    def _untouched(self) -> End:
        channels, height, _ = self.scenes[0].shape
        return End(torch.zeros(height), torch.zeros(channels, height))

    def _joined(
        self, pieces: list[Piece], outer: tuple[End, ...], width: int, rng: np.random.Generator
    ) -> Tensor:
        """With an overlap to spare at both sides."""
        shares = np.array([end - start for start, end in pieces]) * np.exp(
            rng.uniform(-STRETCH, STRETCH, len(pieces))
        )
        widths = np.diff((width * shares.cumsum() / shares.sum()).round().astype(int), prepend=0).tolist()
        ends = [outer[0], *(end for a, b in pairwise(pieces) for end in self._meeting(a, b, 0.5)), outer[1]]
        parts, lap = list[Tensor](), 2 * self.overlap
        for piece, own, left, right in zip(pieces, widths, ends[::2], ends[1::2], strict=True):
            drawn = self._drawn(
                piece, (torch.arange(-self.overlap, own + self.overlap) + 0.5) / own, left, right
            )
            if parts:
                drawn[..., :lap] = _cut_over(parts[-1][..., -lap:], drawn[..., :lap])
                parts[-1] = parts[-1][..., :-lap]
            parts.append(drawn)
        return torch.cat(parts, 2)

    def _drawn(self, piece: Piece, along: Tensor, left: End, right: End) -> Tensor:
        """The piece's columns at `along`, which is 0 at its left end and 1 at its right one."""
        index, start = divmod(piece.start, self.chains.width)
        scene, weight = self.scenes[index], along.clamp(0, 1)
        shift, tint = (a[..., None].lerp(b[..., None], weight) for a, b in zip(left, right, strict=True))
        x = (start + along * (piece.end - piece.start)) / self.chains.width
        y = (torch.arange(len(shift))[:, None] + 0.5 + shift) / len(shift)
        grid = 2 * torch.stack([x.expand_as(y), y], 2) - 1
        return (F.grid_sample(scene[None], grid[None], "bicubic", "border", False)[0] + tint).clamp(-1, 1)

    def _meeting(self, before: Piece, after: Piece, share: float) -> tuple[End, End]:
        """The ends with which they meet, where the second does that `share` of the adapting."""
        near = (torch.arange(-self.overlap, self.overlap) + 0.5) / self.cell / 2

        def sides(one: End, two: End) -> tuple[Tensor, Tensor]:
            return (
                self._drawn(before, 1 + near / (before.end - before.start), one, one),
                self._drawn(after, near / (after.end - after.start), two, two),
            )

        plain = self._untouched
        ours, theirs = map(self._colours, sides(plain, plain))
        shift = _row_shifts(ours, theirs, round(RISE * CELLS * self.cell))
        rows = np.arange(len(shift))  # each of the first meets the second at its row + share × shift
        shift = torch.from_numpy(np.interp(rows, rows + (1 - share) * shift.numpy(), shift)).float()
        one, two = End((share - 1) * shift, plain.tint), End(share * shift, plain.tint)
        step = torch.sub(*sides(one, two)).mean(2, keepdim=True)
        step *= torch.exp(-step.square().mean(0) / SOFT_STEP**2)
        step = _smoothed(step[..., 0], 2 * self.cell)
        return End(one.shift, (share - 1) * step), End(two.shift, share * step)


def _whitening(picture: Tensor) -> Tensor:
    """After this matrix, grass differs from a wood about as much as both do from a bright sky."""
    variances, axes = torch.linalg.eigh(torch.atleast_2d(picture.flatten(1).cov()))
    return (axes * ((variances[-1] + 1e-6) / (variances.abs() + 0.01 * variances[-1] + 1e-6)).sqrt()).T


def _row_shifts(one: Tensor, two: Tensor, reach: int) -> Tensor:
    """For each row of `one`, how far down in `two` it continues."""
    both = normalised(torch.cat([one, two], 2))
    ours, theirs = np.split(both, 2, axis=1)
    rows = (np.arange(len(ours))[:, None] + np.arange(-reach, reach + 1)).clip(0, len(ours) - 1)
    differences = np.square(ours[:, None] - theirs[rows]).sum(3).mean(2)
    path = cheapest_path(shift_costs(differences), BENDING) - reach
    return _smoothed(torch.from_numpy(path)[None].float(), reach / 8 + 0.5)[0]


def _smoothed(rows: Tensor, sigma: float) -> Tensor:
    return gaussian_blur(rows[None, :, :, None], sigma)[0, :, :, 0]


def _cut_over(one: Tensor, two: Tensor) -> Tensor:
    """From one to the other, along the line where they differ least."""
    seam = torch.from_numpy(cheapest_path((one - two).square().sum(0)[:, 1:-1].numpy()))
    return one.lerp(two, ((torch.arange(one.shape[2]) - seam[:, None]) / 2).clamp(0, 1))
