"""The projected discriminator (Sauer et al., NeurIPS 2021): small heads on frozen, mixed features."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.media.resize import scaled_to
from ganloom.nets.backbones import frozen_maps
from ganloom.nets.spectral import SpectralConv

SMALLEST_INPUT = 64  # pixels on the longer side; below it the backbone's last stage has a single cell


class ProjectedDiscriminator(nn.Module):
    """Pictures to scores (batch, patches). Only `trainable()` learns; `width` is 64 in the paper."""

    is_called_in_parts = True  # which --compile then compiles one by one

    def __init__(
        self,
        size: tuple[int, int],
        backbone: str,
        weights: str | Path | None = None,
        width: int = 64,
        classes: int = 0,
        batch_norm: bool = True,
        depth: int = 4,
    ) -> None:
        super().__init__()
        self.size = scaled_to(size, max(*size, SMALLEST_INPUT))
        self.backbone = frozen_maps(backbone, weights, stages=depth)
        with torch.no_grad():
            stages = self.backbone(torch.zeros(1, 3, *self.size))
        widths = [width * 2**stage for stage in range(depth)]
        mixed = [width, *widths[:-1]]
        # Cross-channel and cross-scale mixing (CCM, CSM). Both stay random, so that the heads cannot settle
        # on a few easy features.
        self.across_channels = nn.ModuleList(
            nn.Conv2d(maps.shape[1], out, 1) for maps, out in zip(stages, widths, strict=True)
        )
        self.across_scales = nn.ModuleList(
            nn.Conv2d(before, after, 1) for before, after in zip(widths, mixed, strict=True)
        )
        self.heads = nn.ModuleList(
            _Head(mixed[stage], widths[stage:], 2 * maps.shape[2], 2 * maps.shape[3], classes, batch_norm)
            for stage, maps in enumerate(stages)
        )

    def trainable(self) -> Iterator[nn.Parameter]:
        return self.heads.parameters()

    def forward(self, pictures: Tensor, labels: Tensor | None = None) -> Tensor:
        return self.logits(self.features(pictures), labels)

    def features(self, pictures: Tensor) -> list[Tensor]:
        """The frozen backbone's first `depth` stages."""
        return self.backbone(F.interpolate(pictures[:, :3], self.size, mode="bilinear"))

    def logits(self, stages: Sequence[Tensor], labels: Tensor | None = None) -> Tensor:
        scores, above = [], None
        for stage in reversed(range(len(stages))):
            maps = self.across_channels[stage](stages[stage])
            if above is not None:
                maps = maps + above[..., : maps.shape[2], : maps.shape[3]]
            # The paper enlarges first; the order does not matter to a 1×1 convolution, and this is cheaper.
            above = F.interpolate(
                self.across_scales[stage](maps), scale_factor=2, mode="bilinear", align_corners=True
            )
            scores.append(self.heads[stage](above, labels))
        return torch.cat(scores, dim=1).float()


class _Head(nn.Module):
    """Halves while the map is large enough, so small pictures get shallower heads."""

    def __init__(
        self, inputs: int, widths: list[int], height: int, width: int, classes: int, batch_norm: bool
    ) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for outputs in widths:
            if max(height, width) < 8 or min(height, width) < 2:
                break
            norm = nn.BatchNorm2d(outputs) if batch_norm else nn.GroupNorm(1, outputs)
            self.body.extend([SpectralConv(inputs, outputs, 4, 2, 1), norm, nn.LeakyReLU(0.2)])
            inputs, height, width = outputs, height // 2, width // 2
        self.embedding = nn.Embedding(classes, 64) if classes else None
        self.score = SpectralConv(inputs, 64 if classes else 1, (min(4, height), min(4, width)))

    def forward(self, maps: Tensor, labels: Tensor | None) -> Tensor:
        scores = self.score(self.body(maps)).flatten(2)
        if self.embedding is not None:
            scores = scores * self.embedding(labels)[:, :, None] / math.sqrt(scores.shape[1])
        return scores.sum(1)
