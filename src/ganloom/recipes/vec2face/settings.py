"""Vec2Face's methods, with their options and presets."""

from typing import Any, ClassVar, Self

from pydantic import model_validator

from ganloom.config.citing import conference_paper
from ganloom.config.settings import PUBLISHED, Method, Section
from ganloom.faces.settings import (
    LARGE_RECOGNISER,
    TINY_RECOGNISER,
    FaceGeneratorSettings,
    FaceOptions,
    OwnEncoderSettings,
    Recogniser,
)
from ganloom.recipes.vec2face.sections import (
    AutoencoderLosses,
    Critic,
    Losses,
    Networks,
    Optimisation,
    PlainOptimisation,
    PublishedLosses,
    PublishedOptimisation,
    QuickOptimisation,
    Sizes,
    SketchNetworks,
    SketchOptimisation,
    Traits,
    VectorLength,
    Weights,
)


class Vec2FaceSettings(FaceGeneratorSettings):
    smallest_size = 32
    adjustable = (*FaceGeneratorSettings.adjustable, "loss.lpips")

    model: Section = Section()
    loss: Weights = Weights()
    optim: PlainOptimisation = PlainOptimisation()

    @property
    def networks(self) -> Networks | SketchNetworks:
        assert isinstance(self.model, Networks | SketchNetworks)
        return self.model

    def idle_options(self) -> dict[str, str]:
        return super().idle_options() | self.idle_length("optim.examples", is_shared=True)


class PaperLossSettings(Vec2FaceSettings):
    """Of the methods that have the paper's terms and its critic."""

    recogniser: Recogniser = Recogniser()
    model: Sizes = Sizes()
    critic: Critic = Critic()
    loss: PublishedLosses = PublishedLosses()
    optim: PublishedOptimisation = PublishedOptimisation()

    def idle_options(self) -> dict[str, str]:
        idle, loss = super().idle_options(), self.loss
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


class PosedSettings(Vec2FaceSettings, OwnEncoderSettings):
    """Of the methods whose generator is told the pose and expression."""

    model: Traits = Traits()
    optim: QuickOptimisation = QuickOptimisation()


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
_PAPERS_SIZES: dict[str, Any] = {
    "width": 768,
    "blocks": (12, 8),
    "heads": (12, 16),
    "projection": 256,
    "widths": (512, 256, 256, 128, 128),
    "depth": 2,
    "groups": 32,
}


class AutoencoderSettings(PosedSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {name: _TINY[name] for name in ("size", "loss.backbone", "optim", "log.every")}
        | {"train": {"batch": 4, "microbatch": 2}, "recogniser.length": 16}
        | {"model": {"components": 16, "sharpener": [8, 8]}}
        | {"optim.sketching_examples": 100, "optim.muon_lr": 0.00005, "optim.pairs": 64},
        "cpu": {"size": 64, "train.batch": 16, "precision": "auto"},
        "gpu": {
            "size": 112,
            "train": {"batch": 64, "workers": 8},
            "recogniser.length": 256,
            "model": {"components": 1024, "sharpener": [64, 128, 256, 384]},
            "optim": {"examples": 2_000_000, "sketching_examples": 200_000, "pairs": 40_000, "ema": 0.998}
            | {"lr": 0.0006, "muon_lr": 0.0006},
        },
    }

    recogniser: VectorLength = VectorLength()
    model: SketchNetworks = SketchNetworks()
    loss: AutoencoderLosses = AutoencoderLosses(adversarial=1, perceptual=8, pixel=12, identity=2)
    optim: SketchOptimisation = SketchOptimisation(sketching_examples=8000, examples=32_000)

    @model_validator(mode="after")
    def _can_sketch(self) -> Self:
        if not self.optim.sketching_examples:
            raise ValueError("optim.sketching_examples must be above 0, except with --method conditioned")
        return self

    def idle_options(self) -> dict[str, str]:
        idle = {"loss.backbone_weights": "with a timm backbone"} if self.loss.backbone == "random" else {}
        return super().idle_options() | idle


class ConditionedSettings(PosedSettings, PaperLossSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": _TINY | {"optim.sketching_examples": 100, "optim.muon_lr": 0.00005},
        "cpu": _CPU,
        "gpu": _GPU | {"optim.sketching_examples": 600_000, "optim.muon_lr": 0.0003, "optim.ema": 0.998},
    }

    recogniser: Recogniser = Recogniser()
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


class PublishedSettings(PaperLossSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": _TINY,
        "cpu": _CPU,
        "gpu": _GPU,
        "paper": {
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
        name="autoencoder",
        recipe="ganloom.recipes.vec2face.methods.autoencoder:Autoencoder",
        settings=AutoencoderSettings,
        summary="Sketches a face from eigenfaces, which it learns with its own encoder, and sharpens that.",
        paper=PAPER,
        departures=(
            "an encoder that learns with the generator, from pixels",
            "composite people and invented identities",
            "eigenfaces and a U-Net in the place of the masked autoencoder, with pose and expression inputs",
            "a critic on frozen pretrained features, and L1 losses on those and on pixels",
            "no LPIPS, SSIM or token term",
            "Muon and a weight average",
        ),
    ),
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
            "another backbone's features instead of LPIPS, if one is given",
            "outside the paper preset, the narrower networks have a higher learning rate",
            "without a pretrained encoder, one is trained first",
        ),
    ),
)
