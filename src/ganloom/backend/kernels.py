"""Operators that some supported PyTorch releases get wrong on CUDA, or lack on MPS and leave to the CPU."""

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


def padded_avg_pool(
    maps: Tensor,
    kernel: int | tuple[int, int],
    stride: int | tuple[int, int],
    padding: int | tuple[int, int],
    count_include_pad: bool = True,
) -> Tensor:
    """`F.avg_pool2d`, padded first: before PyTorch 2.14, its CUDA gradient is wrong with channels last."""
    rows, columns = (padding, padding) if isinstance(padding, int) else padding
    pad = partial(F.pad, pad=(columns, columns, rows, rows))
    if count_include_pad:
        return F.avg_pool2d(pad(maps), kernel, stride)
    # Half precision is summed in float32 and rounded once, as the operator does.
    wide = maps.to(torch.promote_types(maps.dtype, torch.float32))
    sums, counts = (
        F.avg_pool2d(pad(part), kernel, stride, divisor_override=1)
        for part in (wide, wide.new_ones(1, *maps.shape[-2:]))
    )
    return (sums / counts).to(maps.dtype)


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
