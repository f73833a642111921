"""Building a network that a file's header describes, at no more cost than the file's tensors justify."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ganloom.backend.randomness import preserved_random_state
from ganloom.base.errors import InputError
from ganloom.weights.state_dicts import require_fit

NetworkT = TypeVar("NetworkT", bound=nn.Module)

SPARE_TENSORS, SPARE_NUMBERS = 2048, 2**23  # for what a network derives or discards, and does not store


def build_for(tensors: Mapping[str, Tensor], make: Callable[[], NetworkT]) -> NetworkT:
    """The network that `make` returns, if `tensors` fit it. It is left to the caller to load them.

    One that outgrows them is first built on the meta device, where tensors take no memory. That is not done
    for all, since its arithmetic takes seconds to import.
    """
    most_tensors = SPARE_TENSORS + 4 * len(tensors)
    most_numbers = SPARE_NUMBERS + 2 * sum(tensor.numel() for tensor in tensors.values())
    with preserved_random_state():
        try:
            with _Allowance(most_tensors, most_numbers):
                network = make()
        except _TooLarge:
            with torch.device("meta"), _Allowance(most_tensors, math.inf):
                outline = make()
            require_fit(outline, tensors)
            network = make()
    require_fit(network, tensors)
    for name, own in network.state_dict().items():
        if not own.is_floating_point() and (held := tensors[name].dtype) != own.dtype:
            raise InputError(f"its tensor {name} holds {held}, where this network's holds {own.dtype}")
    return network


class _TooLarge(Exception):
    pass


class _Allowance(TorchFunctionMode):
    """Stops this thread before a call of PyTorch's that would exceed what is left."""

    def __init__(self, tensors: int, numbers: float) -> None:
        super().__init__()
        self.tensors, self.numbers = tensors, numbers

    def __torch_function__(
        self, function: Any, types: Any, arguments: Sequence[Any] = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if size_of := _FACTORIES.get(function):
            self.tensors -= 1
            self.numbers -= abs(size_of(*arguments, **keywords))
        if self.tensors < 0:
            raise InputError("its header describes far more layers than it has tensors")
        if self.numbers < 0 or _broadcast_growth(arguments) > self.numbers:
            raise _TooLarge
        return function(*arguments, **keywords)


def _product(*sides: Any, size: Sequence[int] = (), **_: Any) -> int:
    return math.prod(size or (sides[0] if sides and isinstance(sides[0], Sequence) else sides))


def _range(start: float = 0, end: float = 0, step: float = 1, **_: Any) -> float:
    return (end - start) / step


# The functions that make a tensor from sizes, each with how many numbers it makes from its arguments.
_FACTORIES: dict[Any, Callable[..., float]] = {
    **dict.fromkeys((torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn), _product),
    torch.eye: lambda n, m=None, **_: n * (m or n),
    torch.arange: _range,
    torch.linspace: lambda start, end, steps, **_: steps,
}


def _broadcast_growth(arguments: Sequence[Any]) -> int:
    """By how many numbers a result exceeds its operands, as when a row and a column make a grid."""
    tensors = [
        tensor
        for argument in arguments
        for tensor in (argument if isinstance(argument, list | tuple) else [argument])
        if isinstance(tensor, Tensor) and not tensor.is_meta
    ]
    try:
        result = math.prod(np.broadcast_shapes(*(tensor.shape for tensor in tensors)))
    except ValueError:  # it is no elementwise operation
        return 0
    return result - sum(tensor.untyped_storage().nbytes() // tensor.itemsize for tensor in tensors)
