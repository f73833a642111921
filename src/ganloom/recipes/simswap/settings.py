"""SimSwap's methods, with their options and presets."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from ganloom.config.citing import conference_paper
from ganloom.config.options import Averaging, ExampleCount, LearningRate, MuonRate, Schedule
from ganloom.config.settings import PUBLISHED, Method, Pinned, Section, Share
from ganloom.faces.settings import (
    LARGE_RECOGNISER,
    TINY_RECOGNISER,
    FaceGeneratorSettings,
    FaceOptions,
    OwnEncoderSettings,
    Recogniser,
)

Pixels = Literal["imagenet", "unit"]
SwapSchedule = Annotated[
    Literal["cycle", "public"],
    Field(description="cycle: swaps must swap back. public: they keep the target's deepest features."),
]


class Sizes(Section):
    widths: Annotated[tuple[PositiveInt, ...], Field(min_length=2)] = (16, 32, 64, 96)
    """Channels at full size, and after each halving."""
    blocks: PositiveInt = 2
    """Residual blocks that inject the identity."""
    kernel: Annotated[int, Field(ge=1, le=7)] = 3
    """The odd size of the first and the last convolution."""
    pixels: Pixels = "imagenet"
    """imagenet: normalised in and out, as in both trainers. unit: 0..1, as in the released models."""


class GeneratorOptions(Sizes):
    batch_norm: bool = False
    """Use batch norms around those blocks, as published."""
    face_only: bool = True
    """Keep the target's own pixels around the face, and the outlines of its lips and teeth."""


class Networks(GeneratorOptions):
    """All that a model file needs to build the generator. A method fixes what it has no option for."""

    source_picture: bool = False


class CriticBase(Section):
    backbone: str = "timm/resnet18.a1_in1k"
    """The frozen timm model whose features it judges, or random."""
    backbone_weights: str | None = None
    """Its weights, instead of downloading them."""
    stages: Annotated[int, Field(ge=1, le=4)] = 2
    """How many of its stages are judged. The last of them gives the features to match."""
    head_width: PositiveInt = 16
    """Channels of the first head."""


class PublishedCritic(CriticBase):
    batch_norm: ClassVar[bool] = True


class Critic(CriticBase):
    batch_norm: bool = False
    """Use batch norms in the heads, as published."""


class Weights(Section):
    adversarial: NonNegativeFloat = 1
    """The weight of fooling the critic."""
    identity: NonNegativeFloat = 20
    """The weight of the cosine distance to the source's identity vector."""
    reconstruction: NonNegativeFloat = 10
    """The weight of the L1 loss on pixels: in same-person steps, and after a cycle or on the shading."""
    features: NonNegativeFloat = 10
    """The weight of matching the target's deepest features."""


class PublishedLosses(Weights):
    schedule: SwapSchedule = "cycle"


class Losses(Weights):
    leakage: NonNegativeFloat = 0
    """The weight of a swap looking no more like the target than the source does."""
    toned: Share = 0
    """The share of swaps that the encoder sees in the target's skin colour, as they are in whole photos."""
    disguised: Share = 0.5
    """The share of same-person steps whose target is disguised, so that copying it does not pay."""
    invented: Share = 0.75
    """The share of swaps whose source is a random vector, and of all steps that get no source picture."""
    keep_attributes: Share = 1
    """How far a swap aims at the target's pose and expression, as the encoder sees them."""
    jitter: Annotated[float, Field(ge=0, le=2)] = 0.5
    """Affine jitter of targets, and of results before the encoder, so that fine noise cannot fool it."""


class ScheduledLosses(Losses):
    schedule: SwapSchedule = "cycle"


class PlainOptimisation(Section):
    examples: ExampleCount = 20_000
    lr: LearningRate = 0.0007


class Optimisation(PlainOptimisation):
    restoring_examples: NonNegativeInt = 10_000
    """Pairs of a quick first stage, which only restores disguised faces. At 0 there is none."""
    muon_lr: MuonRate = 0.0007
    schedule: Schedule = "linear"
    ema: Averaging = 0.99
    reuse_fakes: bool = True
    """Train the critic on the generator's last batch, whose features are at hand."""


class WarpOptimisation(Optimisation):
    reposing_examples: ExampleCount = 32_000
    """Pairs of a still earlier stage, which learns to warp the source's picture."""


class SimSwapSettings(FaceGeneratorSettings):
    recogniser: Recogniser = Recogniser()
    model: Sizes = Sizes()
    critic: CriticBase = CriticBase()
    loss: Weights = Weights()
    optim: PlainOptimisation = PlainOptimisation()
    averages_photos: Pinned = None  # whoever they show, and not one each of many people

    @property
    def networks(self) -> Networks:
        return Networks(**self.model.model_dump())

    def idle_options(self) -> dict[str, str]:
        idle = super().idle_options() | self.idle_length("optim.examples", is_shared=True)
        if self.critic.backbone == "random":
            idle["critic.backbone_weights"] = "with a timm backbone"
        if self.init_from:
            idle |= dict.fromkeys(
                ("optim.restoring_examples", "optim.reposing_examples"), "without --init-from"
            )
        return idle

    @model_validator(mode="after")
    def _halves_evenly(self) -> Self:
        factor = 2 ** (len(self.model.widths) - 1)
        if self.size is not None and (self.size % factor or self.size < 2 * factor):
            raise ValueError(f"size is {self.size}, and model.widths needs a larger multiple of {factor}")
        if self.model.kernel % 2 == 0:
            raise ValueError(f"model.kernel is {self.model.kernel}, but must be odd")
        return self


_TINY: dict[str, Any] = {
    "size": 16,
    "train": {"batch": 4, "microbatch": 2},
    "recogniser": TINY_RECOGNISER,
    "model": {"widths": [4, 8], "blocks": 1},
    "critic": {"backbone": "random", "head_width": 2, "stages": 2},
    "optim": {"examples": 320, "lr": 0.00005},
    "log.every": 1,
}
_CPU: dict[str, Any] = {"size": 64, "train.batch": 8}
_GPU: dict[str, Any] = {
    "size": 128,
    "train": {"batch": 16, "workers": 8},
    "recogniser": LARGE_RECOGNISER | {"examples": 1_000_000},
    "model": {"widths": [48, 96, 192, 384]},
    "critic": {"head_width": 64, "stages": 4},
    "optim": {"examples": 1_500_000, "lr": 0.0004},
}
_PAPER: dict[str, Any] = {
    "size": 224,
    "train": {"batch": 24, "workers": 8},
    "recogniser": LARGE_RECOGNISER,
    "model.widths": [64, 128, 256, 512],
    "critic.head_width": 64,
    "optim.examples": 24 * 500_000,
}


class PublishedSettings(SimSwapSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": _TINY,
        "cpu": _CPU,
        "gpu": _GPU,
        "paper": _PAPER,
        "paper-512": _PAPER | {"size": 512, "model.widths": [64, 128, 256, 512, 512]},
    }

    faces: FaceOptions = FaceOptions(mirror=False)
    recogniser: Recogniser = Recogniser(batch_norm=True)
    model: Sizes = Sizes(blocks=9, kernel=7)
    critic: PublishedCritic = PublishedCritic(backbone="timm/tf_efficientnet_lite0.in1k", stages=4)
    loss: PublishedLosses = PublishedLosses()
    optim: PlainOptimisation = PlainOptimisation(lr=0.0006)

    @property
    def networks(self) -> Networks:
        return Networks(**self.model.model_dump(), batch_norm=True, face_only=False)


class AdditionsSettings(SimSwapSettings, OwnEncoderSettings):
    """What all methods but `published` share."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": _TINY | {"optim.restoring_examples": 100, "optim.muon_lr": 0.00005},
        "cpu": _CPU,
        "gpu": _GPU
        | {
            "model.blocks": 6,
            "optim.restoring_examples": 200_000,
            "optim.muon_lr": 0.0003,
            "optim.ema": 0.998,
        },
    }

    model: GeneratorOptions = GeneratorOptions()
    critic: Critic = Critic()
    loss: Losses = Losses()
    optim: Optimisation = Optimisation()


class VectorSettings(AdditionsSettings):
    loss: ScheduledLosses = ScheduledLosses(adversarial=0.2, identity=6)


_ON_WARPS: dict[str, Any] = {"adversarial": 0.3, "features": 5, "disguised": 0.9, "invented": 0.1}
_WITH_WARPS: dict[str, dict[str, Any]] = {
    "tiny": AdditionsSettings.presets["tiny"] | {"optim.reposing_examples": 160},
    "cpu": _CPU,
    "gpu": AdditionsSettings.presets["gpu"] | {"optim.reposing_examples": 600_000},
}


class WarpSettings(AdditionsSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = _WITH_WARPS | {
        "cpu": _CPU | {"precision": "auto", "optim.lr": 0.0014, "optim.muon_lr": 0.0014},
        "gpu": _WITH_WARPS["gpu"] | {"optim.lr": 0.0007, "optim.muon_lr": 0.0007},
    }

    loss: Losses = Losses(identity=9, leakage=13, toned=0.75, **_ON_WARPS)
    optim: WarpOptimisation = WarpOptimisation()

    @property
    def networks(self) -> Networks:
        return Networks(**self.model.model_dump(), source_picture=True)


class WarpCycleSettings(WarpSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = _WITH_WARPS

    loss: ScheduledLosses = ScheduledLosses(identity=3, leakage=4, **_ON_WARPS)


PAPER = "Chen et al., SimSwap, ACM MM 2020"
_WARP = "the generator also sees the source photo, warped into the target's pose"
_PROJECTED = "a projected discriminator, as in the authors' later trainers"
_ADDITIONS = (
    "only the face is drawn, and disguised faces are restored first",
    "invented identities, jitter and a weaker identity loss",
    "an encoder trained on these people",
    "Muon, a weight average and no batch norm",
    _PROJECTED,
)

SimSwapSettings.papers = (
    conference_paper(
        "chen2020simswap",
        "SimSwap: An Efficient Framework For High Fidelity Face Swapping",
        "Chen, Renwang; Chen, Xuanhong; Ni, Bingbing; Ge, Yanhao",
        "ACM International Conference on Multimedia",
        2020,
    ),
)
SimSwapSettings.methods = (
    Method(
        name="warp",
        recipe="ganloom.recipes.simswap.methods.warp:Warp",
        settings=WarpSettings,
        summary="Warps the source photo into the target's pose, and repairs it with a GAN.",
        paper=PAPER,
        departures=(
            _WARP,
            "shading and leakage losses instead of a cycle loss, also in the target's colour",
            *_ADDITIONS,
        ),
        instead_of={"model.source_picture": True, "loss.schedule": "warped"},
    ),
    Method(
        name="vector",
        recipe="ganloom.recipes.simswap.methods.vector:Vector",
        settings=VectorSettings,
        summary="Swaps from the identity vector alone, with additions for learning from few people.",
        paper=PAPER,
        departures=("a cycle loss, as in the authors' later trainer", *_ADDITIONS),
        instead_of={"model.source_picture": False},
    ),
    Method(
        name="warp-cycle",
        recipe="ganloom.recipes.simswap.methods.warp_cycle:WarpCycle",
        settings=WarpCycleSettings,
        summary="The generator of warp, with the losses of vector.",
        paper=PAPER,
        departures=(_WARP, "cycle and leakage losses", *_ADDITIONS),
    ),
    Method(
        name=PUBLISHED,
        recipe="ganloom.recipes.simswap.methods.published:Published",
        settings=PublishedSettings,
        summary="Injects the source's identity vector into an autoencoder of the target.",
        paper=PAPER,
        departures=(
            _PROJECTED,
            "their cycle loss, unless loss.schedule is public",
            "nobody is swapped with themselves, and the discriminator's real pictures are the targets",
            "without a pretrained encoder, one is trained first",
        ),
    ),
)
