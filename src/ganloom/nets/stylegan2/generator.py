"""The generator: a mapping from latents z to styles w, and a synthesis from styles to a picture."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.nets.stylegan2.layers import Mapping, StyledConv, ToPicture, double
from ganloom.nets.stylegan2.prior import CodePrior


class Generator(nn.Module):
    mean_style: Tensor  # w̄, for truncation

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.arch, widths = arch, arch.widths
        self.mapping = Mapping(arch.latent, arch.classes, arch.latent, arch.mapping_layers)
        self.constant = nn.Parameter(torch.randn(widths[0], *arch.grid(0)))
        # One convolution at the coarsest level, then two per level, of which the first doubles.
        self.convs = nn.ModuleList(
            StyledConv(widths[n // 2], widths[(n + 1) // 2], arch.latent, arch.clamp, up=n % 2 == 1)
            for n in range(2 * len(widths) - 1)
        )
        self.to_pictures = nn.ModuleList(
            ToPicture(width, arch.channels, arch.latent, arch.clamp) for width in widths
        )
        self.prior = CodePrior(arch.codes, arch.latent) if arch.codes else None
        self.num_styles = len(self.convs) + 1
        self.register_buffer("mean_style", torch.zeros(arch.latent))
        for index, noise in enumerate(self.draw_noise(lambda *size: torch.randn(1, *size))):
            self.register_buffer(f"noise_{index}", noise)

    def draw_noise(self, normal: Callable[..., Tensor]) -> list[Tensor]:
        """A map (batch, 1, height, width) per convolution. `normal` adds the batch axis to a shape."""
        return [normal(1, *self.arch.grid((index + 1) // 2)) for index in range(len(self.convs))]

    @property
    def stored_noise(self) -> list[Tensor]:
        return [self.get_buffer(f"noise_{index}") for index in range(len(self.convs))]

    def styles(self, latents: Tensor, labels: Tensor | None = None) -> Tensor:
        """(batch, num_styles, latent), alike for every layer."""
        return self.styles_of_codes(self.prior(latents, labels) if self.prior else latents, labels)

    def styles_of_codes(self, codes: Tensor, labels: Tensor | None) -> Tensor:
        return self.mapping(codes, labels)[:, None].expand(-1, self.num_styles, -1)

    def forward(self, styles: Tensor, noise: Sequence[Tensor]) -> Tensor:
        layers = styles.unbind(1)
        maps = self.constant.expand(styles.shape[0], -1, -1, -1).contiguous(memory_format=torch.channels_last)
        maps = self.convs[0](maps, layers[0], noise[0])
        pictures = self.to_pictures[0](maps, layers[1])
        for level in range(1, len(self.to_pictures)):
            for index in (2 * level - 1, 2 * level):
                maps = self.convs[index](maps, layers[index], noise[index])
            pictures = double(pictures).float() + self.to_pictures[level](maps, layers[2 * level + 1])
        return pictures[..., : self.arch.height, : self.arch.width]
