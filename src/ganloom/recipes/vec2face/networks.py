"""The feature masked autoencoder, the picture decoder and the critic."""

import math
from itertools import pairwise
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.backend.kernels import padded_avg_pool, routed
from ganloom.recipes.vec2face import expression
from ganloom.recipes.vec2face.sections import Critic, Networks

PATCH = 16  # pixels per token, each way
MASK_DEVIATION = 0.25


class Generator(nn.Module):
    """Codes to faces in about −1..1. A code is an identity vector of deviation 1, and perhaps traits."""

    def __init__(self, networks: Networks, length: int, side: int) -> None:
        super().__init__()
        width, self.grid = networks.width, side // PATCH
        self.tokens = self.grid**2
        traits = (1 if networks.pose else 0) + (expression.LENGTH if networks.expression else 0)
        self.embed, self.to_tokens = nn.Linear(length + traits, width), nn.Linear(1, self.tokens)
        self.positions, self.decoder_positions = (
            nn.Parameter(networks.positions * torch.randn(1 + self.tokens, width)) for _ in range(2)
        )
        self.token_norm, self.dropout = nn.LayerNorm(width, 1e-6), nn.Dropout(networks.dropout)
        self.encoder, self.decoder = (
            nn.Sequential(*(_TransformerBlock(width, heads, networks.dropout) for _ in range(blocks)))
            for blocks, heads in zip(networks.blocks, networks.heads, strict=True)
        )
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.bridge, self.project = nn.Linear(width, width), nn.Linear(width, networks.projection)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)
        self.painter = _PictureDecoder(networks).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def mask(self, chances: Tensor, masking: tuple[float, float]) -> tuple[Tensor, Tensor]:
        """From uniform numbers (count, 1 + tokens): which tokens are masked, and those the encoder keeps."""
        least, usual = masking
        low, high = (
            0.5 + 0.5 * math.erf((end - usual) / MASK_DEVIATION / math.sqrt(2)) for end in (least, 1)
        )
        quantiles = low + chances[:, :1] * (high - low)
        ratios = usual + MASK_DEVIATION * routed("special_ndtri", torch.special.ndtri, quantiles)
        return self.mask_of(chances[:, 1:], ratios.clamp(least, 1), least)

    def mask_of(self, chances: Tensor, ratios: Tensor | float, least: float) -> tuple[Tensor, Tensor]:
        order = chances.argsort(1)
        return order.argsort(1) < self.tokens * ratios, order[:, math.ceil(self.tokens * least) :]

    def forward(self, codes: Tensor, is_masked: Tensor, kept: Tensor) -> tuple[Tensor, Tensor]:
        """The faces, and the error in restoring the tokens."""
        with torch.autocast(codes.device.type, enabled=False):
            whole = self.embed(codes)[:, None]
            tokens = self.to_tokens(whole.transpose(1, 2)).transpose(1, 2)
            row = torch.cat([whole, torch.where(is_masked[..., None], whole, tokens)], 1)
            row = self.dropout(self.token_norm(row + self.positions))
            places = kept[..., None].expand(-1, -1, row.shape[2])
            row = torch.cat([row[:, :1], row[:, 1:].gather(1, places)], 1)
            row = self.bridge(self.encoder_norm(self.encoder(row)))
            first = row[:, :1]
            restored = torch.where(
                is_masked[..., None], first, tokens.detach().scatter(1, places, row[:, 1:])
            )
            row = torch.cat([first, restored], 1) + self.decoder_positions
            outputs = self.decoder_norm(self.decoder(row))[:, 1:]
        maps = self.project(outputs).unflatten(1, (self.grid, self.grid)).permute(0, 3, 1, 2)
        return self.painter(maps).float(), F.mse_loss(outputs, tokens.detach())


class _TransformerBlock(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, nn.Dropout(dropout)
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, row: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norm1(row)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, dropout_p=self.dropout.p * self.training)
        row = row + self.dropout(self.proj(attended.transpose(1, 2).flatten(2)))
        return row + self.dropout(self.fc2(self.dropout(F.gelu(self.fc1(self.norm2(row))))))


class _PictureDecoder(nn.Module):
    def __init__(self, networks: Networks) -> None:
        super().__init__()
        widths, depth = networks.widths, networks.depth
        self.conv_in = nn.Conv2d(networks.projection, widths[0], 3, padding=1)
        self.middle = nn.Sequential(*(_ResidualBlock(widths[0], widths[0], networks) for _ in range(depth)))
        self.levels = nn.ModuleList(
            nn.Sequential(*(_ResidualBlock(width if n else before, width, networks) for n in range(depth)))
            for before, width in pairwise((widths[0], *widths))
        )
        self.enlarge = nn.ModuleList(_UpsampleConv(width, width, 3) for width in widths[:-1])
        self.norm_out = nn.GroupNorm(networks.groups, widths[-1], 1e-6)
        self.conv_out = nn.Conv2d(widths[-1], 3, 3, padding=1)

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.levels[0](self.middle(self.conv_in(maps)))
        for enlarge, level in zip(self.enlarge, list(self.levels)[1:], strict=True):
            maps = level(enlarge(maps))
        return self.conv_out(F.silu(self.norm_out(maps)))


class _UpsampleConv(nn.Conv2d):
    """Doubles each pixel both ways and convolves. As one transposed convolution, that is 4/9 of the work."""

    def forward(self, maps: Tensor) -> Tensor:
        # A doubled pixel meets two neighbouring taps each way, so their sums make a 4×4 kernel.
        kernel = padded_avg_pool(self.weight.flip(2, 3), 2, stride=1, padding=1) * 4
        return F.conv_transpose2d(maps, kernel.transpose(0, 1), self.bias, stride=2, padding=1)


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, networks: Networks) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.GroupNorm(networks.groups, width, 1e-6) for width in (inputs, outputs))
        self.conv1, self.conv2 = (
            nn.Conv2d(width, outputs, 3, padding=1, bias=False) for width in (inputs, outputs)
        )
        self.drops_input = networks.published_shortcut and inputs != outputs
        self.shortcut = (
            nn.Identity()
            if inputs == outputs
            else nn.Conv2d(outputs if self.drops_input else inputs, outputs, 1, bias=False)
        )

    def forward(self, maps: Tensor) -> Tensor:
        change = self.conv2(F.silu(self.norm2(self.conv1(F.silu(self.norm1(maps))))))
        return change + self.shortcut(change if self.drops_input else maps)


class PatchCritic(nn.Module):
    def __init__(self, options: Critic) -> None:
        super().__init__()
        widths = [options.width << stage for stage in range(4)]
        self.stems = nn.ModuleList(
            nn.Conv2d(3, options.width // share, kernel, padding="same")
            for share, kernel in zip((2, 4, 4), options.kernels, strict=True)
        )
        self.halvings = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU(0.1), nn.GroupNorm(8, b))
            for a, b in pairwise(widths)
        )
        self.changes = nn.ModuleList(
            nn.Sequential(nn.GroupNorm(8, width), nn.LeakyReLU(0.1), nn.Conv2d(width, width, 3, padding=1))
            for width in widths[1:]
        )
        self.head = nn.Sequential(
            nn.Conv2d(widths[3], widths[3], 1), nn.LeakyReLU(0.1), nn.Conv2d(widths[3], 1, 4)
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, faces: Tensor) -> Tensor:
        maps = F.leaky_relu_(self._stemmed(faces.contiguous(memory_format=torch.channels_last)), 0.1)
        for halve, change in zip(self.halvings, self.changes, strict=True):
            maps = halve(maps)
            maps = maps + change(maps)
        return self.head(maps).flatten(1).float()

    def _stemmed(self, faces: Tensor) -> Tensor:
        stems = cast(list[nn.Conv2d], self.stems)
        if len({stem.kernel_size for stem in stems}) > 1:
            return torch.cat([stem(faces) for stem in stems], 1)
        weight, bias = (
            torch.cat([stem.get_parameter(name) for stem in stems]) for name in ("weight", "bias")
        )
        return F.conv2d(faces, weight, bias, padding="same")
