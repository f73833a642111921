"""How exactly float32 is multiplied, set for a while without disturbing the program's own choice.

PyTorch has old options (`allow_tf32`, `set_float32_matmul_precision`) and new ones (`fp32_precision`). An old
one's setter also sets the new ones, and its getter raises an error if they disagree with it. A new one that
is "none" reads as its parent does.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_backends: Any = torch.backends  # its options are made at run time


@contextmanager
def matmul_precision(precision: str) -> Iterator[None]:
    """Sets both kinds of option, since parts of PyTorch still read the old ones."""
    products = _backends.cuda.matmul, _backends.mkldnn.matmul
    with _without_parents():
        own = [option.fp32_precision for option in products]
    for option in products:
        option.fp32_precision = "ieee"  # with which the old option can be read, whatever it is
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(precision)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
        for option, value in zip(products, own, strict=True):
            option.fp32_precision = value


@contextmanager
def readable_cudnn_flags() -> Iterator[None]:
    """For `torch.export`, which reads and then sets `cudnn.allow_tf32`."""
    layers = _backends.cudnn.conv, _backends.cudnn.rnn
    found = [option.fp32_precision for option in layers]
    with _without_parents():
        own = [option.fp32_precision for option in layers]
        for option in layers:
            option.fp32_precision = "tf32"
        try:
            before = _backends.cudnn.allow_tf32
        except RuntimeError:  # so it disagrees with "tf32"
            before = False
        _backends.cudnn.allow_tf32 = before
        try:
            yield
        finally:
            _backends.cudnn.allow_tf32 = before
            # The initial value follows a parent that is set, and is "tf32" otherwise. It cannot be set again.
            for option, value, effective in zip(layers, own, found, strict=True):
                option.fp32_precision = value if value == effective else "none"


@contextmanager
def _without_parents() -> Iterator[None]:
    generic, _backends.fp32_precision = _backends.fp32_precision, "none"
    cuda, _backends.cudnn.fp32_precision = (
        _backends.cudnn.fp32_precision,
        "none",
    )  # of all CUDA, not cuDNN alone
    try:
        yield
    finally:
        _backends.fp32_precision, _backends.cudnn.fp32_precision = generic, cuda
