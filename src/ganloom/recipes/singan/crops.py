"""What one level trains on: matching crops of the photo, of coarser samples and of the reconstruction."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ganloom.engine.recipe import Batch
from ganloom.recipes.singan.networks import mirror, pad, unpad
from ganloom.recipes.singan.settings import SinGANSettings
from ganloom.recipes.singan.stacks.base import Stack
from ganloom.recipes.singan.stacks.spliced import SplicedStack

# Limits that keep a bank's time and memory flat as the picture grows.
BANK_PIXELS, PAIR_BANK_PIXELS = 1_500_000, 4_000_000
UNSHIFTED_SHARE = 0.25  # of the crops: those that train the true reconstruction
EDGE_REACH = 0.25  # of a crop: how far it is aimed past an edge, since edges would otherwise be seen rarely


class Crops(NamedTuple):
    """Each is (batch, channels, height, width). All but `real` carry the generator's border."""

    real: Tensor  # x_n
    coarse: Tensor  # u_n of a random sample
    noise: Tensor  # z_n
    reconstruction_coarse: Tensor  # u_n of the reconstruction
    reconstruction_noise: Tensor  # z* at level 0, zero above

    def stash(self, batch: Batch) -> None:
        """For the step's other phase."""
        for name, crop in self._asdict().items():
            batch.stash(name, crop)

    @classmethod
    def stashed(cls, batch: Batch) -> "Crops":
        return cls(*map(batch.stashed, cls._fields))


class Pairs(NamedTuple):
    """Like `Crops`. Only `coarse` and `noise` carry the border."""

    real: Tensor
    coarse: Tensor
    noise: Tensor
    target: Tensor  # x_n in the layout of `coarse`
    weight: Tensor  # of the target at each pixel


class Cropper:
    """Built from frozen levels only, so building it again on resume gives the same."""

    def __init__(self, stack: Stack, level: int, settings: SinGANSettings) -> None:
        self.stack, self.level = stack, level
        self.size = height, width = stack.sizes[level]
        area = settings.optim.crop**2 or height * width
        self.crop_height = min(height, max(settings.optim.crop, area // width))
        self.crop_width = min(width, area // self.crop_height)
        self.noise_mask = stack.bordered(mirror(stack.photo.new_ones(1, 1, *self.size), stack.border))

    def _cutter(self, vertical: Tensor, horizontal: Tensor, multiple: int = 1) -> Callable[..., Tensor]:
        """A function that cuts the same crops from padded pictures, each from the one that `which` names."""
        rows = self._span(vertical, self.size[0], self.crop_height, multiple)[:, :, None]
        columns = self._span(horizontal, self.size[1], self.crop_width, multiple)[:, None, :]

        def cut(pictures: Tensor, which: Tensor | None = None) -> Tensor:
            which = torch.zeros_like(vertical) if which is None else which
            return pictures[which.long()[:, None, None], :, rows, columns].permute(0, 3, 1, 2).contiguous()

        return cut

    def _span(self, uniform: Tensor, length: int, crop: int, multiple: int) -> Tensor:
        """Indices (batch, crop + borders) along one axis of a padded picture."""
        reach, border, last = int(EDGE_REACH * crop), self.stack.border, length - crop
        start = ((uniform * (last + 1 + 2 * reach)).long() - reach).clamp(0, last + -last % multiple)
        indices = (start - start % multiple)[:, None] + torch.arange(crop + 2 * border, device=uniform.device)
        return indices.clamp(max=length + 2 * border - 1)

    def _noise(self, batch: Batch, cut: Callable[..., Tensor]) -> Tensor:
        shape = self.stack.noise_shape(self.level, (self.crop_height, self.crop_width))
        return batch.randn(*shape) * cut(self.noise_mask)

    def _shifted_pair(self) -> tuple[Tensor, Tensor]:
        """u_n and x_n of the photo moved by a part of a coarser pixel.

        This is augmentation by sub-pixel shifts. A user's edits move content on the pixel grid, and a level
        that has seen only one position overfits to it.
        """
        photo, pyramid = self.stack.photo, self.stack.pyramid
        reach = math.ceil(photo.shape[-1] / pyramid.sizes[self.level - 1][1])
        top, left = torch.randint(2 * reach + 1, (2,)).tolist()
        moved = mirror(photo, reach)[..., top : top + photo.shape[-2], left : left + photo.shape[-1]]
        coarse = pyramid.enlarge(pyramid.shrink(moved, self.level - 1), self.size)
        return coarse, pyramid.shrink(moved, self.level)


class PairSource(Cropper):
    """Samples of a spliced stack, each with the photo in the same layout."""

    stack: SplicedStack

    def __init__(self, stack: SplicedStack, level: int, settings: SinGANSettings) -> None:
        super().__init__(stack, level, settings)
        self.real = stack.padded(stack.pyramid.shrink(stack.photo, level))
        count = min(settings.optim.bank, max(4, PAIR_BANK_PIXELS // math.prod(self.size)))
        self.shifts = math.ceil(settings.shifts * count / max(1, settings.optim.bank)) if level else 0
        self.bank = self._draw(count) if count else None

    def _draw(self, count: int) -> Tensor:
        """Inputs, targets and weights, joined along the channels."""
        stack = self.stack
        with torch.autocast(stack.photo.device.type, enabled=False):  # as in sampling
            pairs = [torch.cat(stack.pairs(self.level, count), 1)]
            for _ in range(self.shifts):
                pairs.append(torch.cat([*self._shifted_pair(), torch.ones_like(pairs[0][:1, :1])], 1))
            return stack.padded(torch.cat(pairs))

    def draw(self, batch: Batch) -> Pairs:
        vertical, horizontal, choice = batch.rand(3).T
        cut, border = self._cutter(vertical, horizontal, multiple=2), self.stack.border  # on whole blocks
        bank = self._draw(batch.size) if self.bank is None else self.bank
        coarse, target, weight = cut(bank, choice * len(bank)).split(self.stack.spec.channels, 1)
        real, target, weight = (unpad(part, border) for part in (cut(self.real), target, weight))
        return Pairs(real, coarse, self._noise(batch, cut), target, weight)


class CropSource(Cropper):
    """Samples of a stack that grows from noise, and its reconstruction."""

    def __init__(self, stack: Stack, level: int, settings: SinGANSettings) -> None:
        super().__init__(stack, level, settings)
        room = BANK_PIXELS // math.prod(self.size)
        pairs = [
            (stack.input_to(level, stack.reconstruction_noise), stack.pyramid.shrink(stack.photo, level))
        ]
        if level:
            pairs += [self._shifted_pair() for _ in range(min(settings.shifts, room))]
        self.reconstruction_inputs = stack.padded(torch.cat([coarse for coarse, _ in pairs]))
        self.reals = pad(torch.cat([real for _, real in pairs]))
        count = min(settings.optim.bank, max(4, room))
        self.bank = self._draw(count) if count else None

    def _draw(self, count: int) -> Tensor:
        """What differs between samples and is costly: the layouts at level 0, u_n above it."""
        stack, variety = self.stack, self.stack.spec.variety
        if self.level == 0:
            return stack.rearranged(self.size, variety, None, count)
        with torch.autocast(stack.photo.device.type, enabled=False):  # as in sampling
            noise = stack.fresh_noise(stack.sizes, variety, None, count)
            return stack.padded(stack.input_to(self.level, noise, begun=self.level + 1))

    def draw(self, batch: Batch) -> Crops:
        vertical, horizontal, choice, pair = batch.rand(4).T
        cut = self._cutter(vertical, horizontal)
        if self.bank is None:
            drawn = cut(self._draw(batch.size), torch.arange(batch.size, device=choice.device))
        else:
            drawn = cut(self.bank, choice * len(self.bank))
        fresh = self._noise(batch, cut)
        pair = ((pair - UNSHIFTED_SHARE) / (1 - UNSHIFTED_SHARE) * (len(self.reals) - 1)).ceil().clamp(min=0)
        real, coarse = unpad(cut(self.reals, pair)), cut(self.reconstruction_inputs, pair)
        if self.level == 0:
            noise = self.stack.blend(drawn, fresh, self.stack.spec.variety)
            return Crops(real, coarse, noise, coarse, cut(self.stack.fixed_noise))
        return Crops(real, drawn, fresh, coarse, torch.zeros_like(fresh))
