"""The four generators and the pair critic. Each works on a square whose side is a power of two."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.nets.norms import InstanceNorm
from ganloom.recipes.cmcgan.settings import Networks

Shape = tuple[int, int, int]
EMBEDDING = 64


def _tower_widths(shape: Shape, width: int) -> list[int]:
    """Of the layers that take the square down to 4×4."""
    return [width * min(2**n, 8) for n in range((max(shape[1:]) - 1).bit_length() - 2)]


def _pad_to_square(maps: Tensor) -> Tensor:
    height, width = maps.shape[2:]
    side = 1 << (max(height, width) - 1).bit_length()
    return maps if height == width == side else F.pad(maps, (0, side - width, 0, side - height))


def _flattened(maps: Tensor) -> Tensor:
    """A copy, and not a view: torch.compile misjudges how a norm's result lies in memory."""
    return maps.clone(memory_format=torch.contiguous_format).flatten(1)


class _ToCell(nn.Conv2d):
    """From 2×2 to 1×1. Only the kernel's middle meets the input, and a matrix product skips the rest."""

    def forward(self, maps: Tensor) -> Tensor:
        return F.linear(_flattened(maps), self.weight[:, :, 1:3, 1:3].flatten(1), self.bias)[:, :, None, None]


class _FromCell(nn.ConvTranspose2d):
    """From 1×1 to 2×2, likewise."""

    def forward(self, cells: Tensor, output_size: None = None) -> Tensor:  # type: ignore[override]
        maps = (cells.flatten(1) @ self.weight[:, :, 1:3, 1:3].flatten(1)).unflatten(1, (-1, 2, 2))
        return maps if self.bias is None else maps + self.bias[:, None, None]


def _layer(
    convolution: type[nn.Module], inputs: int, outputs: int, norm: str | None, *form: int | tuple[int, int]
) -> nn.Sequential:
    """A convolution that halves or doubles, unless `form` gives its kernel. Instance norm cancels a bias."""
    layer = nn.Sequential(convolution(inputs, outputs, *(form or (4, 2, 1)), bias=norm != "instance"))
    if convolution in (nn.Conv2d, nn.ConvTranspose2d):  # its results follow, even from a single channel
        layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    if norm:
        layer.append(InstanceNorm() if norm == "instance" else nn.GroupNorm(1, outputs, affine=False))
    return layer


def _tower(widths: list[int], norm: str) -> nn.Sequential:
    layers = (_layer(nn.Conv2d, *pair, norm if n else None) for n, pair in enumerate(pairwise(widths)))
    return nn.Sequential(*(layer.append(nn.LeakyReLU(0.2)) for layer in layers))


def _strided_encoder(source: Shape, options: Networks) -> nn.Sequential:
    neck = 4 * options.width
    encoder = _tower([source[0], *_tower_widths(source, options.width), neck], options.norm)
    return encoder.append(_layer(_ToCell, neck, options.code, _cell_norm(options)).append(nn.LeakyReLU(0.2)))


def _cell_norm(options: Networks) -> str | None:
    """On a single cell an instance norm would give zero, and blind the encoder. A layer norm keeps the code
    from growing until it drowns the noise."""
    return None if options.norm == "instance" else options.norm


def _pooled_encoder(source: Shape, options: Networks) -> nn.Sequential:
    """Keeps the strongest response over time, so a sound has one code wherever it lies in its window."""
    widths, neck = [source[0], *_tower_widths(source, options.width)], 8 * options.width
    layers = [
        _layer(nn.Conv2d, *pair, options.norm, 3, 1, 1).insert(1, nn.MaxPool2d(2))
        for pair in pairwise(widths)
    ]
    # From 4×4 to one cell: over all the bands, and then the best of the moments.
    layers.append(
        _layer(nn.Conv2d, widths[-1], neck, _cell_norm(options), (4, 3), 1, (0, 1)).insert(
            1, nn.MaxPool2d((1, 4))
        )
    )
    layers.append(_layer(nn.Conv2d, neck, options.code, _cell_norm(options), 1))
    return nn.Sequential(*(layer.append(nn.LeakyReLU(0.2)) for layer in layers))


class Generator(nn.Module):
    """decoder([encoder(input), condition]), where the condition is the label y, if any, and the noise z."""

    def __init__(
        self, source: Shape, target: Shape, condition: int, options: Networks, pools: bool = False
    ) -> None:
        super().__init__()
        self.target, neck = target, 4 * options.width
        self.encoder = (_pooled_encoder if pools else _strided_encoder)(source, options)
        widths = [options.code + condition, neck + condition, *reversed(_tower_widths(target, options.width))]
        self.decoder = nn.Sequential(
            _layer(_FromCell, widths[0], widths[1], options.norm).append(nn.ReLU()),
            *(
                _layer(nn.ConvTranspose2d, *pair, options.norm).append(nn.ReLU())
                for pair in pairwise(widths[1:])
            ),
            _layer(nn.ConvTranspose2d, widths[-1], target[0], None).append(nn.Tanh()),
        )

    def encode(self, inputs: Tensor) -> Tensor:
        return self.encoder(_pad_to_square(inputs)).flatten(1)

    def decode(self, code: Tensor, condition: Tensor) -> Tensor:
        outputs = self.decoder(torch.cat([code, condition], dim=1)[:, :, None, None])
        return outputs[:, :, : self.target[1], : self.target[2]].float()

    def forward(self, inputs: Tensor, condition: Tensor) -> Tensor:
        return self.decode(self.encode(inputs), condition)


class Generators(nn.Module):
    """F_VA, F_AV, F_AA and F_VV. Only the first two have outputs that mean something by themselves."""

    def __init__(self, picture: Shape, sound: Shape, condition: int, options: Networks) -> None:
        super().__init__()
        self.to_sound = Generator(picture, sound, condition, options)
        self.to_picture = Generator(sound, picture, condition, options, options.sound_encoder == "pooled")
        self.within_sound = Generator(sound, sound, condition, options)
        self.within_picture = Generator(picture, picture, condition, options)


class PairCritic(nn.Module):
    """Judges whether a pair is real and matches, from the maps that its two towers give."""

    def __init__(self, picture: Shape, sound: Shape, options: Networks, embeds: bool) -> None:
        super().__init__()
        widths = [_tower_widths(shape, options.width) for shape in (picture, sound)]
        self.towers = nn.ModuleList(
            _tower([shape[0], *own], options.norm)
            for shape, own in zip((picture, sound), widths, strict=True)
        )
        tops = [own[-1] for own in widths]
        self.fusion = _layer(nn.Conv2d, sum(tops), max(tops), options.norm, 1).append(nn.LeakyReLU(0.2))
        self.score = nn.Linear(16 * max(tops), 1)
        self.embedders = nn.ModuleList(nn.Linear(16 * top, EMBEDDING) for top in tops if embeds)

    def maps(self, pictures: list[Tensor], sounds: list[Tensor]) -> list[tuple[Tensor, ...]]:
        """Of several batches of each kind, in one pass per tower."""
        inputs = zip(self.towers, (pictures, sounds), strict=True)
        return [tower(_pad_to_square(torch.cat(batches))).chunk(len(batches)) for tower, batches in inputs]

    def forward(self, picture_maps: Tensor, sound_maps: Tensor) -> Tensor:
        return self.score(_flattened(self.fusion(torch.cat([picture_maps, sound_maps], dim=1)))).float()

    def similarities(self, picture_maps: Tensor, sound_maps: Tensor) -> Tensor:
        """The cosine of every picture's embedding (rows) with every sound's."""
        inputs = zip(self.embedders, (picture_maps, sound_maps), strict=True)
        pictures, sounds = (F.normalize(embed(_flattened(maps)).float(), dim=1) for embed, maps in inputs)
        return (pictures @ sounds.T).float()
