"""Davis King's 29-layer face ResNet, and a reader for the file that dlib keeps it in."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

SIDE, LENGTH = 150, 128
MEAN_PIXEL = (122.782, 117.001, 104.298)
WIDTHS = (32,) * 3 + (64,) * 4 + (128,) * 3 + (256,) * 4
HALVING_BLOCKS = (3, 7, 10, 13)
CONVOLUTION_MARKER, AFFINE_MARKER, LINEAR_MARKER = b"\x01\x05con_4", b"\x01\x07affine_", b"\x01\x04fc_2"


class DlibResNet(nn.Module):
    """dlib's own face chips, 150 px in −1..1, to vectors. Its affine layers are folded in."""

    mean: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, WIDTHS[0], 7, 2)
        self.blocks = nn.Sequential(
            *(_Block(WIDTHS[max(0, n - 1)], width, n in HALVING_BLOCKS) for n, width in enumerate(WIDTHS))
        )
        self.head = nn.Linear(WIDTHS[-1], LENGTH, bias=False)
        self.register_buffer("mean", torch.tensor(MEAN_PIXEL).view(3, 1, 1) / 127.5 - 1, persistent=False)

    def forward(self, chips: Tensor) -> Tensor:
        maps = F.max_pool2d(self.stem((chips - self.mean) * (127.5 / 256)), 3, 2).relu()
        return self.head(self.blocks(maps).mean((2, 3)))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, halves: bool) -> None:
        super().__init__()
        self.halves = halves
        self.first = nn.Conv2d(inputs, outputs, 3, stride=1 + halves, padding=1 - halves)
        self.second = nn.Conv2d(outputs, outputs, 3, padding=1)

    def forward(self, maps: Tensor) -> Tensor:
        change = self.second(self.first(maps).relu_())
        if self.halves:  # the branches then differ in shape, and dlib fills each up with zeros
            maps = F.avg_pool2d(maps, 2)
            missing = maps.shape[2] - change.shape[2]
            change = F.pad(change, (0, missing, 0, missing))
            maps = F.pad(maps, (0, 0, 0, 0, 0, change.shape[1] - maps.shape[1]))
        return (maps + change).relu_()


def read_dlib(content: bytes) -> dict[str, Tensor]:
    """The state dict of a `DlibResNet`. Raises ValueError or IndexError for any other file."""
    reader, weights = _Reader(content), {}
    with torch.device("meta"):
        layers = DlibResNet().named_modules()
    for name, layer in layers:
        if isinstance(layer, nn.Conv2d):
            outputs = layer.out_channels
            weight, bias = reader.tensor_after(CONVOLUTION_MARKER, [layer.weight.numel(), outputs])
            scale, shift = reader.tensor_after(AFFINE_MARKER, [outputs, outputs])
            weights[f"{name}.weight"] = weight.view(layer.weight.shape) * scale.view(-1, 1, 1, 1)
            weights[f"{name}.bias"] = bias * scale + shift
    (head,) = reader.tensor_after(LINEAR_MARKER, [WIDTHS[-1] * LENGTH], skipped_integers=2)
    return weights | {"head.weight": head.view(-1, LENGTH).T}


class _Reader:
    def __init__(self, content: bytes) -> None:
        self.content, self.position = content, 0

    def tensor_after(self, marker: bytes, parts: list[int], skipped_integers: int = 0) -> list[Tensor]:
        """A tensor is a version, four sizes and its floats. It is returned flat, split into `parts`."""
        self.position = self.content.index(marker, self.position) + len(marker)
        count = math.prod([self._integer() for _ in range(skipped_integers + 5)][-4:])
        if count != sum(parts):
            raise ValueError(f"a layer has {count} numbers, not {sum(parts)}")
        values = np.frombuffer(self.content, "<f4", count, self.position)
        self.position += values.nbytes
        return list(torch.from_numpy(values.astype(np.float32)).split(parts))

    def _integer(self) -> int:
        start = self.position + 1
        self.position = start + (self.content[start - 1] & 15)
        return int.from_bytes(self.content[start : self.position], "little")
