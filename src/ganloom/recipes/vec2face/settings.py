"""Vec2Face's methods, with their options and presets."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ganloom.config.citing import conference_paper
from ganloom.config.options import Averaging, ExampleCount, MuonRate
from ganloom.config.settings import PUBLISHED, Method, Section, Share
from ganloom.faces.settings import (
    LARGE_RECOGNISER,
    TINY_RECOGNISER,
    FaceGeneratorSettings,
    FaceOptions,
    OwnEncoderSettings,
    Recogniser,
)
from ganloom.weights.hub import PACKAGED

Masking = tuple[Annotated[float, Field(ge=0, le=0.9)], Share]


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


class Networks(Sizes):
    pose: bool = True
    """Also tell the generator how far the head is turned, as measured from the photos' symmetry."""
    expression: bool = True
    """Also tell it the expression, as measured from the edges around the mouth."""
    published_shortcut: bool = False
    """Where the width changes, leave the input out of the sum, as the original's weights need."""


class Critic(Section):
    width: Annotated[int, Field(ge=8, multiple_of=8)] = 16
    """Channels of its first layer."""
    kernels: tuple[PositiveInt, PositiveInt, PositiveInt] = (3, 3, 3)
    """The sizes of that layer's three parallel convolutions."""


class PublishedLosses(Section):
    pixel: NonNegativeFloat = 1
    """The weight of the squared error."""
    perceptual: NonNegativeFloat = 0.2
    """The weight of the distance between the backbone's features."""
    structure: NonNegativeFloat = 0.1
    """The weight of 1 − SSIM."""
    identity: NonNegativeFloat = 0.25
    """The weight of the cosine distance between identity vectors."""
    token: NonNegativeFloat = 0.01
    """The weight of restoring the masked tokens."""
    adversarial: NonNegativeFloat = 0.1
    """The weight of fooling the critic. At 0 there is no critic."""
    adversarial_start: Annotated[float, Field(ge=0, lt=1)] = 0
    """The share of the last stage that passes before the critic joins."""
    adaptive: bool = False
    """Also scale that weight by the ratio of the other terms' gradient to its own, at the last layer."""
    backbone: str = "timm/resnet18.a1_in1k"
    """The timm model of the perceptual term, or random."""
    backbone_weights: str | None = None
    """Its weights, instead of downloading them. With loss.lpips, VGG-16's."""
    lpips: str | None = None
    """Makes the perceptual term LPIPS itself, on VGG-16 (550 MB). Give the file of its heads, vgg.pth, or
    package for those of the lpips extra. With none, the term uses the backbone."""


class Losses(PublishedLosses):
    invent: bool = True
    """Give every second example a random identity and no photo, so that few people teach the whole space."""
    jitter: Annotated[float, Field(ge=0, le=2)] = 0.5
    """Affine jitter before the encoder and the critic, so that fine noise cannot fool those."""


class PublishedOptimisation(Section):
    examples: ExampleCount = 40_000
    lr: PositiveFloat = 0.001
    """AdamW's learning rate. The generator's warms up, and then falls to 0 along a cosine."""
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.02
    """The share of training that warms up."""


class Optimisation(PublishedOptimisation):
    sketching_examples: NonNegativeInt = 25_000
    """Pictures of a quick first stage, without the encoder or the critic. At 0 there is none."""
    muon_lr: MuonRate = 0.001
    ema: Averaging = 0.99


class Vec2FaceSettings(FaceGeneratorSettings):
    smallest_size = 32
    adjustable = (*FaceGeneratorSettings.adjustable, "loss.lpips")

    model: Sizes = Sizes()
    critic: Critic = Critic()
    loss: PublishedLosses = PublishedLosses()
    optim: PublishedOptimisation = PublishedOptimisation()

    @property
    def networks(self) -> Networks:
        return Networks(**self.model.model_dump())

    def idle_options(self) -> dict[str, str]:
        idle, loss = super().idle_options() | self.idle_length("optim.examples", is_shared=True), self.loss
        if not loss.adversarial:
            names = ("critic", "loss.adversarial_start", "loss.adaptive")
            idle |= dict.fromkeys(names, "with --loss.adversarial above 0")
        if loss.lpips:
            idle["loss.backbone"] = "without --loss.lpips"
        elif loss.backbone == "random":
            idle["loss.backbone_weights"] = "with a timm backbone"
        if not loss.perceptual:
            names = ("loss.backbone", "loss.backbone_weights", "loss.lpips")
            idle |= dict.fromkeys(names, "with --loss.perceptual above 0")
        return idle


_TINY: dict[str, Any] = {
    "size": 32,
    "train": {"batch": 4, "microbatch": 2, "clip": 2},
    "recogniser": TINY_RECOGNISER,
    "model": {"width": 16, "projection": 8, "widths": [8, 8, 8, 4, 4]},
    "critic.width": 8,
    "loss.backbone": "random",
    "optim": {"examples": 320, "lr": 0.00005},
    "log.every": 1,
}
_CPU: dict[str, Any] = {"size": 64, "train": {"batch": 8, "clip": 2}}
_GPU: dict[str, Any] = {
    "size": 112,
    "train": {"batch": 32, "clip": 2, "workers": 8},
    "recogniser": LARGE_RECOGNISER | {"examples": 1_000_000},
    "model": {"width": 384, "blocks": [4, 4], "heads": [6, 6], "projection": 256, "depth": 2}
    | {"widths": [256, 256, 128, 96, 64], "groups": 8},
    "critic.width": 64,
    "optim": {"examples": 3_000_000, "lr": 0.0003},
}
_LPIPS: dict[str, Any] = {"loss.lpips": PACKAGED}
_PAPERS_SIZES: dict[str, Any] = {
    "width": 768,
    "blocks": (12, 8),
    "heads": (12, 16),
    "projection": 256,
    "widths": (512, 256, 256, 128, 128),
    "depth": 2,
    "groups": 32,
}


class ConditionedSettings(Vec2FaceSettings, OwnEncoderSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": _TINY | {"optim.sketching_examples": 100, "optim.muon_lr": 0.00005},
        "cpu": _CPU,
        "gpu": _GPU | {"optim.sketching_examples": 600_000, "optim.muon_lr": 0.0003, "optim.ema": 0.998},
    }

    model: Networks = Networks()
    loss: Losses = Losses()
    optim: Optimisation = Optimisation()

    def idle_options(self) -> dict[str, str]:
        idle = {"optim.sketching_examples": "without --init-from"} if self.init_from else {}
        return super().idle_options() | idle

    @model_validator(mode="after")
    def _can_invent(self) -> Self:
        if self.loss.invent and self.train.microbatch == 1:
            raise ValueError("loss.invent takes every second example, so train.microbatch must be 2 or more")
        return self


class PublishedSettings(Vec2FaceSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": _TINY,
        "cpu": _CPU | _LPIPS,
        "gpu": _GPU | _LPIPS,
        "paper": {
            **_LPIPS,
            "size": 112,
            "epochs": 100,
            "train": {"batch": 128, "microbatch": 32, "clip": 2, "workers": 8},
            "recogniser": LARGE_RECOGNISER,
            "model": _PAPERS_SIZES,
            "critic.width": 64,
            "optim.lr": 4e-5 * 128 / 112,
        },
    }

    faces: FaceOptions = FaceOptions(mirror=False)
    recogniser: Recogniser = Recogniser(batch_norm=True)
    model: Sizes = Sizes(dropout=0.1, render_masking=(0.1, 0.15), positions=0.02)
    critic: Critic = Critic(kernels=(3, 7, 15))
    loss: PublishedLosses = PublishedLosses(identity=1, token=1, adversarial=1, adversarial_start=0.8)
    optim: PublishedOptimisation = PublishedOptimisation(warmup=0.05)

    @property
    def networks(self) -> Networks:
        return Networks(**self.model.model_dump(), pose=False, expression=False, published_shortcut=True)


PAPERS_NETWORKS = PublishedSettings().networks.model_copy(update=_PAPERS_SIZES)
PAPER = "Wu et al., Vec2Face, ICLR 2025"
_ISOLATED = "the discriminator learns only from its own loss"

Vec2FaceSettings.papers = (
    conference_paper(
        "wu2025vec2face",
        "Vec2Face: Scaling Face Dataset Generation with Loosely Constrained Vectors",
        "Wu, Haiyu; Singh, Jaskirat; Tian, Sicong; Zheng, Liang; Bowyer, Kevin W.",
        "International Conference on Learning Representations",
        2025,
    ),
)
Vec2FaceSettings.methods = (
    Method(
        name="conditioned",
        recipe="ganloom.recipes.vec2face.methods.conditioned:Conditioned",
        settings=ConditionedSettings,
        summary="Draws a face from its identity vector, conditioned on a measured pose and expression.",
        paper=PAPER,
        departures=(
            "pose and expression inputs, and a loss on the mouth",
            "a first stage that learns from pixels alone",
            "invented identities, jitter and other loss weights",
            "an encoder trained on these people",
            "Muon and a weight average",
            _ISOLATED,
            "ResNet-18 features instead of LPIPS, unless loss.lpips is given",
        ),
    ),
    Method(
        name=PUBLISHED,
        recipe="ganloom.recipes.vec2face.methods.published:Published",
        settings=PublishedSettings,
        summary="Redraws each photo from its identity vector, with a feature masked autoencoder.",
        paper=PAPER,
        departures=(
            _ISOLATED,
            "outside the paper preset, the narrower networks have a higher learning rate",
            "without a pretrained encoder, one is trained first",
        ),
    ),
)
