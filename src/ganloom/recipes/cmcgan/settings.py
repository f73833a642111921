"""CMCGAN's options, presets and methods."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt

from ganloom.config.citing import conference_paper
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
from ganloom.config.settings import PUBLISHED, Decay, Method, Pinned, Section, Settings, Share

TranslationCount = Annotated[int, Field(ge=2, le=100_000, description="How many samples to score.")]
DynamicRange = Annotated[float, Field(ge=10, le=160, description="Decibels from silence to full scale.")]
Jitter = Annotated[
    float,
    Field(
        ge=0, le=0.5, description="Shift sounds in time by up to this share of their length while training."
    ),
]
CycleWeight = Annotated[
    NonNegativeFloat, Field(description="The weight of the two paths that return to their input.")
]
PairedWeight = Annotated[
    NonNegativeFloat, Field(description="The weight of the two paths that end at the partner.")
]
Beta1 = Annotated[Decay, Field(description="The decay of the gradients' mean.")]
WeightDecay = Annotated[NonNegativeFloat, Field(description="The coupled L2 penalty.")]


class PairOptions(Section):
    by_class: bool = False
    """Pair any picture with any sound of its folder, even where names happen to match."""
    merge_labels: bool = True
    """Make one class of a table's labels that differ only in case."""
    hold_out: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    """The share of each class's recordings to keep from training, for `evaluate`."""
    hold_out_pattern: str | None = None
    """Keep the files that match this from training instead, such as '*_lucas_*' for one speaker."""
    hold_out_ends: bool = True
    """Where videos are too few to hold out whole ones, keep that share at the end of each from training."""
    in_model: bool = False
    """Put ten real pairs, and the names of the classes, into the model file."""
    literal_layout: Pinned = None
    """Pass over tables that are not understood, and take splits only from lists and plain folders."""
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
    range_db: DynamicRange = 70
    jitter: Jitter = 0.1


class NetworkSizes(Section):
    width: PositiveInt = 16
    """Channels of the first layers."""
    code: PositiveInt = 32
    """The length of what an encoder passes to its decoder."""
    latent: PositiveInt = 32
    """The length of z."""
    labels: bool = False
    """Give the generators the class. They then need it for every translation, and may ignore their input."""


class Networks(NetworkSizes):
    norm: Literal["instance", "layer"] = "layer"
    """Normalise each map by itself, as published, or a layer's maps together."""
    sound_encoder: Literal["strided", "pooled"] = "pooled"
    """For pictures from sounds: the published one, or one that max-pools over time."""


class Losses(Section):
    cycle: CycleWeight = 1
    paired: PairedWeight = 1


class Optimisation(Section):
    examples: ExampleCount = 160_000
    lr: LearningRate = 0.001
    beta1: Beta1 = 0.5
    weight_decay: WeightDecay = 0


class CMCGANSettings(Settings):
    smallest_size = 9
    data_options = (
        *(f"pairs.{name}" for name in ("mirror", "by_class", "merge_labels")),
        *(f"sound.{name}" for name in ("jitter", "pitch", "speed", "tone_db", "noise")),
    )
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {
            "size": 16,
            "train": {"batch": 4, "microbatch": 2},
            "sound.bands": 16,
            "model": {"width": 4, "code": 8, "latent": 8},
            "optim.examples": 160,
            "log.every": 1,
        },
        "cpu": {"size": 32},
        "gpu": {
            "size": 64,
            "train.batch": 64,
            "sound.bands": 64,
            "model": {"width": 64, "code": 64, "latent": 100},
            "optim.examples": 2_000_000,
        },
    }

    keeps_real_pairs: Pinned = None
    """As pairs.in_model, for a run whose model holds them although nobody asked for that."""
    pairs: PairOptions = PairOptions()
    sound: Sound = Sound()
    model: NetworkSizes = NetworkSizes()
    loss: Losses = Losses()
    optim: Optimisation = Optimisation()

    def idle_options(self) -> dict[str, str]:
        idle = self.idle_length("optim.examples")
        if not (self.pairs.hold_out or self.pairs.hold_out_pattern):
            idle["log.score_every"] = idle["pairs.hold_out_ends"] = "with --pairs.hold-out above 0"
        return idle


class AugmentedSound(Sound):
    pitch: Annotated[float, Field(ge=0, le=0.5)] = 0.04
    """Move the sounds that pictures are made from up or down by up to this share of the bands."""
    speed: Annotated[float, Field(ge=0, le=2)] = 0.3
    """Make them faster or slower by up to this share."""
    tone_db: Annotated[float, Field(ge=0, le=40)] = 5
    """Raise and lower their bands by about this many decibels, as another microphone would."""
    noise: Share = 0.2
    """Add noise to half of them, up to this share of the way from silence to full scale."""


class MatchingLosses(Losses):
    energy: NonNegativeFloat = 20
    """Pairs by class: the weight of the energy score, which makes translations vary as real examples do."""
    match: NonNegativeFloat = 1
    """The weight of InfoNCE, which picks each input's partner out of the microbatch."""


class MatchingOptimisation(Optimisation):
    muon_lr: MuonRate = 0.001
    schedule: Schedule = "linear"
    ema: Averaging = 0.99


class MatchingSettings(CMCGANSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {"optim": {"lr": 0.0002, "muon_lr": 0.0002}},
        "cpu": {"train.batch": 32, "optim": {"lr": 0.002, "muon_lr": 0.002}},
        "gpu": {"optim": {"lr": 0.001, "muon_lr": 0.001, "ema": 0.998}},
    }

    sound: AugmentedSound = AugmentedSound()
    model: Networks = Networks()
    loss: MatchingLosses = MatchingLosses()
    optim: MatchingOptimisation = MatchingOptimisation()

    def idle_options(self) -> dict[str, str]:
        idle = {"optim.weight_decay": "with --optim.muon-lr 0"} if self.optim.muon_lr else {}
        return super().idle_options() | idle


class PublishedPairs(PairOptions):
    mirror: Mirror = True


class PublishedSound(Sound):
    range_db: DynamicRange = 80
    jitter: Jitter = 0


class PublishedLosses(Losses):
    cycle: CycleWeight = 2
    paired: PairedWeight = 2


class PublishedOptimisation(Optimisation):
    lr: LearningRate = 0.0002
    beta1: Beta1 = 0.9
    weight_decay: WeightDecay = 1e-5


class PublishedSettings(CMCGANSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "cpu": {"train.batch": 8},  # at the published rate, it needs many updates more than large ones
        "paper": {
            "size": 128,
            "epochs": 200,
            "train.batch": 64,
            "pairs.aspect": 1,
            "sound.bands": 128,
            "model": {"width": 64, "code": 64, "latent": 100},
        },
    }

    pairs: PublishedPairs = PublishedPairs()
    sound: PublishedSound = PublishedSound()
    loss: PublishedLosses = PublishedLosses()
    optim: PublishedOptimisation = PublishedOptimisation()


PAPER = "Hao et al., CMCGAN: A Uniform Framework for Cross-Modal Visual-Audio Mutual Generation, AAAI 2018"
CMCGANSettings.papers = (
    conference_paper(
        "hao2018cmcgan",
        "CMCGAN: A Uniform Framework for Cross-Modal Visual-Audio Mutual Generation",
        "Hao, Wangli; Zhang, Zhaoxiang; Guan, He",
        "AAAI Conference on Artificial Intelligence",
        2018,
    ),
)
CMCGANSettings.methods = (
    Method(
        name="matching",
        recipe=f"{__package__}.methods.matching:Matching",
        settings=MatchingSettings,
        summary="Also matches each input with its partner, and each class's translations with its examples.",
        paper=PAPER,
        departures=(
            "those of published",
            "an InfoNCE term",
            "an energy score, where pairs share only a class",
            "a sound encoder that pools over time, on augmented sounds",
            "for such pairs, the paths aim at the direct translations",
            "the generators step first",
            "layer norm, Muon and a weight average",
        ),
    ),
    Method(
        name=PUBLISHED,
        recipe=f"{__package__}.methods.published:Published",
        settings=PublishedSettings,
        summary="Four generators, a critic of pairs, and a consistency loss along four paths.",
        paper=PAPER,
        departures=(
            "details follow a third party's trainer, with its encoders, mismatches and pixel range corrected",
            "the generators get the class only with --model.labels",
        ),
    ),
)
