"""Operators that some supported PyTorch releases get wrong on CUDA or MPS, or lack on MPS."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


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


def safe_layouts(device: torch.device) -> AbstractContextManager[Any]:
    """Around a forward pass that gets a backward one."""
    return _Contiguous() if _is_mps(device) else nullcontext()


class _Contiguous(TorchFunctionMode):
    """On MPS, the gradients of average pooling and batch norm are wrong with channels last (pytorch 175190,
    181411 and 188371). As a mode, this also reaches pretrained networks and users' own."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function not in (F.avg_pool2d, F.adaptive_avg_pool2d, F.batch_norm) or not args:
            return function(*args, **kwargs or {})
        result = function(args[0].contiguous(), *args[1:], **kwargs or {})
        if result.requires_grad:
            result.register_hook(Tensor.contiguous)
        return result


def routed(operator: str, function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """`function(*tensors)`, which needs `operator`, with its result on their device."""
    return _on_cpu(function, *tensors) if _lacks(tensors[0].device, operator) else function(*tensors)


def _lacks(device: torch.device, operator: str) -> bool:
    return _is_mps(device) and not _has_mps_kernel(operator)


def _is_mps(device: torch.device) -> bool:
    return device.type == "mps"


def _has_mps_kernel(operator: str) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{operator}", "MPS")


def _on_cpu(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """In float32, since the device's autocast does not reach the CPU."""
    return function(*(tensor.cpu().float() for tensor in tensors)).to(tensors[0].device)
