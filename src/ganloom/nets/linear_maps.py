"""Fixed linear maps whose gradients of every order are as cheap as the map itself."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Map = Callable[[Tensor], Tensor]


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, forward: Map, adjoint: Map) -> Tensor:
        context.maps = adjoint, forward
        return forward(values)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return apply_linear(gradients[0], *context.maps), None, None


def apply_linear(values: Tensor, forward: Map, adjoint: Map) -> Tensor:
    """`forward(values)`, differentiated by `adjoint`.

    Gradient penalties need this: PyTorch's second derivative of a depthwise convolution loops over
    channels, and older versions have none for grid sampling.
    """
    return _Linear.apply(values, forward, adjoint)
