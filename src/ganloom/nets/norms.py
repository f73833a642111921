"""Normalisation layers without parameters or running statistics."""

import torch.nn.functional as F
from torch import Tensor, nn


class InstanceNorm(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        """As a group norm, which keeps channels last. A single cell would become zero, so it passes."""
        return F.group_norm(maps, maps.shape[1]) if maps[0, 0].numel() > 1 else maps
