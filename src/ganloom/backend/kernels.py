"""Operators that Apple's MPS lacks in some of the supported PyTorch releases. There, the CPU runs them."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor


def grid_sample(values: Tensor, grid: Tensor, padding: str, mode: str = "bilinear") -> Tensor:
    """Without aligned corners. A release with no backward pass is not trusted with every mode either."""
    sample = partial(F.grid_sample, mode=mode, padding_mode=padding, align_corners=False)
    return routed("grid_sampler_2d_backward", sample, values, grid)


def antialiased(pictures: Tensor, size: tuple[int, int]) -> Tensor:
    """Bilinear resizing, for pictures that gradients may have to reach."""
    resize = partial(F.interpolate, size=size, mode="bilinear", antialias=True)
    return routed("_upsample_bilinear2d_aa_backward", resize, pictures)


def routed(operator: str, function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """`function(*tensors)`, which needs `operator`, with its result on their device."""
    return _on_cpu(function, *tensors) if _lacks(tensors[0].device, operator) else function(*tensors)


def _lacks(device: torch.device, operator: str) -> bool:
    return device.type == "mps" and not torch._C._dispatch_has_kernel_for_dispatch_key(
        f"aten::{operator}", "MPS"
    )


def _on_cpu(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """In float32, since the device's autocast does not reach the CPU."""
    return function(*(tensor.cpu().float() for tensor in tensors)).to(tensors[0].device)
