"""The pixel loss of all SimSwap's methods."""

from torch import Tensor

from ganloom.nets.imagenet import to_imagenet


def l1(first: Tensor, second: Tensor) -> Tensor:
    """In ImageNet's units, for which the published weights are meant."""
    return (to_imagenet(first) - to_imagenet(second)).abs().mean()
