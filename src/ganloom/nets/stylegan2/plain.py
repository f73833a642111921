"""Any generator in the place of StyleGAN2's, so that the same code samples, scores and exports it."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.base.errors import InputError
from ganloom.nets.stylegan2.architecture import Architecture


class PlainGenerator(nn.Module):
    """Its one style is the latent itself, followed by the one-hot class. It has no noise maps."""

    num_styles = 1
    mean_style: Tensor

    def __init__(self, network: nn.Module, arch: Architecture) -> None:
        super().__init__()
        self.network, self.arch, self.stored_noise = network, arch, list[Tensor]()
        self.register_buffer("mean_style", torch.zeros(arch.latent + arch.classes))

    def draw_noise(self, normal: Callable[..., Tensor]) -> list[Tensor]:
        return []

    def styles(self, latents: Tensor, labels: Tensor | None = None) -> Tensor:
        if self.arch.classes and labels is not None:
            latents = torch.cat([latents, F.one_hot(labels, self.arch.classes)], dim=1)
        return latents[:, None]

    def forward(self, styles: Tensor, noise: Sequence[Tensor]) -> Tensor:
        pictures, wanted = self.network(styles[:, 0]), (self.arch.channels, self.arch.height, self.arch.width)
        if pictures.shape[1:] != wanted:
            raise InputError(
                f"The generator draws pictures of {tuple(pictures.shape[1:])}, and the data's are {wanted}. "
                "Build it for `arch`, or change --size or --pictures.channels."
            )
        return pictures.float()
