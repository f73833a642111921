"""State dicts: loading them, taking them apart, and telling them apart."""

import zlib
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ganloom.base.errors import InputError


def load_strict(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Load all of `weights` or, if any does not fit, none."""
    require_fit(module, weights)
    module.load_state_dict(weights)


def require_fit(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """In names and shapes. Floats may have another precision, but whole numbers cannot stand for them."""
    wanted = module.state_dict()
    for name in sorted(wanted.keys() | weights.keys()):
        found, needed = (tuple(side[name].shape) if name in side else "absent" for side in (weights, wanted))
        if found != needed:
            raise InputError(f"its tensor {name} is {found}, where this network's is {needed}")
        held, own = weights[name].dtype, wanted[name].dtype
        if own.is_floating_point and not held.is_floating_point:
            raise InputError(f"its tensor {name} holds {held}, where this network's holds {own}")


def strip_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def checksum_of(network: nn.Module) -> int:
    checksum = 0
    for tensor in network.state_dict().values():
        checksum = zlib.crc32(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
