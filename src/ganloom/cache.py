"""Tensors that are slow to compute, kept in the user's cache folder. Deleting it loses nothing but time."""

import hashlib
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from ganloom.files import write_atomically
from ganloom.version import FORMAT_VERSION


def cached(kind: str, network: nn.Module, key: object, compute: Callable[[], Tensor]) -> Tensor:
    """What `compute` gets from `network`. `key` must tell apart all else that the result depends on."""
    name = hashlib.sha256(repr((FORMAT_VERSION, checksum_of(network), key)).encode()).hexdigest()[:32]
    file = (
        Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache") / "ganloom" / kind / f"{name}.safetensors"
    )
    with suppress(OSError, KeyError, safetensors.SafetensorError):
        return safetensors.torch.load(file.read_bytes())[kind]
    result = compute()
    with suppress(OSError):  # a read-only home only costs time
        write_atomically(file, safetensors.torch.save({kind: result.contiguous()}))
    return result


def checksum_of(network: nn.Module) -> int:
    checksum = 0
    for tensor in network.state_dict().values():
        checksum = zlib.crc32(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
