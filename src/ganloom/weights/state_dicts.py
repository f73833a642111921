"""State dicts: loading them, taking them apart, and telling them apart."""

import zlib
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ganloom.base.errors import InputError


def load_strict(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Load all of `weights` or, if any name or shape differs, none."""
    wanted = module.state_dict()
    for name in sorted(wanted.keys() | weights.keys()):
        found, needed = (tuple(side[name].shape) if name in side else "absent" for side in (weights, wanted))
        if found != needed:
            raise InputError(f"its tensor {name} is {found}, where this network's is {needed}")
    module.load_state_dict(weights)


def strip_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def checksum_of(network: nn.Module) -> int:
    checksum = 0
    for tensor in network.state_dict().values():
        checksum = zlib.crc32(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
