"""Decoded pictures that stay in memory."""

import torch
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

    def put(self, index: int, picture: Tensor) -> None:
        if picture.is_floating_point():
            self.deep[index] = picture
        else:
            self.block[index], self.is_filled[index] = picture, True
