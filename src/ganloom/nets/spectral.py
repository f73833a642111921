"""Spectral normalisation whose power iteration is a step of its own.

PyTorch's iterates in every forward pass, so its result depends on how a batch is divided.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class _Spectral(nn.Module):
    weight: Tensor
    left: Tensor  # the weight matrix's first left singular vector

    def start(self) -> None:
        """Call this again after initialising the weight anew."""
        self.register_buffer("left", torch.randn(len(self.weight)))
        for _ in range(15):
            self.iterate()

    @torch.no_grad()
    def iterate(self) -> None:
        matrix = self.weight.flatten(1)
        self.left.copy_(F.normalize(matrix @ (self.left @ matrix), dim=0))

    def normalised(self) -> Tensor:
        return self.weight / (self.left @ self.weight.flatten(1)).norm()


class SpectralConv(nn.Conv2d, _Spectral):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int | tuple[int, int],
        stride: int = 1,
        padding: int = 0,
        bias: bool = False,
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, padding, bias=bias)
        self.start()

    def forward(self, maps: Tensor) -> Tensor:
        return F.conv2d(maps, self.normalised(), self.bias, self.stride, self.padding)


class SpectralLinear(nn.Linear, _Spectral):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.start()

    def forward(self, rows: Tensor) -> Tensor:
        return F.linear(rows, self.normalised(), self.bias)


def iterate_spectral_norms(network: nn.Module) -> None:
    """Call this once per step, in `after_step`."""
    for layer in network.modules():
        if isinstance(layer, _Spectral):
            layer.iterate()
