"""What one level trains on: matching crops of the photo, of coarser samples and of the reconstruction."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ganloom.engine.recipe import Batch
from ganloom.recipes.singan.networks import BORDER, mirror, pad, unpad
from ganloom.recipes.singan.settings import Optimisation
from ganloom.recipes.singan.stack import Stack

BANK_PIXELS = 1_500_000  # so that a bank's time and memory stay flat as the picture grows
UNSHIFTED_SHARE = 0.25  # of the crops: those that train the true reconstruction
EDGE_REACH = 0.25  # of a crop: how far it is aimed past an edge, since edges would otherwise be seen rarely


class Crops(NamedTuple):
    """Each is (batch, channels, height, width). All but `real` carry the generator's border."""

    real: Tensor  # x_n
    coarse: Tensor  # u_n of a random sample
    noise: Tensor  # z_n
    reconstruction_coarse: Tensor  # u_n of the reconstruction
    reconstruction_noise: Tensor  # z* at level 0, zero above


class CropSource:
    """Built from frozen levels only, so building it again on resume gives the same."""

    def __init__(self, stack: Stack, level: int, settings: Optimisation) -> None:
        self.stack, self.level = stack, level
        self.size = height, width = stack.sizes[level]
        area = settings.crop**2 or height * width
        self.crop_height = min(height, max(settings.crop, area // width))
        self.crop_width = min(width, area // self.crop_height)
        pairs = [(stack.input_to(level, stack.reconstruction_noise), stack.levels.shrink(stack.photo, level))]
        if level:
            pairs += [
                self._shifted_pair() for _ in range(min(settings.shifts, BANK_PIXELS // (height * width)))
            ]
        self.reconstruction_inputs = stack.padded(torch.cat([coarse for coarse, _ in pairs]))
        self.reals = pad(torch.cat([real for _, real in pairs]))
        self.noise_mask = stack.bordered(torch.ones_like(self.reals[:1, :1]))
        count = min(settings.bank, max(4, BANK_PIXELS // (height * width)))
        self.bank = self._draw(count) if count else None

    def _shifted_pair(self) -> tuple[Tensor, Tensor]:
        """u_n and x_n of the photo moved by a part of a coarser pixel.

        Samples put the photo's content on other positions of the pixel grid. A level that has seen only one
        position learns its detail by heart, and turns all others into clutter.
        """
        photo, levels = self.stack.photo, self.stack.levels
        reach = math.ceil(photo.shape[-1] / levels.sizes[self.level - 1][1])
        top, left = torch.randint(2 * reach + 1, (2,)).tolist()
        moved = mirror(photo, reach)[..., top : top + photo.shape[-2], left : left + photo.shape[-1]]
        return levels.enlarge(levels.shrink(moved, self.level - 1), self.size), levels.shrink(
            moved, self.level
        )

    def _draw(self, count: int) -> Tensor:
        """What differs between samples and is costly: the layouts at level 0, u_n above it."""
        stack, variety = self.stack, self.stack.spec.variety
        if self.level == 0:
            return stack.rearranged(self.size, variety, None, count)
        with torch.autocast(stack.photo.device.type, enabled=False):  # as in sampling
            return stack.padded(
                stack.input_to(self.level, stack.fresh_noise(stack.sizes, variety, None, count))
            )

    def draw(self, batch: Batch) -> Crops:
        vertical, horizontal, choice, pair = batch.rand(4).T
        rows = _span(vertical, self.size[0], self.crop_height)[:, :, None]
        columns = _span(horizontal, self.size[1], self.crop_width)[:, None, :]

        def cut(pictures: Tensor, which: Tensor | None = None) -> Tensor:
            which = torch.zeros_like(choice) if which is None else which
            return pictures[which.long()[:, None, None], :, rows, columns].permute(0, 3, 1, 2).contiguous()

        if self.bank is None:
            drawn = cut(self._draw(batch.size), torch.arange(batch.size, device=choice.device))
        else:
            drawn = cut(self.bank, choice * len(self.bank))
        fresh = batch.randn(*self.stack.noise_shape(self.level, (self.crop_height, self.crop_width)))
        fresh = fresh * cut(self.noise_mask)
        pair = ((pair - UNSHIFTED_SHARE) / (1 - UNSHIFTED_SHARE) * (len(self.reals) - 1)).ceil().clamp(min=0)
        real, coarse = unpad(cut(self.reals, pair)), cut(self.reconstruction_inputs, pair)
        if self.level == 0:
            noise = self.stack.blend(drawn, fresh, self.stack.spec.variety)
            return Crops(real, coarse, noise, coarse, cut(self.stack.fixed_noise))
        return Crops(real, drawn, fresh, coarse, torch.zeros_like(fresh))


def _span(uniform: Tensor, length: int, crop: int) -> Tensor:
    """Indices (batch, crop + borders) along one axis of a padded picture."""
    reach = int(EDGE_REACH * crop)
    start = ((uniform * (length - crop + 1 + 2 * reach)).long() - reach).clamp(0, length - crop)
    return start[:, None] + torch.arange(crop + 2 * BORDER, device=uniform.device)
