"""LPIPS (Zhang et al., 2018): VGG-16's feature errors, with channels weighted as people judged them."""

from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from ganloom.base.errors import InputError
from ganloom.losses.similarity import feature_errors
from ganloom.nets.backbones import RESTORING, download_failed, load_fitting, read_weights
from ganloom.nets.imagenet import to_imagenet
from ganloom.weights.hub import PACKAGED, VGG

VGG_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # width and convolutions
SMALLEST = 16  # pixels a side, which four poolings leave one of
SCORED_PIXELS = 2**18  # in one pass


class LPIPS(nn.Module):
    """Two batches in −1..1 to their mean distance.

    `heads` is the authors' file of linear weights, or PACKAGED. `weights` is VGG-16's, instead of a download.
    """

    def __init__(self, heads: str | Path, weights: str | Path | None = None) -> None:
        super().__init__()
        self.maps = _VGG()
        self.heads = nn.ModuleList(nn.Conv2d(width, 1, 1, bias=False) for width, _ in VGG_STAGES)
        if not RESTORING.get():
            file = _packaged_heads() if heads == PACKAGED else Path(heads)
            named = read_weights(file).items()
            ours = {name.removeprefix("lin").replace(".model.1", ""): value for name, value in named}
            load_fitting(self.heads, ours, file, "LPIPS's VGG heads")
            self.maps.load_pretrained(weights)
        self.requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return self.between(self.maps(first), self.maps(second))

    def between(self, first: list[Tensor], second: list[Tensor]) -> Tensor:
        """Of two results of `maps`."""
        stages = zip(self.heads, feature_errors(first, second), strict=True)
        return torch.stack([head(errors).mean() for head, errors in stages]).sum()

    @torch.no_grad()
    def score(self, first: Tensor, second: Tensor) -> float:
        """For any number of pairs, on any device."""
        device, count = next(self.parameters()).device, max(1, SCORED_PIXELS // first[0, 0].numel())
        parts = zip(first.split(count), second.split(count), strict=True)
        return sum(len(a) * float(self(a.to(device), b.to(device))) for a, b in parts) / len(first)

    def diversity(self, pictures: Tensor) -> float:
        """The mean distance from each picture to the next."""
        return self.score(pictures[:-1], pictures[1:])


def _packaged_heads() -> Path:
    """Found without importing the package, which would import torchvision and SciPy."""
    spec = find_spec("lpips")
    if spec is None or spec.origin is None:
        raise InputError(
            "LPIPS needs its authors' linear heads. Run `pip install 'ganloom[lpips]'`, "
            "or give the path of their file vgg.pth."
        )
    return Path(spec.origin).parent / "weights" / "v0.1" / "vgg.pth"


class _VGG(nn.Module):
    """Only the convolutions, so that torchvision's file and timm's both fit."""

    def __init__(self) -> None:
        super().__init__()
        self.features, inputs = nn.Sequential(), 3
        for width, count in VGG_STAGES:
            for _ in range(count):
                self.features.extend([nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU()])
                inputs = width
            self.features.append(nn.MaxPool2d(2))

    def load_pretrained(self, weights: str | Path | None) -> None:
        from huggingface_hub import hf_hub_download

        try:
            file = Path(weights or hf_hub_download(VGG, "model.safetensors"))
        except Exception as error:  # the hub's client has many error types
            raise download_failed(VGG, error) from None
        state = {name: value for name, value in read_weights(file).items() if name.startswith("features.")}
        load_fitting(self, state, file, "VGG-16")

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """Each stage's last maps. Grey counts as colour, and alpha is ignored."""
        if min(pictures.shape[2:]) < SMALLEST:
            raise InputError(f"LPIPS needs pictures of at least {SMALLEST} pixels a side. Do without it.")
        maps, stages = to_imagenet(pictures[:, :3].expand(-1, 3, -1, -1)), []
        for layer in self.features[:-1]:
            if isinstance(layer, nn.MaxPool2d):
                stages.append(maps)
            maps = layer(maps)
        return [*stages, maps]
