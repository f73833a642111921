"""MTCNN's three networks (Zhang et al., 2016). Layers are named as in the published state dicts."""

import torch.nn.functional as F
from torch import Tensor, nn


class Cascaded(nn.Module):
    """Pictures in −1..1 to a face score, shifts of the box's corners and, from the last network, landmarks.

    `trunk` gives each convolution's width and kernel, and the size of the pooling after it, or 0.
    """

    def __init__(
        self, trunk: list[tuple[int, int, int]], dense: tuple[int, int] | None, heads: list[int]
    ) -> None:
        super().__init__()
        self.pools, inputs = [pool for *_, pool in trunk], 3
        for number, (width, kernel, _) in enumerate(trunk, 1):
            self.add_module(f"conv{number}", nn.Conv2d(inputs, width, kernel))
            self.add_module(f"prelu{number}", nn.PReLU(width))
            inputs = width
        number, self.is_dense = len(trunk) + 1, dense is not None
        if dense:
            self.add_module(f"dense{number}", nn.Linear(*dense))
            self.add_module(f"prelu{number}", nn.PReLU(dense[1]))
        prefix = f"dense{number + 1}" if dense else f"conv{number}"
        self.head_names = [f"{prefix}_{index + 1}" for index in range(len(heads))]
        for name, outputs in zip(self.head_names, heads, strict=True):
            self.add_module(name, nn.Linear(dense[1], outputs) if dense else nn.Conv2d(inputs, outputs, 1))

    def forward(self, pictures: Tensor) -> list[Tensor]:
        layer, values = self.get_submodule, pictures * (127.5 / 128)
        for number, pool in enumerate(self.pools, 1):
            values = layer(f"prelu{number}")(layer(f"conv{number}")(values))
            values = F.max_pool2d(values, pool, 2, ceil_mode=True) if pool else values
        if self.is_dense:
            number = len(self.pools) + 1
            values = layer(f"prelu{number}")(layer(f"dense{number}")(values.permute(0, 3, 2, 1).flatten(1)))
        logits, *rest = (layer(name)(values) for name in self.head_names)
        return [logits.softmax(1)[:, 1], *rest]


def networks() -> dict[str, Cascaded]:
    """By the names of their files."""
    return {
        "pnet": Cascaded([(10, 3, 2), (16, 3, 0), (32, 3, 0)], None, [2, 4]),
        "rnet": Cascaded([(28, 3, 3), (48, 3, 3), (64, 2, 0)], (576, 128), [2, 4]),
        "onet": Cascaded([(32, 3, 3), (64, 3, 3), (64, 3, 2), (128, 2, 0)], (1152, 256), [2, 4, 10]),
    }
