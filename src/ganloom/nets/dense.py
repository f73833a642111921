"""A generator for pictures that are put together from the same parts in the same places, like paper dolls."""

import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.nets.stylegan2.flow import Flow
from ganloom.nets.stylegan2.layers import Linear, normalise

THUMBNAIL = 32  # about the most pixels a side that the encoder sees
FLOW_STEPS = 12


class DenseGenerator(nn.Module):
    """It has the interface of StyleGAN2's. A picture is a sum of learned ones, and a style w is its code."""

    is_called_in_parts = True  # which --compile then compiles one by one
    num_styles = 1
    mean_style: Tensor
    mean: Tensor  # the average picture
    deviation: Tensor

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.arch, self.stored_noise, (width,) = arch, list[Tensor](), arch.widths
        self.factor = math.ceil(max(arch.height, arch.width) / THUMBNAIL)
        seen = arch.channels * math.ceil(arch.height / self.factor) * math.ceil(arch.width / self.factor)
        self.encoder = nn.Sequential(Linear(seen, width, True), Linear(width, arch.latent))
        self.to_shares = nn.Sequential(Linear(arch.latent, width, True), Linear(width, width, True))
        # Having three axes leaves them to Adam, since they are too large for Muon.
        self.bases = nn.Parameter(torch.zeros(width, arch.channels, arch.height * arch.width))
        self.flow = Flow(arch.latent, arch.classes, width, FLOW_STEPS)
        self.register_buffer("mean_style", torch.zeros(arch.latent))
        self.register_buffer("mean", torch.zeros(arch.channels, arch.height, arch.width))
        self.register_buffer("deviation", torch.ones(()))

    def standardise_on(self, pictures: Tensor) -> None:
        self.mean.copy_(pictures.mean(0))
        self.deviation.copy_((pictures - self.mean).square().mean().sqrt().clamp(min=0.05))

    def code_of(self, pictures: Tensor) -> Tensor:
        thumbnails = F.avg_pool2d(pictures - self.mean, self.factor, ceil_mode=True)
        return normalise(self.encoder(thumbnails.flatten(1) / self.deviation).float())

    def draw(self, codes: Tensor) -> Tensor:
        shares = self.to_shares(codes) / math.sqrt(len(self.bases))
        return self.mean + (shares @ self.bases.flatten(1)).float().unflatten(1, self.mean.shape)

    def forward(self, styles: Tensor, noise: Sequence[Tensor]) -> Tensor:
        """Drawing removes noise from a code, so each round moves a blend of two parts towards one of them."""
        pictures = self.draw(styles[:, 0])
        for _ in range(self.arch.settling or 0):
            pictures = self.draw(self.code_of(pictures))
        return pictures

    def styles(self, latents: Tensor, labels: Tensor | None = None) -> Tensor:
        return normalise(self.flow(latents, labels))[:, None]

    def encode(self, pictures: Tensor, labels: Tensor | None = None) -> Tensor:
        return self.code_of(pictures)[:, None]

    def draw_noise(self, normal: Callable[..., Tensor]) -> list[Tensor]:
        return []
