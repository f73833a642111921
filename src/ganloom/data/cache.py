"""Tensors that are slow to compute, kept in the user's cache folder. Deleting them loses only time."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import safetensors.torch
from torch import Tensor, nn

from ganloom.base.files import write_atomically
from ganloom.base.version import FORMAT_VERSION
from ganloom.weights.state_dicts import checksum_of


def cache_folder() -> Path:
    return Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache") / "ganloom"


def cached(
    kind: str,
    network: nn.Module,
    key: object,
    compute: Callable[[], Tensor],
    anyone_lacks: Callable[[bool], bool] = bool,
) -> Tensor:
    """What `compute` gets from `network`. `key` must tell apart all else that the result depends on.

    Processes that compute it together must all do so if one has to. `anyone_lacks` is told whether this has.
    """
    name = hashlib.sha256(repr((FORMAT_VERSION, checksum_of(network), key)).encode()).hexdigest()[:32]
    file = cache_folder() / kind / f"{name}.safetensors"
    found = None
    with suppress(OSError, KeyError, safetensors.SafetensorError):
        found = safetensors.torch.load(file.read_bytes())[kind]
    if not anyone_lacks(found is None) and found is not None:
        return found
    result = compute()
    with suppress(OSError):  # a read-only home only costs time
        write_atomically(file, safetensors.torch.save({kind: result.contiguous()}))
    return result
