"""Spectral normalisation whose power iteration is a step of its own.

PyTorch's iterates in every forward pass, so its result depends on how a batch is divided.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class SpectralConv(nn.Conv2d):
    left: Tensor  # the weight matrix's first left singular vector

    def __init__(
        self, inputs: int, outputs: int, kernel: int | tuple[int, int], stride: int = 1, padding: int = 0
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, padding, bias=False)
        self.register_buffer("left", torch.randn(outputs))
        for _ in range(15):
            self.iterate()

    @torch.no_grad()
    def iterate(self) -> None:
        matrix = self.weight.flatten(1)
        self.left.copy_(F.normalize(matrix @ (self.left @ matrix), dim=0))

    def forward(self, maps: Tensor) -> Tensor:
        largest = (self.left @ self.weight.flatten(1)).norm()
        return F.conv2d(maps, self.weight / largest, None, self.stride, self.padding)


def iterate_spectral_norms(network: nn.Module) -> None:
    """Call this once per step, in `after_step`."""
    for layer in network.modules():
        if isinstance(layer, SpectralConv):
            layer.iterate()
