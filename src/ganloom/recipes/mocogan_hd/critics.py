"""The multi-scale patch critics, for pictures and for clips."""

from contextlib import nullcontext
from typing import Self

import torch
from torch import Tensor, nn

from ganloom.backend.kernels import padded_avg_pool
from ganloom.nets.norms import InstanceNorm
from ganloom.recipes.mocogan_hd.options import Critics

LONGEST_WHOLE = 16  # frames; the coarser critic sees longer clips at half the frame rate


class PatchCritic(nn.Module):
    """Two copies, for the input and for its half. `axes` is 2, or 3 for (batch, channels, time, y, x)."""

    def __init__(self, axes: int, channels: int, width: int, kernel: int, output_scale: float = 1) -> None:
        super().__init__()
        self.layout = torch.channels_last if axes == 2 else torch.channels_last_3d
        self.copies = nn.ModuleList(
            _patch_network(axes, channels, width, kernel, output_scale) for _ in range(2)
        )

    @classmethod
    def of(cls, axes: int, channels: int, options: Critics) -> Self:
        return cls(axes, channels, **options.model_dump(include={"width", "kernel", "output_scale"}))

    def forward(self, inputs: Tensor) -> list[Tensor]:
        return [self.at_scale(scale, inputs) for scale in range(len(self.copies))]

    def at_scale(self, scale: int, inputs: Tensor) -> Tensor:
        inputs = (halved(inputs) if scale else inputs).contiguous(memory_format=self.layout)
        # On a CPU, bfloat16 gives small 3-D convolutions wrong and even infinite gradients.
        with torch.autocast("cpu", enabled=False) if inputs.ndim == 5 else nullcontext():
            return self.copies[scale](inputs)


def blurred(clips: Tensor, share: float) -> Tensor:
    """For (batch, frames, channels, y, x): a Gaussian blur at half size, standardised in each clip."""

    def gaussian(side: int) -> Tensor:
        places = torch.arange(side, device=clips.device)
        return ((places[::2, None] - places) / (share * max(clips.shape[3:]))).square().div(-2).softmax(1)

    soft = (gaussian(clips.shape[3]) @ clips @ gaussian(clips.shape[4]).T).float()
    centred = soft - soft.mean((1, 3, 4), keepdim=True)
    return centred * (centred.square().mean((1, 2, 3, 4), keepdim=True) + 1e-4).rsqrt()


def halved(inputs: Tensor) -> Tensor:
    if inputs.ndim == 4:
        return padded_avg_pool(inputs, 3, 2, 1, count_include_pad=False)
    # Time and space in turn: avg_pool3d is slower, and refuses clips shorter than its kernel.
    frames = halved(inputs.flatten(1, 2)).unflatten(1, inputs.shape[1:3])
    stride = 2 if inputs.shape[2] > LONGEST_WHOLE else 1
    pooled = padded_avg_pool(frames.flatten(3), (3, 1), (stride, 1), (1, 0), count_include_pad=False)
    return pooled.unflatten(3, frames.shape[3:])


def _patch_network(axes: int, channels: int, width: int, kernel: int, output_scale: float) -> nn.Sequential:
    """Only the first layer has a bias. A norm cancels the next three, and the relativistic loss the last."""
    convolution = nn.Conv2d if axes == 2 else nn.Conv3d
    widths, layers = [channels, width, 2 * width, 4 * width, 8 * width, 1], nn.Sequential()
    for index in range(5):
        stride = 2 if index < 3 else 1
        layer = convolution(widths[index], widths[index + 1], kernel, stride, kernel // 2, bias=not index)
        nn.init.normal_(layer.weight, std=0.02 * (output_scale if index == 4 else 1))
        layers.append(layer)
        if 0 < index < 4:
            layers.append(InstanceNorm())
        if index < 4:
            layers.append(nn.LeakyReLU(0.2))
    return layers
