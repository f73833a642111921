"""Differences between pictures in −1..1 that follow the eye better than pixels do."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.nets.backbones import RESTORING, download_failed, frozen_maps, load_fitting, read_weights
from ganloom.nets.imagenet import to_imagenet

VGG = "timm/vgg16.tv_in1k"
VGG_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # width and convolutions


def ssim(first: Tensor, second: Tensor) -> Tensor:
    """Each pair's structural similarity (Wang et al., 2004), with the usual 11 px Gaussian window."""
    with torch.autocast(first.device.type, enabled=False):
        dtype = torch.float64 if first.is_cuda else torch.float32  # TF32's errors would swamp the variances
        x, y = (first.to(dtype) + 1) / 2, (second.to(dtype) + 1) / 2
        down, across = (_window(length, x.device).to(dtype) for length in x.shape[2:])
        mean_x, mean_y, squares, product = down @ torch.stack([x, y, x * x + y * y, x * y]) @ across.T
        means, mean_product = mean_x**2 + mean_y**2, mean_x * mean_y
        brightness = (2 * mean_product + 0.01**2) / (means + 0.01**2)
        structure = (2 * (product - mean_product) + 0.03**2) / (squares - means + 0.03**2)
        return (brightness * structure).mean((1, 2, 3)).float()


def _window(length: int, device: torch.device) -> Tensor:
    """As a matrix (length − 10, length), which is quicker than a convolution of single channels."""
    offsets = torch.arange(length, device=device) - torch.arange(5, length - 5, device=device)[:, None]
    return F.normalize((-(offsets**2) / (2 * 1.5**2)).exp() * (offsets.abs() <= 5), p=1, dim=1)


class Perceptual(nn.Module):
    """The squared distance between a backbone's features of unit length, summed over its stages."""

    def __init__(self, backbone: str, weights: str | Path | None, stages: int) -> None:
        super().__init__()
        self.maps = frozen_maps(backbone, weights, stages)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return torch.stack([errors.sum(1).mean() for errors in _errors(self.maps, first, second)]).sum()


class LPIPS(nn.Module):
    """Zhang et al., 2018: the same on VGG-16, with channels weighted by the authors' `heads`."""

    def __init__(self, heads: str | Path, weights: str | Path | None) -> None:
        super().__init__()
        self.maps = _VGG()
        self.heads = nn.ModuleList(nn.Conv2d(width, 1, 1, bias=False) for width, _ in VGG_STAGES)
        if RESTORING.get():
            return
        self.maps.load_pretrained(weights)
        theirs = read_weights(Path(heads))
        ours = {name.removeprefix("lin").replace(".model.1", ""): value for name, value in theirs.items()}
        load_fitting(self.heads, ours, Path(heads), "LPIPS's VGG heads")

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        stages = zip(self.heads, _errors(self.maps, first, second), strict=True)
        return torch.stack([head(errors).mean() for head, errors in stages]).sum()


def _errors(maps: nn.Module, first: Tensor, second: Tensor) -> list[Tensor]:
    def unit(features: Tensor) -> Tensor:
        return features * (features.float().square().sum(1, keepdim=True) + 1e-10).rsqrt()

    return [(unit(a) - unit(b)).square() for a, b in zip(maps(first), maps(second), strict=True)]


class _VGG(nn.Module):
    """Only the convolutions, so that torchvision's file and timm's both fit."""

    def __init__(self) -> None:
        super().__init__()
        self.features, inputs = nn.Sequential(), 3
        for width, count in VGG_STAGES:
            for _ in range(count):
                self.features.extend([nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU()])
                inputs = width
            self.features.append(nn.MaxPool2d(2, ceil_mode=True))

    def load_pretrained(self, weights: str | Path | None) -> None:
        from huggingface_hub import hf_hub_download

        try:
            file = Path(weights or hf_hub_download(VGG, "model.safetensors"))
        except Exception as error:  # the hub's client has many error types
            raise download_failed(VGG, error) from None
        state = {name: value for name, value in read_weights(file).items() if name.startswith("features.")}
        load_fitting(self, state, file, "VGG-16")

    def forward(self, pictures: Tensor) -> list[Tensor]:
        maps, stages = to_imagenet(pictures), []
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                stages.append(maps)
            maps = layer(maps)
        return stages
