"""CMCGAN's options and presets."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveInt,
)

from ganloom.config.options import (
    Aspect,
    Averaging,
    CacheSize,
    ExampleCount,
    LearningRate,
    Mirror,
    MuonRate,
    Schedule,
)
from ganloom.config.settings import Decay, Section, Settings, Share


class PairOptions(Section):
    by_class: bool = False
    """Pair any picture with any sound of its folder, even where names happen to match."""
    merge_labels: bool = False
    """Make one class of a table's labels that differ only in case. Every preset turns this on."""
    hold_out: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    """The share of each class's recordings to keep from training, for `evaluate`."""
    hold_out_pattern: str | None = None
    """Keep the files that match this from training instead, such as '*_lucas_*' for one speaker."""
    hold_out_ends: bool = False
    """Where videos are too few to hold out whole ones, keep that share at the end of each from training."""
    in_model: bool = True
    """Put ten real pairs, and the names of classes and held-out files, into the model file."""
    aspect: Aspect = None
    channels: Annotated[Literal[1, 3], BeforeValidator(int)] | None = None
    """1 is grey, 3 colour. Default: what the set has."""
    mirror: Mirror = False
    cache_mb: CacheSize = 1024


class Sound(Section):
    bands: Annotated[Literal[16, 32, 64, 128, 256], BeforeValidator(int)] = 32
    """Mel bands, and also time steps, of a spectrogram."""
    sample_rate: Annotated[int, Field(ge=2000, le=192_000)] | None = None
    """Samples per second. Default: the data's, up to what the bands can resolve."""
    seconds: Annotated[float, Field(ge=0.02, le=60)] | None = None
    """A sound's length. Default: that of nine in ten recordings, up to 2; for videos, 0.5."""
    range_db: Annotated[float, Field(ge=10, le=160)] = 70
    """Decibels from silence to full scale."""
    jitter: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    """Shift sounds in time by up to this share of their length while training."""
    pitch: Annotated[float, Field(ge=0, le=0.5)] = 0
    """Move the sounds that pictures are made from up or down by up to this share of the bands."""
    speed: Annotated[float, Field(ge=0, le=2)] = 0
    """Make them faster or slower by up to this share."""
    tone_db: Annotated[float, Field(ge=0, le=40)] = 0
    """Raise and lower their bands by about this many decibels, as another microphone would."""
    noise: Share = 0
    """Add hiss to half of them, up to this share of the way from silence to full scale."""


class Networks(Section):
    width: PositiveInt = 16
    """Channels of the first layers."""
    code: PositiveInt = 32
    """The length of what an encoder passes to its decoder."""
    latent: PositiveInt = 32
    """The length of z."""
    norm: Literal["instance", "layer"] = "layer"
    """Normalise each map by itself, as published, or a layer's maps together."""
    sound_encoder: Literal["strided", "pooled"] = "strided"
    """For pictures from sounds: the published one, or one that hears a sound wherever it lies in time."""
    labels: bool = False
    """Give the generators the class. They then need it for every translation, and may ignore their input."""


class Losses(Section):
    cycle: NonNegativeFloat = 1
    """The weight of the two paths that return to their input."""
    paired: NonNegativeFloat = 1
    """The weight of the two paths that end at the partner."""
    energy: NonNegativeFloat = 20
    """Pairs by class: the weight that makes a class's translations vary as its real examples do."""
    match: NonNegativeFloat = 1
    """The weight of picking each input's partner out of the microbatch, by the critic's embeddings."""


class Optimisation(Section):
    examples: ExampleCount = 160_000
    lr: LearningRate = 0.001
    muon_lr: MuonRate = 0
    beta1: Decay = 0.5
    """The decay of the gradients' mean."""
    weight_decay: NonNegativeFloat = 0
    """The coupled L2 penalty."""
    schedule: Schedule = "linear"
    ema: Averaging = 0.99


# The sections' defaults are what a stored run that lacks these options did.
_PAIRS = {"hold_out_ends": True, "in_model": False, "merge_labels": True}
_VOICES = {"pitch": 0.04, "speed": 0.3, "tone_db": 5, "noise": 0.2}


class CMCGANSettings(Settings):
    smallest_size = 9
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {
            "size": 16,
            "train": {"batch": 4, "microbatch": 2},
            "pairs": _PAIRS,
            "sound.bands": 16,
            "model": {"width": 4, "code": 8, "latent": 8},
            "loss": {"match": 0, "energy": 0},
            "optim": {"examples": 160, "lr": 0.0002},
            "log.every": 1,
        },
        "cpu": {
            "size": 32,
            "train.batch": 32,
            "pairs": _PAIRS,
            "sound": _VOICES,
            "model.sound_encoder": "pooled",
            "optim.muon_lr": 0.001,
        },
        "gpu": {
            "size": 64,
            "train.batch": 64,
            "pairs": _PAIRS,
            "sound": _VOICES | {"bands": 64},
            "model": {"width": 64, "code": 64, "latent": 100, "sound_encoder": "pooled"},
            "optim": {"examples": 2_000_000, "lr": 0.0004, "muon_lr": 0.0004, "ema": 0.998},
        },
        "paper": {
            "size": 128,
            "epochs": 200,
            "train.batch": 64,
            "pairs": _PAIRS | {"aspect": 1, "mirror": True},
            "sound": {"bands": 128, "range_db": 80, "jitter": 0},
            "model": {"width": 64, "code": 64, "latent": 100, "norm": "instance"},
            "loss": {"cycle": 2, "paired": 2, "match": 0, "energy": 0},
            "optim": {
                "lr": 0.0002,
                "beta1": 0.9,
                "weight_decay": 1e-5,
                "schedule": "constant",
                "ema": 0,
            },
        },
    }

    pairs: PairOptions = PairOptions()
    sound: Sound = Sound()
    model: Networks = Networks()
    loss: Losses = Losses()
    optim: Optimisation = Optimisation()

    def idle_options(self) -> dict[str, str]:
        idle = {"optim.weight_decay": "with --optim.muon-lr 0"} if self.optim.muon_lr else {}
        if not (self.pairs.hold_out or self.pairs.hold_out_pattern):
            idle["log.score_every"] = idle["pairs.hold_out_ends"] = "with --pairs.hold-out above 0"
        return idle | self.idle_length("optim.examples")
