"""The sections of Vec2Face's options."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ganloom.config.options import Averaging, ExampleCount, MuonRate
from ganloom.config.settings import Section, Share

Masking = tuple[Annotated[float, Field(ge=0, le=0.9)], Share]
Jitter = Annotated[
    float,
    Field(
        ge=0, le=2, description="Affine jitter of faces that are judged, so that fine noise gains nothing."
    ),
]


class Sizes(Section):
    width: PositiveInt = 128
    """The length of a token. There is one for every 16×16 pixels."""
    blocks: tuple[PositiveInt, PositiveInt] = (1, 1)
    """Transformer blocks of the encoder and of the decoder."""
    heads: tuple[PositiveInt, PositiveInt] = (2, 2)
    """Their attention heads."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    """Within the transformer."""
    masking: Masking = (0.5, 0.75)
    """The least and the usual share of tokens that are masked in training."""
    render_masking: Masking = (0.5, 0.75)
    """The same afterwards."""
    positions: PositiveFloat = 0.7
    """The first deviation of the position vectors. Small ones take long to tell the tokens apart."""
    projection: PositiveInt = 96
    """Channels that pass from the transformer to the picture decoder."""
    widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (96, 64, 48, 24, 16)
    """The picture decoder's channels, from coarse to fine."""
    depth: PositiveInt = 1
    """Its residual blocks at each size."""
    groups: PositiveInt = 2
    """Of its group norms."""

    @model_validator(mode="after")
    def _divisible(self) -> Self:
        if any(self.width % heads for heads in self.heads):
            raise ValueError(f"model.heads {list(self.heads)} must divide model.width ({self.width})")
        if any(width % self.groups for width in self.widths):
            raise ValueError(f"model.groups ({self.groups}) must divide model.widths {list(self.widths)}")
        return self


class Traits(Section):
    pose: bool = True
    """Also tell the generator how far the head is turned, as measured from the photos' symmetry."""
    expression: bool = True
    """Also tell it the expression, as measured from the edges around the mouth."""


class SketchNetworks(Traits):
    components: Annotated[int, Field(ge=1, le=2048)] = 384
    """Eigenfaces, from which the generator sketches and in which the run's own encoder sees a face.
    At most one for each training photo is used."""
    sharpener: Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=4)] = (32, 64, 96)
    """Channels of the U-Net that sharpens a sketch, at half its size and after each halving."""


class Networks(Traits, Sizes):
    published_shortcut: bool = False
    """Where the width changes, leave the input out of the sum, as the original's weights need."""


class Critic(Section):
    width: Annotated[int, Field(ge=8, multiple_of=8)] = 16
    """Channels of its first layer."""
    kernels: tuple[PositiveInt, PositiveInt, PositiveInt] = (3, 3, 3)
    """The sizes of that layer's three parallel convolutions."""


class Weights(Section):
    pixel: NonNegativeFloat = 1
    """The weight of the error in pixels."""
    perceptual: NonNegativeFloat = 0.2
    """The weight of the distance between the backbone's features."""
    identity: NonNegativeFloat = 0.25
    """The weight of the cosine distance between identity vectors."""
    adversarial: NonNegativeFloat = 0.1
    """The weight of fooling the critic."""
    backbone: str = "timm/resnet18.a1_in1k"
    """The timm model that gives those features, or random."""
    backbone_weights: str | None = None
    """Its weights, instead of downloading them. With loss.lpips, VGG-16's."""


class AutoencoderLosses(Weights):
    jitter: Jitter = 0.5
    composites: Share = 0.9
    """The share of examples that are made of two people's parts, so that few people stand for many."""


class PublishedLosses(Weights):
    structure: NonNegativeFloat = 0.1
    """The weight of 1 − SSIM."""
    token: NonNegativeFloat = 0.01
    """The weight of restoring the masked tokens."""
    adversarial_start: Annotated[float, Field(ge=0, lt=1)] = 0
    """The share of the last stage that passes before the critic joins."""
    adaptive: bool = False
    """Also scale that weight by the ratio of the other terms' gradient to its own, at the last layer."""
    lpips: str | None = None
    """Makes the perceptual term LPIPS itself, on VGG-16 (550 MB). Give the file of its heads, vgg.pth, or
    package for those of the lpips extra, which published takes unless a backbone is given."""


class Losses(PublishedLosses):
    invent: bool = True
    """Give every second example a random identity and no photo, so that few people teach the whole space."""
    jitter: Jitter = 0.5


class PlainOptimisation(Section):
    examples: ExampleCount = 40_000
    lr: PositiveFloat = 0.001
    """Adam's learning rate. The generator's warms up, and falls towards the end."""


class PublishedOptimisation(PlainOptimisation):
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.02
    """The share of training that warms up."""


class QuickOptimisation(PlainOptimisation):
    sketching_examples: NonNegativeInt = 25_000
    """Examples of a quick first stage, which learns from pixels alone. At 0, conditioned has none."""
    muon_lr: MuonRate = 0.001
    ema: Averaging = 0.99


class SketchOptimisation(QuickOptimisation):
    pairs: Annotated[int, Field(ge=16, le=1_000_000)] = 16_000
    """Pairs of composite photos that are made once for that stage. Each of its examples is 32 of them."""


class VectorLength(Section):
    length: PositiveInt = 128
    """The length of the run's own encoder's vectors."""


class Optimisation(QuickOptimisation, PublishedOptimisation):
    pass
