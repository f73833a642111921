"""Decoded pictures that stay in memory."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class KeptPictures:
    """Bytes lie in one block, whose pages are taken as they are filled.

    A tensor for each would pin the heap between the decoder's large temporaries, at four times the memory.
    """

    def __init__(self, count: int, shape: tuple[int, int, int]) -> None:
        self.block, self.is_filled = torch.empty(count, *shape, dtype=torch.uint8), bytearray(count)
        self.deep: dict[int, Tensor] = {}

    def get(self, index: int) -> Tensor | None:
        return self.block[index] if self.is_filled[index] else self.deep.get(index)

    def all_of(self, indices: Sequence[int]) -> Tensor | None:
        """None unless all are there, as bytes."""
        return self.block[list(indices)] if all(self.is_filled[index] for index in indices) else None

    def put(self, index: int, picture: Tensor | NDArray[np.uint8]) -> None:
        if not isinstance(picture, Tensor):
            self.block.numpy()[index], self.is_filled[index] = picture, True
        elif picture.is_floating_point():
            self.deep[index] = picture
        else:
            self.block[index], self.is_filled[index] = picture, True
