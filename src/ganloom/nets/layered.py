"""A generator that keeps pose and content apart: the pose draws layers, and the content colours them.

A picture is bilinear in the two (Tenenbaum and Freeman, 2000), so a change of pose means the same for every
subject. Dense layers learn a still camera's frames many times faster on a CPU than convolutions do.
"""

import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.backend.kernels import antialiased
from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.nets.stylegan2.flow import Flow
from ganloom.nets.stylegan2.layers import Linear, normalise

THUMBNAIL = 32  # the most pixels a side that the encoders see
BASES_GAIN = 4  # so much faster than the biases do the bases learn
COLOUR_GAIN = 0.3


class LayeredGenerator(nn.Module):
    """It has the interface of StyleGAN2's. A style w is a content code followed by a pose code."""

    is_called_in_parts = True  # which --compile then compiles one by one
    num_styles = 2  # the first gives the pose, and the second the content
    mean_style: Tensor
    mean: Tensor  # the average frame
    deviation: Tensor

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        assert arch.layered
        self.arch, self.stored_noise, (width,) = arch, list[Tensor](), arch.widths
        self.sizes, self.cell = (arch.encoded, arch.layered.pose), arch.layered.cell
        self.grid = math.ceil(arch.height / self.cell), math.ceil(arch.width / self.cell)
        self.thumbnail = min(THUMBNAIL, arch.height), min(THUMBNAIL, arch.width)
        pixels, layers, hidden = (
            arch.channels * math.prod(self.thumbnail),
            arch.layered.layers,
            arch.layered.hidden,
        )
        self.content_encoder, self.pose_encoder = (_dense(pixels, hidden, hidden, n) for n in self.sizes)
        self.content_flow, self.pose_flow = (Flow(n, 0, hidden, arch.layered.code_steps) for n in self.sizes)
        self.to_shares = nn.Sequential(Linear(arch.layered.pose, width, True), Linear(width, width, True))
        # The last is a bias. Having three axes leaves them to Adam, since they are too large for Muon.
        self.bases = nn.Parameter(0.1 / BASES_GAIN * torch.randn(width + 1, layers, math.prod(self.grid)))
        self.bases.data[-1] = 0
        self.to_colours = _dense(arch.encoded, hidden, arch.channels * self.cell**2 * layers)
        self.register_buffer("mean_style", torch.zeros(arch.latent))
        self.register_buffer("mean", torch.zeros(arch.channels, arch.height, arch.width))
        self.register_buffer("deviation", torch.ones(()))

    def standardise_on(self, pictures: Tensor) -> None:
        self.mean.copy_(pictures.mean(0))
        self.deviation.copy_((pictures - self.mean).square().mean().sqrt().clamp(min=0.05))

    def content_of(self, pictures: Tensor) -> Tensor:
        return normalise(self.content_encoder(self._thumbnails(pictures)).float())

    def pose_of(self, pictures: Tensor) -> Tensor:
        return normalise(self.pose_encoder(self._thumbnails(pictures)).float())

    def _thumbnails(self, pictures: Tensor) -> Tensor:
        return antialiased(pictures - self.mean, self.thumbnail).flatten(1) / self.deviation

    def draw(self, content: Tensor, pose: Tensor) -> Tensor:
        shares = self.to_shares(pose)
        shares = BASES_GAIN * F.pad(shares / math.sqrt(shares.shape[1]), (0, 1), value=1)
        layers = (shares @ self.bases.flatten(1)).unflatten(1, self.bases.shape[1:])  # (batch, layers, cells)
        colours = COLOUR_GAIN * self.to_colours(content).unflatten(1, (-1, layers.shape[1]))
        pictures = F.pixel_shuffle((colours @ layers).float().unflatten(2, self.grid), self.cell)
        return self.mean + pictures[..., : self.arch.height, : self.arch.width]

    def forward(self, styles: Tensor, noise: Sequence[Tensor]) -> Tensor:
        return self.draw(styles[:, 1, : self.sizes[0]], styles[:, 0, self.sizes[0] :])

    def styles(self, latents: Tensor, labels: None = None) -> Tensor:
        """Content and pose are drawn independently."""
        content, pose = latents.split(self.sizes, dim=1)
        return self._as_styles(normalise(self.content_flow(content)), normalise(self.pose_flow(pose)))

    def encode(self, pictures: Tensor, labels: Tensor | None = None) -> Tensor:
        return self._as_styles(self.content_of(pictures), self.pose_of(pictures))

    def _as_styles(self, content: Tensor, pose: Tensor) -> Tensor:
        return torch.cat([content, pose], dim=1)[:, None].expand(-1, self.num_styles, -1)

    def draw_noise(self, normal: Callable[..., Tensor]) -> list[Tensor]:
        return []


def _dense(*widths: int) -> nn.Sequential:
    last = len(widths) - 1
    return nn.Sequential(*(Linear(widths[n - 1], widths[n], activated=n < last) for n in range(1, last + 1)))
