"""The memory that training needs, and the largest microbatch that fits a card."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

HEADROOM = 1.3  # on a pass's tensors, for cuDNN's workspaces and the allocator's gaps
PROGRAM_BYTES = 800_000_000  # of Python, PyTorch and small networks
SMALLEST = 2  # batch norms, and losses that compare examples, need as many


def free_bytes(device: torch.device) -> int | None:
    """What this process can still use. None where the device has no memory of its own."""
    if device.type != "cuda":
        return None
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def memory_note(working_bytes: int, processes: int) -> str:
    """For a CPU, where no microbatch is fitted."""
    needed = processes * (PROGRAM_BYTES + working_bytes)
    note = f"It needs about {needed / 1e9:.1f} GB of memory"
    if needed <= (free := psutil.virtual_memory().available + psutil.Process().memory_info().rss):
        return f"{note}."
    return f"{note}, and only {free / 1e9:.1f} GB are free. Lower --train.microbatch or --size."


@contextmanager
def untuned_kernels() -> Iterator[None]:
    """For trials: cuDNN would search at length for the best kernels of shapes that do not recur."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def divisors(number: int) -> list[int]:
    return [size for size in range(1, number + 1) if number % size == 0]


def fitting_microbatch(most: int, room: float, peak_of: Callable[[int], int]) -> int:
    """A divisor of `most` whose passes fit `room` bytes, or else the smallest that can train.

    A pass of k times the examples takes at most k times the memory, so no trial is too large for the card,
    and on a large card the first one settles it.
    """
    sizes = [size for size in divisors(most) if size >= min(SMALLEST, most)]
    size = sizes[0]
    while size < most:
        each = HEADROOM * peak_of(size) / size
        larger = [other for other in sizes if other > size and each * other <= room]
        if not larger:
            break
        size = larger[-1]
    return size


class PeakMemory(TorchDispatchMode):
    """The most bytes that tensors made within it hold at one time. It is the same on every device."""

    def __init__(self) -> None:
        super().__init__()
        self.held = self.peak = 0

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        given = _storages((args, kwargs))  # a view, or a change in place, takes nothing new
        for key, storage in _storages(result).items():
            if key not in given:
                self.held += storage.nbytes()
                weakref.finalize(storage, self._release, storage.nbytes())
        self.peak = max(self.peak, self.held)
        return result

    def _release(self, size: int) -> None:
        self.held -= size


def _storages(values: Any) -> dict[int, torch.UntypedStorage]:
    tensors = (leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor) and not leaf.is_sparse)
    return {id(storage): storage for storage in (tensor.untyped_storage() for tensor in tensors)}
