"""Cutting another window from each example of a batch."""

import torch
from torch import Tensor


def window_at(maps: Tensor, corners: Tensor, height: int, width: int) -> Tensor:
    """From each example's corner (row, column). Past an edge, its last cell repeats."""
    examples, rows, columns = (torch.arange(n, device=maps.device) for n in (len(maps), height, width))
    rows = (corners[:, :1] + rows).clamp(0, maps.shape[2] - 1)
    columns = (corners[:, 1:] + columns).clamp(0, maps.shape[3] - 1)
    cells = maps.permute(0, 2, 3, 1)[examples[:, None, None], rows[:, :, None], columns[:, None]]
    return cells.permute(0, 3, 1, 2)
