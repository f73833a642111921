"""SimSwap's options and presets."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from ganloom.config.options import Averaging, ExampleCount, LearningRate, MuonRate, Schedule
from ganloom.config.resolve import validate
from ganloom.config.settings import Section, Share
from ganloom.faces.settings import LARGE_RECOGNISER, TINY_RECOGNISER, FaceGeneratorSettings

Pixels = Literal["imagenet", "unit"]


class Networks(Section):
    widths: Annotated[tuple[PositiveInt, ...], Field(min_length=2)] = (16, 32, 64, 96)
    """Channels at full size, and after each halving."""
    blocks: PositiveInt = 4
    """Residual blocks that inject the identity."""
    kernel: Annotated[int, Field(ge=1, le=7)] = 3
    """The odd size of the first and the last convolution."""
    batch_norm: bool = False
    """Use batch norms around those blocks, as published."""
    face_only: bool = True
    """Keep the target's own pixels around the face, and the outlines of its lips and teeth."""
    source_picture: bool = False
    """Show the generator the source's picture too, warped into the target's pose."""
    pixels: Pixels = "imagenet"
    """imagenet: normalised in and out, as in both trainers. unit: 0..1, as in the released models."""


class Critic(Section):
    backbone: str = "timm/resnet18.a1_in1k"
    """The frozen timm model whose features it judges, or random."""
    backbone_weights: str | None = None
    """Its weights, instead of downloading them."""
    stages: Annotated[int, Field(ge=1, le=4)] = 2
    """How many of its stages are judged. The last of them gives the features to match."""
    head_width: PositiveInt = 16
    """Channels of the first head."""
    batch_norm: bool = False
    """Use batch norms in the heads, as published."""


class Losses(Section):
    schedule: Literal["cycle", "public", "warped"] = "cycle"
    """cycle: swaps must swap back. public: they keep the target's deepest features instead. warped: they
    keep the warped source's shading, which needs model.source_picture."""
    adversarial: NonNegativeFloat = 0.2
    """The weight of fooling the critic."""
    identity: NonNegativeFloat = 6
    """The weight of looking like the source."""
    leakage: NonNegativeFloat = 0
    """The weight of a swap looking no more like the target than the source does."""
    reconstruction: NonNegativeFloat = 10
    """The weight of the target's pixels, in same-person steps and after a cycle."""
    features: NonNegativeFloat = 10
    """The weight of the target's deepest features, likewise."""
    disguised: Share = 0.5
    """The share of same-person steps whose target is disguised, so that copying it does not pay."""
    invented: Share = 0.75
    """The share of swaps whose source is a random vector, and of all steps that get no source picture."""
    keep_attributes: Share = 1
    """How far a swap aims at the target's pose and expression, as the encoder sees them."""
    jitter: Annotated[float, Field(ge=0, le=2)] = 0.5
    """Move targets, and results before the encoder sees them, so that it cannot be fooled by fine noise."""


class Optimisation(Section):
    examples: ExampleCount = 25_000
    reposing_examples: ExampleCount = 24_000
    """Pairs of a still earlier stage, which learns to warp the source's picture."""
    restoring_examples: NonNegativeInt = 20_000
    """Pairs of a quick first stage, which only restores disguised faces. At 0 there is none."""
    lr: LearningRate = 0.0007
    muon_lr: MuonRate = 0.0007
    schedule: Schedule = "linear"
    ema: Averaging = 0.99
    reuse_fakes: bool = True
    """Train the critic on the generator's last batch, whose features are at hand."""


# A cycle would reward hiding the target in the swap.
_WITH_PICTURES = {
    "schedule": "warped",
    "adversarial": 0.3,
    "features": 5,
    "identity": 3,
    "leakage": 4,
    "disguised": 0.9,
    "invented": 0.1,
}
_PAPER: dict[str, Any] = {
    "size": 224,
    "train": {"batch": 24, "workers": 8},
    "faces.mirror": False,
    "recogniser": LARGE_RECOGNISER,
    "model": {"widths": [64, 128, 256, 512], "blocks": 9, "kernel": 7, "batch_norm": True},
    "model.face_only": False,
    "critic": {
        "backbone": "timm/tf_efficientnet_lite0.in1k",
        "head_width": 64,
        "batch_norm": True,
        "stages": 4,
    },
    "loss": {
        "adversarial": 1,
        "identity": 20,
        "disguised": 0,
        "invented": 0,
        "keep_attributes": 0,
        "jitter": 0,
    },
    "optim": {"examples": 24 * 500_000, "lr": 0.0006, "muon_lr": 0, "schedule": "constant"},
    "optim.ema": 0,
    "optim.restoring_examples": 0,
    "optim.reuse_fakes": False,
}


class SimSwapSettings(FaceGeneratorSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {
            "size": 16,
            "train": {"batch": 4, "microbatch": 2},
            "recogniser": TINY_RECOGNISER,
            "model": {"widths": [4, 8], "blocks": 1},
            "critic": {"backbone": "random", "head_width": 2},
            "optim": {
                "examples": 320,
                "reposing_examples": 600,
                "restoring_examples": 100,
                "lr": 0.00005,
                "muon_lr": 0,
            },
            "log.every": 1,
        },
        "cpu": {
            "size": 64,
            "train.batch": 8,
            "own_encoder": True,
            "model": {"blocks": 2, "source_picture": True},
            "loss": _WITH_PICTURES,
            "optim": {"examples": 20_000, "reposing_examples": 32_000, "restoring_examples": 10_000},
        },
        "gpu": {
            "size": 128,
            "train": {"batch": 16, "workers": 8},
            "own_encoder": True,
            "recogniser": LARGE_RECOGNISER | {"examples": 1_000_000},
            "model": {"widths": [48, 96, 192, 384], "blocks": 6, "source_picture": True},
            "loss": _WITH_PICTURES,
            "critic": {"head_width": 64, "stages": 4},
            "optim": {"examples": 1_500_000, "reposing_examples": 600_000, "restoring_examples": 200_000}
            | {"lr": 0.0004, "muon_lr": 0.0003, "ema": 0.998},
        },
        "paper": _PAPER,
        "paper-512": _PAPER | {"size": 512, "model.widths": [64, 128, 256, 512, 512]},
    }

    model: Networks = Networks()
    critic: Critic = Critic()
    loss: Losses = Losses()
    optim: Optimisation = Optimisation()

    @classmethod
    def preset_values(cls, name: str, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """A generator of vectors alone, as --init-from may bring, gets the losses that suit it."""
        values = super().preset_values(name, chosen)
        networks = validate(Networks, {"source_picture": chosen.get("model.source_picture", True)}, {})
        is_unsuited = values.get("loss") == _WITH_PICTURES and not networks.source_picture
        return values | {"loss": {}} if is_unsuited else values

    def idle_options(self) -> dict[str, str]:
        idle = {"critic.backbone_weights": "with a timm backbone"} if self.critic.backbone == "random" else {}
        if self.init_from:
            idle["optim.re*_examples"] = "without --init-from"
        if not self.model.source_picture:
            idle["optim.reposing_examples"] = "with --model.source-picture true"
        return super().idle_options() | idle | self.idle_length("optim.examples", is_shared=True)

    @model_validator(mode="after")
    def _halves_evenly(self) -> Self:
        factor = 2 ** (len(self.model.widths) - 1)
        if self.size is not None and (self.size % factor or self.size < 2 * factor):
            raise ValueError(f"size is {self.size}, and model.widths needs a larger multiple of {factor}")
        if self.loss.schedule == "warped" and not self.model.source_picture:
            raise ValueError("loss.schedule warped needs model.source_picture; choose cycle or public")
        if self.model.kernel % 2 == 0:
            raise ValueError(f"model.kernel is {self.model.kernel}, but must be odd")
        return self
