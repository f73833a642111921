"""A picture (channels, height, width) in new layouts (count, rows, columns) of indices into its cells."""

import torch
from torch import Tensor

from ganloom.media.resize import NO_WRAP, Wrap, size_of

SOFT_STEP = 0.25  # a larger step in colour at a seam is an edge, and is kept
STIFFNESS = 0.05  # of the correction that levels smaller ones; it fades over 1/√this cells


def pasted(picture: Tensor, layouts: Tensor, wrap: Wrap = NO_WRAP) -> tuple[Tensor, Tensor, Tensor]:
    """With one pixel per cell: the pictures, a correction that hides small steps at their seams (Poisson
    blending), and a mask of those seams."""

    def taken(source: Tensor) -> Tensor:
        return source.flatten(1)[:, layouts].transpose(0, 1)

    cells = taken(picture)
    divergence, at_seam = torch.zeros_like(cells), torch.zeros_like(cells[:, :1])
    for axis, stride in ((-2, picture.shape[-1]), (-1, 1)):
        places = torch.arange(picture.shape[axis], device=cells.device)
        after, before = (
            taken(picture.index_select(axis, (places + step).clamp(0, len(places) - 1))) for step in (1, -1)
        )
        is_cut = (layouts.roll(-1, axis) != layouts + stride)[:, None].float()
        if not wrap[axis]:
            is_cut.select(axis, -1).zero_()
        step = is_cut * (after - cells.roll(-1, axis) + cells - before.roll(-1, axis)) / 2
        step *= torch.exp(-step.square().mean(1, keepdim=True) / SOFT_STEP**2)
        divergence += step.roll(1, axis) - step
        at_seam = at_seam.maximum(is_cut).maximum(is_cut.roll(1, axis))
    return cells, _screened_poisson(divergence, wrap), at_seam


def pasted_finer(picture: Tensor, layouts: Tensor, scale: float) -> Tensor:
    """With `scale` pixels per cell, in layouts of its own size. Neighbouring cells fade into each other."""
    (height, width), cells, device = size_of(picture), size_of(layouts), picture.device
    own = torch.arange(layouts[0].numel(), device=device).view(cells)
    down = (scale * (layouts // cells[1] - own // cells[1])).round().long()
    right = (scale * (layouts % cells[1] - own % cells[1])).round().long()
    rows, columns = torch.arange(height, device=device), torch.arange(width, device=device)

    def two_nearest(pixels: Tensor, count: int) -> list[tuple[Tensor, Tensor]]:
        places = (pixels + 0.5) / scale - 0.5
        first, share = places.floor().long(), (2 * (places % 1) - 0.5).clamp(0, 1)
        return [(first.clamp(0, count - 1), 1 - share), ((first + 1).clamp(0, count - 1), share)]

    result = picture.new_zeros(len(picture), len(layouts), height, width)
    for y, y_share in two_nearest(rows, cells[0]):
        for x, x_share in two_nearest(columns, cells[1]):
            from_rows = (rows[:, None] + down[:, y[:, None], x]).clamp_(0, height - 1)
            from_columns = (columns + right[:, y[:, None], x]).clamp_(0, width - 1)
            result.addcmul_(picture[:, from_rows, from_columns], y_share.outer(x_share))
    return result.transpose(0, 1)


def _screened_poisson(divergence: Tensor, wrap: Wrap) -> Tensor:
    """Solves STIFFNESS·x − ∇²x = `divergence` by FFT. An axis that does not wrap is mirrored first."""
    size = size_of(divergence)
    for axis in (-2, -1):
        divergence = divergence if wrap[axis] else torch.cat([divergence, divergence.flip(axis)], axis)
    rows, columns = (2 - 2 * torch.cos(2 * torch.pi * torch.fft.fftfreq(n)) for n in size_of(divergence))
    spectrum = torch.fft.fft2(divergence.cpu()) / (STIFFNESS + rows[:, None] + columns)
    return torch.fft.ifft2(spectrum).real[..., : size[0], : size[1]].to(divergence.device)
