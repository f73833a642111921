"""The generator: a mapping from latents z to styles w, and a synthesis from styles to a picture."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.nets.stylegan2.encoder import Encoder
from ganloom.nets.stylegan2.flow import Flow
from ganloom.nets.stylegan2.layers import Mapping, StyledConv, ToPicture, double
from ganloom.nets.stylegan2.prior import CodePrior

SPARE = 0.2  # the deviation of a latent's entries past the code, which vary what the code leaves open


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
        self.encoder = Encoder(arch.channels, arch.encoded, max(8, widths[0] // 4)) if arch.encoded else None
        self.flow = Flow(arch.encoded, arch.classes, 2 * widths[0]) if arch.encoded else None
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
        if self.flow is not None:
            return self.styles_of_encoded(self.flow(latents[:, : self.arch.encoded], labels), latents, labels)
        return self.styles_of_codes(self.prior(latents, labels) if self.prior else latents, labels)

    def styles_of_codes(self, codes: Tensor, labels: Tensor | None) -> Tensor:
        return self.mapping(codes, labels)[:, None].expand(-1, self.num_styles, -1)

    def styles_of_encoded(self, codes: Tensor, latents: Tensor, labels: Tensor | None) -> Tensor:
        return self.styles_of_codes(torch.cat([codes, SPARE * latents[:, self.arch.encoded :]], 1), labels)

    def encode(self, pictures: Tensor, labels: Tensor | None) -> Tensor:
        """The styles to which the encoder points."""
        assert self.encoder is not None
        return self.styles_of_encoded(
            self.encoder(pictures), pictures.new_zeros(len(pictures), self.arch.latent), labels
        )

    def forward(self, styles: Tensor, noise: Sequence[Tensor]) -> Tensor:
        layers = styles.unbind(1)
        maps, pictures = self.begin(layers, noise[0])
        for level in range(1, len(self.to_pictures)):
            maps, pictures = self.refine(level, maps, pictures, layers, noise[2 * level - 1 : 2 * level + 1])
        return pictures[..., : self.arch.height, : self.arch.width]

    def begin(self, layers: Sequence[Tensor], noise: Tensor) -> tuple[Tensor, Tensor]:
        """The coarsest level's maps and pictures, from each layer's styles."""
        maps = self.constant.expand(layers[0].shape[0], -1, -1, -1)
        maps = self.convs[0](maps.contiguous(memory_format=torch.channels_last), layers[0], noise)
        return maps, self.to_pictures[0](maps, layers[1])

    def refine(
        self, level: int, maps: Tensor, pictures: Tensor, layers: Sequence[Tensor], noise: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Those of `level`, from those of the level before it, or from any window of them."""
        for index, own in zip((2 * level - 1, 2 * level), noise, strict=True):
            maps = self.convs[index](maps, layers[index], own)
        return maps, double(pictures).float() + self.to_pictures[level](maps, layers[2 * level + 1])
