"""`--compile`: torch.compile for a recipe's networks. Loss functions and the engine stay plain Python."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import nn

_compiling = False


@contextmanager
def compiled(recipe: nn.Module, is_wanted: bool) -> Iterator[None]:
    """In place, so that the weights keep their names; and undone afterwards."""
    global _compiling
    networks = list(_networks(recipe)) if is_wanted else []
    for network in networks:
        network.compile()
    _compiling = is_wanted
    try:
        with warnings.catch_warnings():  # those caches hold constants
            warnings.filterwarnings("ignore", "Dynamo detected a call to a `functools.lru_cache`")
            yield
    finally:
        _compiling = False
        for network in networks:
            network._compiled_call_impl = None


def eagerly(is_needed: bool = True) -> AbstractContextManager[Any]:
    """For gradients of gradients, which compiled code lacks, and for one-off work such as previews."""
    return torch.compiler.set_stance("force_eager") if is_needed and _compiling else nullcontext()


def _networks(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost modules that are called whole."""
    for child in module.children():
        if type(child).forward is nn.Module.forward or getattr(child, "is_called_in_parts", False):
            yield from _networks(child)
        else:
            yield child
