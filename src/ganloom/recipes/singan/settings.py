"""SinGAN's options, and its methods with their defaults and presets."""

from typing import Annotated, Any, ClassVar, Literal, TypeAlias

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ganloom.config.citing import conference_paper
from ganloom.config.options import Averaging, LearningRate, MuonRate, ValueRange
from ganloom.config.settings import PUBLISHED, Decay, Method, Section, Settings, Share, Training

LossKind: TypeAlias = Literal["logistic", "official", "zerogp", "wgangp", "lsgan"]
Presets: TypeAlias = dict[str, dict[str, Any]]


class Scales(Section):
    min_side: Annotated[int, Field(ge=8)] = 25
    """The shorter side of the coarsest level. Larger keeps more of the photo's layout."""
    max_size: PositiveInt = 250
    """Without --size, a larger photo is shrunk to this longer side. A panorama may be shrunk less."""
    ratio: Annotated[float, Field(ge=0.25, le=0.95)] = 0.75
    """The nominal size of each level over the next."""


class Networks(Section):
    width: PositiveInt = 32
    """Channels of the coarsest generator."""
    noise: NonNegativeFloat = 0.1
    """The noise added at each finer level, over that level's reconstruction error."""
    noisy_border: bool = False
    """Fill the generators' padding with noise too, which frees the picture's edges."""


class Critic(Section):
    width: PositiveInt | None = None
    """Channels of the coarsest critic. Default: the generator's; 0.5 times that if spliced, 1.5 if fast."""


class Losses(Section):
    reconstruction: NonNegativeFloat | None = None
    """The weight of the reconstruction's squared error. Default: the loss's own, or a fifth if spliced."""
    penalty: NonNegativeFloat | None = None
    """The weight of the gradient penalty. Default: the loss's own."""
    penalty_every: PositiveInt = 1
    """Apply the penalty once in this many steps, that many times as strongly."""


class Optimisation(Section):
    level_steps: PositiveInt = 2000
    """Steps per level, when no length is given."""
    first_level: PositiveFloat = 1.0
    """How many times longer the coarsest level trains."""
    growth: PositiveFloat = 1.0
    """From level 2 on, how many times longer a level trains than the one before."""
    repeats: PositiveInt = 3
    """Updates of each network per step."""
    lr: LearningRate = 5e-4
    muon_lr: MuonRate = 0.0
    beta1: Decay = 0.5
    """Adam's momentum."""
    beta2: Decay = 0.999
    """Adam's decay of squared gradients."""
    schedule: Literal["linear", "step", "constant"] = "step"
    """linear: warm up, then decay over a level's second half. step: a tenth for its last fifth."""
    ema: Averaging = 0.0
    crop: NonNegativeInt = 0
    """Train on crops with the area of a square of this side. 0 trains on whole pictures."""
    bank: NonNegativeInt = 0
    """Draw up to this many coarser samples once per level and reuse them. 0 draws anew each time."""


class SinGANSettings(Settings):
    """What all methods have, with the paper's values."""

    presets: ClassVar[Presets] = {
        "tiny": {
            "pyramid": {"min_side": 16, "max_size": 40, "ratio": 0.7},
            "model.width": 8,
            "optim": {"level_steps": 10, "first_level": 2, "growth": 1},
            "train": {"batch": 2, "microbatch": 1},
            "log.every": 1,
        },
        "cpu": {},
        "gpu": {},
    }

    value_range: ValueRange = None
    pyramid: Scales = Scales()
    model: Networks = Networks()
    critic: Critic = Critic()
    loss: Losses = Losses()
    optim: Optimisation = Optimisation()

    # These three are options in only some methods.
    @property
    def loss_kind(self) -> LossKind:
        return "official"

    @property
    def variety(self) -> float:
        return 1

    @property
    def shifts(self) -> int:
        return 0

    def idle_options(self) -> dict[str, str]:
        idle = {"pyramid.max_size": "without --size"} if self.size else {}
        if self.loss.penalty == 0 or (self.loss.penalty is None and self.loss_kind == "lsgan"):
            idle["loss.penalty_every"] = "with a --loss.penalty"
        return idle | self.idle_length("optim.level_steps")


class PublishedSettings(SinGANSettings):
    presets: ClassVar[Presets] = {"cpu": {"pyramid.max_size": 96, "optim.level_steps": 500}, "paper": {}}

    # Like `Pinned` switches: no options, but a run that holds them goes on with them.
    pinned_loss: Annotated[LossKind | None, "pinned"] = None
    pinned_variety: Annotated[Share | None, "pinned"] = None
    pinned_shifts: Annotated[PositiveInt | None, "pinned"] = None

    @property
    def loss_kind(self) -> LossKind:
        return self.pinned_loss or "official"

    @property
    def variety(self) -> float:
        return 1 if self.pinned_variety is None else self.pinned_variety

    @property
    def shifts(self) -> int:
        return self.pinned_shifts or 0


class ReferenceLosses(Losses):
    kind: Literal["zerogp", "wgangp", "lsgan"] = "zerogp"
    """The adversarial loss, with its gradient penalty."""


class ReferenceSettings(PublishedSettings):
    model: Networks = Networks(noise=1)
    loss: ReferenceLosses = ReferenceLosses()

    @property
    def loss_kind(self) -> LossKind:
        return self.pinned_loss or self.loss.kind


class FastNetworks(Networks):
    variety: Share = 0.5
    """0 repeats the photo, and 1 rearranges it most. In the method fast, 1 is pure noise."""


class FastLosses(Losses):
    kind: LossKind = "logistic"
    """The adversarial loss, with its gradient penalty. reference has only the last three."""


class FastOptimisation(Optimisation):
    shifts: NonNegativeInt = 24
    """Also learn to reconstruct this many slightly moved copies of the photo."""


_ON_CROPS: dict[str, Any] = {
    "repeats": 1,
    "lr": 2e-3,
    "beta2": 0.99,
    "schedule": "linear",
    "ema": 0.97,
    "crop": 40,
}


class FastSettings(SinGANSettings):
    presets: ClassVar[Presets] = {
        "tiny": {"optim.bank": 8},
        "gpu": {"model.width": 64, "optim": {"crop": 96, "lr": 1e-3}, "train.batch": 4},
    }

    model: FastNetworks = FastNetworks(noise=0.25)
    loss: FastLosses = FastLosses(penalty_every=3)
    optim: FastOptimisation = FastOptimisation(first_level=2, bank=128, **_ON_CROPS)

    @property
    def loss_kind(self) -> LossKind:
        return self.loss.kind

    @property
    def variety(self) -> float:
        return self.model.variety

    @property
    def shifts(self) -> int:
        return self.optim.shifts


class SplicedSettings(FastSettings):
    presets: ClassVar[Presets] = {
        "tiny": {"optim.bank": 8},
        "cpu": {"precision": "auto"},
        "gpu": {"model.width": 128, "optim": {"crop": 96, "lr": 0.0017, "muon_lr": 0.0017}, "train.batch": 4},
    }

    train: Training = Training(batch=2)
    pyramid: Scales = Scales(ratio=0.5)
    model: FastNetworks = FastNetworks(width=96, variety=0.3)
    optim: FastOptimisation = FastOptimisation(
        first_level=0.3, growth=1.5, muon_lr=0.002, shifts=16, bank=96, **_ON_CROPS
    )

    def idle_options(self) -> dict[str, str]:
        idle = {} if self.optim.bank else {"optim.shifts": "with an --optim.bank"}
        return idle | super().idle_options()


PAPER = "SinGAN (Rott Shaham, Dekel and Michaeli, ICCV 2019)"
SinGANSettings.papers = (
    conference_paper(
        "rottshaham2019singan",
        "SinGAN: Learning a Generative Model from a Single Natural Image",
        "Rott Shaham, Tamar; Dekel, Tali; Michaeli, Tomer",
        "IEEE/CVF International Conference on Computer Vision",
        2019,
    ),
)
SinGANSettings.methods = (
    Method(
        name="spliced",
        recipe=f"{__package__}.methods.spliced:SplicedSinGAN",
        settings=SplicedSettings,
        summary="Rearranges a thumbnail of the photo, and learns to hide the joins and enlarge it.",
        paper=PAPER,
        departures=(
            "a layout search instead of noise at the coarsest level",
            "every sample also reconstructs the rearranged photo",
            "levels that double, trained on crops",
            "other networks, without batch norm",
            "a logistic loss, Muon and a weight average",
        ),
        instead_of={"model.design": "spliced"},
    ),
    Method(
        name="fast",
        recipe=f"{__package__}.methods.fast:FastSinGAN",
        settings=FastSettings,
        summary="Grows samples from the reconstruction's noise, rearranged, and trains on crops.",
        paper=PAPER,
        departures=(
            "rearranged instead of fresh noise at the coarsest level",
            "crops, and shifted copies of the photo",
            "no batch norm, and a strided critic",
            "a logistic loss and a weight average",
        ),
        instead_of={"model.design": "fast", "preset": "fast"},
    ),
    Method(
        name=PUBLISHED,
        recipe=f"{__package__}.methods.published:PublishedSinGAN",
        settings=PublishedSettings,
        summary="Grows samples from pure noise, with WGAN-GP and a reconstruction loss at each level.",
        paper=PAPER,
        departures=("as in the official code, the penalty's norm is taken per pixel",),
        instead_of={"model.design": "official"},
    ),
    Method(
        name="reference",
        recipe=f"{__package__}.methods.reference:ReferenceSinGAN",
        settings=ReferenceSettings,
        summary="Trains as FriedRonaldo/SinGAN does, with a choice of three losses.",
        paper=PAPER,
        departures=(
            "the photo is resized to a square",
            "a logistic loss with R1 by default",
            "ten times the noise, measured anew at each step",
            "a padded critic, which updates after the generator",
        ),
        instead_of={"model.design": "reference", "preset": "reference"},
    ),
)
