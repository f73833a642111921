"""The generator: an autoencoder whose middle is restyled by an identity vector."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.faces.data.templates import face_mask, mouth_mask
from ganloom.faces.settings import Template
from ganloom.nets.imagenet import from_imagenet, to_imagenet
from ganloom.recipes.simswap.reposing import Reposer
from ganloom.recipes.simswap.settings import Networks


class Blend(nn.Module):
    """Keeps what a small generator would only blur: the surroundings, and the lines of lips and teeth."""

    face: Tensor
    mouth: Tensor
    box: Tensor  # (side, side): a moving average, which as a product is many times as fast as by pooling

    def __init__(self, side: int, template: Template) -> None:
        super().__init__()
        reach = max(1, side // 20)  # pixels; coarser changes, such as the lips' colour, pass
        box = torch.ones(side, side).triu(-reach).tril(reach) / (2 * reach + 1)
        self.register_buffer("box", box, persistent=False)
        self.register_buffer("face", face_mask(side, template), persistent=False)
        self.register_buffer("mouth", mouth_mask(side, template), persistent=False)

    def forward(self, targets: Tensor, faces: Tensor) -> Tensor:
        change = faces - targets
        coarse = self.box @ change @ self.box
        return targets + self.face * (change + self.mouth * (coarse - change))


class Generator(nn.Module):
    """Targets in −1..1 and identity vectors of any length, to faces in about −1..1.

    With a `reposer` it also takes the sources' pictures. It then mixes the target with the warped source,
    and draws a correction. Grey, the default, stands for an identity without a picture.
    """

    def __init__(self, networks: Networks, length: int, blend: Blend | None = None) -> None:
        super().__init__()
        self.blend, self.reposer = blend, Reposer() if networks.source_picture else None
        inputs, outputs = (6, 4) if self.reposer else (3, 3)
        widths, kernel, self.pixels = networks.widths, networks.kernel, networks.pixels

        def layer(*parts: nn.Module, outputs: int) -> nn.Module:
            norm = [nn.BatchNorm2d(outputs)] if networks.batch_norm else []
            return nn.Sequential(*parts, *norm, nn.ReLU())

        self.stem = layer(_reflect_padded_conv(inputs, widths[0], kernel), outputs=widths[0])
        self.down = nn.Sequential(*(layer(nn.Conv2d(a, b, 3, 2, 1), outputs=b) for a, b in pairwise(widths)))
        self.blocks = nn.ModuleList(
            _AdaINBlock(widths[-1], length, bias=networks.batch_norm) for _ in range(networks.blocks)
        )
        self.up = nn.Sequential(
            *(
                layer(nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(a, b, 3, padding=1), outputs=b)
                for a, b in pairwise(widths[::-1])
            )
        )
        self.to_picture = _reflect_padded_conv(widths[0], outputs, kernel)
        self.identity_length = 1.0 if networks.batch_norm else math.sqrt(length) / 2
        if not networks.batch_norm:
            self._start_without_norms()
        if self.reposer:
            self.to_picture.weight.data.mul_(0.1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _start_without_norms(self) -> None:
        """He initialisation keeps the activations' scale, and the residual branches start small."""
        for part in (self.stem, self.down, self.up):
            for layer in part.modules():
                if isinstance(layer, nn.Conv2d):
                    nn.init.kaiming_normal_(layer.weight)
        for block in self.blocks:
            block.get_parameter("styles.1.bias").data.chunk(2)[0].fill_(-0.8)
            block.get_parameter("styles.1.weight").data.mul_(0.2)

    def forward(self, targets: Tensor, identities: Tensor, sources: Tensor | None = None) -> Tensor:
        reposed = None
        if self.reposer:
            reposed = torch.zeros_like(targets) if sources is None else self.reposer(sources, targets)
        identities = F.normalize(identities, dim=1) * self.identity_length
        shown = [targets] if reposed is None else [targets, reposed]
        maps = torch.cat([to_imagenet(x) if self.pixels == "imagenet" else (x + 1) / 2 for x in shown], 1)
        maps = self.down(self.stem(maps.contiguous(memory_format=torch.channels_last)))
        for block in self.blocks:
            maps = block(maps, identities)
        faces = self.to_picture(self.up(maps)).float()
        if reposed is not None:
            faces = targets + (faces[:, 3:] + 2).sigmoid() * (reposed - targets) + faces[:, :3] / 4
        else:
            faces = from_imagenet(faces) if self.pixels == "imagenet" else faces.tanh()
        return self.blend(targets, faces) if self.blend else faces


class _AdaINBlock(nn.Module):
    """The instance norms cancel a `bias`. The published network has them all the same."""

    def __init__(self, width: int, length: int, bias: bool) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(_reflect_padded_conv(width, width, 3, bias) for _ in range(2))
        self.styles = nn.ModuleList(nn.Linear(length, 2 * width) for _ in range(2))

    def forward(self, maps: Tensor, identities: Tensor) -> Tensor:
        return maps + self._conv_adain(1, self._conv_adain(0, maps, identities).relu(), identities)

    def _conv_adain(self, index: int, maps: Tensor, identities: Tensor) -> Tensor:
        scale, shift = self.styles[index](identities)[:, :, None, None].chunk(2, 1)
        maps = self.convolutions[index](maps)
        return torch.addcmul(shift, F.group_norm(maps, maps.shape[1], eps=1e-8), 1 + scale)


def _reflect_padded_conv(inputs: int, outputs: int, kernel: int, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, padding_mode="reflect", bias=bias)
