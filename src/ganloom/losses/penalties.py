"""Gradients of a critic with respect to its input, for gradient penalties."""

from collections.abc import Callable

import torch
from torch import Tensor

from ganloom.backend.compiling import eagerly


def input_gradient(function: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """The gradient of the summed output at `inputs`, itself differentiable.

    Under float16 this runs in float32. Loss scaling reaches only the outer backward pass, so the inner one
    would underflow, and silently weaken the penalty.
    """
    kind = inputs.device.type
    has_range = torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) == torch.bfloat16
    inputs = inputs.detach().float().requires_grad_()
    with torch.autocast(kind, torch.bfloat16, enabled=has_range), eagerly():
        (gradient,) = torch.autograd.grad(function(inputs).sum(), inputs, create_graph=True)
    return gradient


def zero_centred_penalty(critic: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """‖∇D‖² of each example's mean score, averaged: R1 on real inputs, R2 on fakes, before γ/2."""
    return input_gradient(lambda x: critic(x).flatten(1).mean(1), inputs).square().sum() / len(inputs)
