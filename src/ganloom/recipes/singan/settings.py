"""SinGAN's options and presets."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ganloom.config.options import Averaging, LearningRate, MuonRate
from ganloom.config.settings import Decay, Section, Settings

Design: TypeAlias = Literal["spliced", "fast", "official", "reference"]
LossKind: TypeAlias = Literal["logistic", "official", "zerogp", "wgangp", "lsgan"]


class Pyramid(Section):
    min_side: Annotated[int, Field(ge=8)] = 25
    """The shorter side of the coarsest level. Larger keeps more of the photo's layout."""
    max_size: PositiveInt = 250
    """Without --size, a larger photo is shrunk to this longer side. A panorama is shrunk less."""
    ratio: Annotated[float, Field(ge=0.25, le=0.95)] = 0.75
    """The nominal size of each level over the next."""


class Networks(Section):
    design: Design = "fast"
    """Whose layers, layouts, resizing and order of updates to use."""
    width: PositiveInt = 32
    """Channels of the coarsest generator."""
    variety: Annotated[float, Field(ge=0, le=1)] = 0.5
    """0 repeats the photo, and 1 rearranges it most. Except in the spliced design, 1 is pure noise."""
    noise: NonNegativeFloat = 0.25
    """The noise added at each finer level, over that level's reconstruction error."""
    noisy_border: bool = False
    """Fill the generators' padding with noise too, which frees the picture's edges."""


class Critic(Section):
    width: PositiveInt | None = None
    """Channels of the coarsest critic. Default: the generator's; 0.5 times that if spliced, 1.5 if fast."""


class Losses(Section):
    kind: LossKind = "logistic"
    """The adversarial loss, with its gradient penalty."""
    reconstruction: NonNegativeFloat | None = None
    """The weight of the reconstruction's squared error. Default: the kind's, or a fifth if spliced."""
    penalty: NonNegativeFloat | None = None
    """The weight of the gradient penalty. Default: the usual one for the kind."""
    penalty_every: PositiveInt = 3
    """Apply the penalty once in this many steps, that many times as strongly."""


class Optimisation(Section):
    level_steps: PositiveInt = 2000
    """Steps per level, when no length is given."""
    first_level: PositiveFloat = 2.0
    """How many times longer the coarsest level trains."""
    growth: PositiveFloat = 1.0
    """From level 2 on, how many times longer a level trains than the one before."""
    repeats: PositiveInt = 1
    """Updates of each network per step."""
    lr: LearningRate = 2e-3
    muon_lr: MuonRate = 0
    beta1: Decay = 0.5
    """Adam's momentum."""
    beta2: Decay = 0.99
    """Adam's decay of squared gradients."""
    schedule: Literal["linear", "step", "constant"] = "linear"
    """linear: warm up, then decay over a level's second half. step: a tenth for its last fifth."""
    ema: Averaging = 0.97
    crop: NonNegativeInt = 40
    """Train on crops with the area of a square of this side. 0 trains on whole pictures."""
    shifts: NonNegativeInt = 24
    """Also learn to reconstruct this many slightly moved copies of the photo."""
    bank: NonNegativeInt = 128
    """Draw up to this many coarser samples once per level and reuse them. 0 draws anew each time."""


_PUBLISHED: dict[str, Any] = {
    "model.variety": 1,
    "loss.penalty_every": 1,
    "optim": {
        "first_level": 1,
        "repeats": 3,
        "lr": 5e-4,
        "beta2": 0.999,
        "schedule": "step",
        "ema": 0,
        "crop": 0,
        "shifts": 0,
        "bank": 0,
    },
}

_SPLICED: dict[str, Any] = {
    "pyramid.ratio": 0.5,
    "model": {"design": "spliced", "width": 96, "noise": 0.1, "variety": 0.3},
    "optim": {"first_level": 0.3, "growth": 1.5, "muon_lr": 0.002, "shifts": 16, "bank": 96},
    "train.batch": 2,
}
_OTHER_DESIGNS: dict[str, dict[str, Any]] = {
    "cpu": {},
    "gpu": {"model.width": 64, "optim": {"crop": 96, "lr": 1e-3}, "train.batch": 4},
}


class SinGANSettings(Settings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {
            "pyramid": {"min_side": 16, "max_size": 40, "ratio": 0.7},
            "model": {"design": "spliced", "width": 8},
            "optim": {"level_steps": 10, "bank": 8, "muon_lr": 0.002},
            "train": {"batch": 2, "microbatch": 1},
            "log.every": 1,
        },
        "cpu": _SPLICED,
        "gpu": _SPLICED | {"model.width": 128, "optim.crop": 96, "train.batch": 4},
        "fast": {},
        "paper": _PUBLISHED | {"model.design": "official", "model.noise": 0.1, "loss.kind": "official"},
        "reference": _PUBLISHED | {"model.design": "reference", "model.noise": 1, "loss.kind": "zerogp"},
    }

    pyramid: Pyramid = Pyramid()
    model: Networks = Networks()
    critic: Critic = Critic()
    loss: Losses = Losses()
    optim: Optimisation = Optimisation()

    @classmethod
    def preset_values(cls, name: str, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """The spliced design's values would not suit another."""
        is_spliced = chosen.get("model.design", "spliced") == "spliced"
        return cls.presets[name] if is_spliced else _OTHER_DESIGNS.get(name, cls.presets[name])

    def idle_options(self) -> dict[str, str]:
        idle = {"pyramid.max_size": "without --size"} if self.size else {}
        if self.loss.penalty == 0 or (self.loss.penalty is None and self.loss.kind == "lsgan"):
            idle["loss.penalty_every"] = "with a --loss.penalty"
        if self.model.design == "spliced" and not self.optim.bank:
            idle["optim.shifts"] = "with an --optim.bank"
        return idle | self.idle_length("optim.level_steps")
