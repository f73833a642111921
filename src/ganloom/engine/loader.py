"""Which examples a step sees: a function of the seed and the step, so resuming needs no loader state."""

from typing import Any

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.data import default_collate

from ganloom.engine.recipe import Examples
from ganloom.randomness import generator_for, reseed


class Loader:
    """Reads an endless sequence of shuffled epochs, so a set smaller than the batch works too."""

    def __init__(self, examples: Examples, seed: int, stage: int, device: torch.device) -> None:
        self.examples, self.device = examples, device
        self.key = (seed, "data", stage)
        self.epoch, self.order = -1, torch.empty(0)

    def read(self, start: int, count: int) -> Any:
        """Positions `start` onward of the sequence, stacked on the device."""
        stacked = default_collate([self._item(position) for position in range(start, start + count)])
        return tree_map_only(torch.Tensor, lambda tensor: tensor.to(self.device), stacked)

    def _item(self, position: int) -> Any:
        epoch, offset = divmod(position, len(self.examples))
        if epoch != self.epoch:
            self.epoch = epoch
            self.order = torch.randperm(len(self.examples), generator=generator_for(*self.key, epoch))
        reseed(torch.device("cpu"), *self.key, "item", position)
        return self.examples[int(self.order[offset])]
