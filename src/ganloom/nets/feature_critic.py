"""A small critic for short runs: three layers on each stage of a frozen, pretrained network."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.augment.cutting import window_at
from ganloom.media.resize import scaled_to, size_of
from ganloom.nets.backbones import FeatureMaps, frozen_maps
from ganloom.nets.stylegan2.layers import Conv

STAGES, WIDTH = 3, 64
SMALLEST_INPUT = 64  # pixels on the longer side
SHIFT = 4  # pixels each way. Unshifted, the generator learns patterns that fit only the backbone's grid.
CLASSIFIER_GAIN = 0.4  # sets its speed of learning, since it shares the heads' rate


class FeatureCritic(nn.Module):
    """Pictures to scores (batch, patches). Its `features` serve as a perceptual distance too."""

    is_called_in_parts = True  # which --compile then compiles one by one

    def __init__(self, backbone: str, weights: str | Path | None, examples: Tensor, classes: int = 0) -> None:
        """`examples` are real pictures, on which each channel of the features is standardised."""
        super().__init__()
        self.size = scaled_to(size_of(examples), max(*size_of(examples), SMALLEST_INPUT))
        self.backbone = frozen_maps(backbone, weights, STAGES)
        if isinstance(self.backbone, FeatureMaps):
            self.backbone.slim()
        stages = [torch.cat(parts) for parts in zip(*map(self._maps, examples.split(8)), strict=True)]
        self.scalings = nn.ModuleList(map(_Standardise, stages))
        self.heads = nn.ModuleList(_Head(classes, *maps.shape[1:]) for maps in stages)
        self.classifier = _Classifier(classes, stages) if classes else None

    def forward(self, pictures: Tensor, labels: Tensor | None = None) -> Tensor:
        return torch.cat(self.scores(self.features(pictures)), dim=1)

    def features(self, pictures: Tensor, shifts: Tensor | None = None) -> list[Tensor]:
        """`shifts` (batch, 2) move the pictures by so many pixels of the backbone's input."""
        return [scale(maps) for scale, maps in zip(self.scalings, self._maps(pictures, shifts), strict=True)]

    def scores(self, features: Sequence[Tensor]) -> list[Tensor]:
        return [head(maps) for head, maps in zip(self.heads, features, strict=True)]

    def trained_parameters(self) -> list[nn.Parameter]:
        return [weight for name, weight in self.named_parameters() if not name.startswith("backbone.")]

    def _maps(self, pictures: Tensor, shifts: Tensor | None = None) -> list[Tensor]:
        colours = F.interpolate(pictures[:, :3], self.size, mode="bilinear").expand(-1, 3, -1, -1)
        colours = colours if shifts is None else window_at(colours, shifts, *self.size)
        return self.backbone(colours.contiguous(memory_format=torch.channels_last))


def shifts_at(chances: Tensor) -> Tensor:
    """From uniform numbers (batch, 2), the `shifts` that `FeatureCritic.features` takes."""
    return (chances * (2 * SHIFT + 1)).long() - SHIFT


def over_grey(pictures: Tensor, darkening: Tensor) -> Tensor:
    """The backbone takes no alpha, so transparent parts show a grey that changes from picture to picture."""
    return pictures[:, :3] - darkening * (1 - pictures[:, 3:]) if pictures.shape[1] == 4 else pictures


class _Standardise(nn.Module):
    mean: Tensor
    gain: Tensor

    def __init__(self, maps: Tensor) -> None:
        super().__init__()
        variance, mean = torch.var_mean(maps, (0, 2, 3), correction=0, keepdim=True)
        self.register_buffer("mean", mean)
        # The floor keeps a channel that is nearly dead from being blown up.
        self.register_buffer("gain", 1 / (variance.sqrt() + 0.2 * maps.std() + 1e-6))

    def forward(self, maps: Tensor) -> Tensor:
        return (maps - self.mean.to(maps.dtype)) * self.gain.to(maps.dtype)


class _Classifier(nn.Module):
    """Features to logits (batch, classes), linearly from the last two stages' means."""

    def __init__(self, classes: int, stages: Sequence[Tensor]) -> None:
        super().__init__()
        self.of_classes = nn.Parameter(torch.zeros(classes * sum(maps.shape[1] for maps in stages[-2:])))

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        means = torch.cat([maps.mean((2, 3)) for maps in features[-2:]], dim=1)
        return F.linear(means, self.of_classes.view(-1, means.shape[1])).float() * CLASSIFIER_GAIN


class _Head(nn.Module):
    def __init__(self, classes: int, channels: int, height: int, width: int) -> None:
        super().__init__()
        self.narrow, self.stride = Conv(channels, WIDTH, 1, None), 2 if max(height, width) > 4 else 1
        self.spatial = nn.Parameter(torch.randn(WIDTH, WIDTH, 3, 3))
        self.score = nn.Parameter(torch.randn(1, WIDTH, 1, 1))
        # What each class adds to the score's weights (Miyato and Koyama, 2018). Flat, to leave it to Adam.
        self.of_classes = nn.Parameter(torch.randn(classes * WIDTH)) if classes else None

    def forward(self, maps: Tensor, labels: Tensor | None = None) -> Tensor:
        maps = F.conv2d(self.narrow(maps), self.spatial * math.sqrt(2 / (9 * WIDTH)), None, self.stride, 1)
        maps = F.leaky_relu(maps, 0.2)
        if self.of_classes is None:
            return F.conv2d(maps, self.score / math.sqrt(WIDTH)).flatten(1).float()
        weights = self.score + self.of_classes.view(-1, WIDTH, 1, 1)[labels]
        return (maps * weights).sum(1).flatten(1).float() / math.sqrt(2 * WIDTH)
