"""DiffAugment (Zhao et al., NeurIPS 2020): colour, shift and cutout, always applied."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.augment.draws import Draws

SHIFT, CUTOUT = 1 / 8, 0.2  # as shares of a side


def diffaugment(pictures: Tensor, draws: Draws, colour_strength: float = 1) -> Tensor:
    brightness, saturation, contrast = (colour_strength * (draws.rand(3, 1, 1, 1) - 0.5)).unbind(1)
    colour = pictures[:, :3] + brightness
    colour = torch.lerp(colour.mean(1, keepdim=True), colour, 1 + 2 * saturation)
    colour = torch.lerp(colour.mean((1, 2, 3), keepdim=True), colour, 1 + contrast)
    pictures = torch.cat([colour, pictures[:, 3:]], dim=1)

    (rows, rows_cut), (columns, columns_cut) = (_axis(length, draws) for length in pictures.shape[2:])
    examples = torch.arange(len(pictures), device=pictures.device)[:, None, None]
    shifted = F.pad(pictures, (1, 1, 1, 1))[examples, :, rows[:, :, None], columns[:, None, :]].permute(
        0, 3, 1, 2
    )
    return shifted * ~(rows_cut[:, None, :, None] & columns_cut[:, None, None, :])


def _axis(length: int, draws: Draws) -> tuple[Tensor, Tensor]:
    """Per example and position: where to read in the padded picture, and whether it is cut out."""
    shift, centre = draws.rand(2, 1).unbind(1)
    reach, positions = round(SHIFT * length), torch.arange(length, device=shift.device)
    sources = (positions + 1 + (shift * (2 * reach + 1)).long() - reach).clamp(0, length + 1)
    return sources, (positions + 0.5 - centre * length).abs() < CUTOUT * length / 2
