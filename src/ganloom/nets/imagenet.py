"""Between −1..1 and the pixel values that networks trained on ImageNet expect."""

import torch
from torch import Tensor

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def to_imagenet(pictures: Tensor) -> Tensor:
    return ((pictures + 1) / 2 - _per_channel(MEAN, pictures)) / _per_channel(DEVIATION, pictures)


def from_imagenet(pictures: Tensor) -> Tensor:
    return (pictures * _per_channel(DEVIATION, pictures) + _per_channel(MEAN, pictures)) * 2 - 1


def _per_channel(values: tuple[float, ...], like: Tensor) -> Tensor:
    """Filled on the device: a copy from the host would make it wait for a GPU."""
    return torch.cat([like.new_full((1, 1, 1), value) for value in values])
