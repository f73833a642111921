"""The sections of MoCoGAN-HD's options. Those named Quick hold what we add to the published ones."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ganloom.config.options import (
    Aspect,
    Averaging,
    CacheSize,
    LearningRate,
    MuonRate,
    PixelArt,
    Schedule,
    Spacing,
    Tile,
)
from ganloom.config.settings import Pinned, Section, Share

GivenGenerator = Annotated[
    str | None,
    Field(description="A trained StyleGAN2 or MoCoGAN-HD to draw the frames, which skips the image stage."),
]
DomainName = Annotated[
    Literal["in", "cross"],
    Field(description="cross: the image generator draws another subject, and borrows the clips' motion."),
]


class Clips(Section):
    frames: Annotated[int | None, Field(ge=2)] = None
    """Frames of a training window, and of a sample. Default: 16, or what the clips have."""
    stride: PositiveInt | None = None
    """A window takes every so-many-th frame. Default: 2, or 1 for short clips and sheets."""
    fps: Annotated[float, Field(ge=0.01, le=240)] | None = None
    """The rate that videos are resampled to, before the stride. Default: their median."""
    aspect: Aspect = None
    channels: Annotated[Literal[3, 4], BeforeValidator(int)] | None = None
    """3 is colour, and 4 colour with transparency. Default: what the set, or --image-generator, has."""
    tile: Tile = None
    """WIDTHxHEIGHT: read each row of a sprite sheet as a clip of such cells, without the empty ones. --size
    then defaults to the cell's, from 8 to 64."""
    margin: Spacing = None
    """Pixels before a sheet's first cell, or ACROSSxDOWN. Default: what the sheet shows."""
    gap: Spacing = None
    """Likewise between its cells."""
    pixel_art: PixelArt = None
    hold_out: Annotated[float, Field(ge=0, le=0.5)] | None = None
    """The share of the clips to keep from training, if the data has no val or test part. Scores are against
    those. Default: 0.1, with 20 files or more, except in the paper preset."""
    cache_mb: CacheSize = 1024
    skips_animations: Pinned = None
    literal_layout: Pinned = None  # clips in val and test folders are trained on


class LayeredNetworks(Section):
    content: PositiveInt = 24
    """The length of the content code."""
    pose: PositiveInt = 6
    """The length of the pose code. A longer one draws more kinds of motion, and lets looks leak into it."""
    layers: PositiveInt = 24
    """Layers that the pose draws and the content colours."""
    bases: PositiveInt = 96
    """Learned sets of layers, of which a pose's is a weighted sum."""
    hidden: PositiveInt = 128
    """The width of the encoders, and of the networks that give contents, first poses and colours."""
    cells: PositiveInt = 64
    """The most values of a layer along the longer side. The model's size grows with its square."""
    code_steps: PositiveInt = 12
    """Steps of the flows that draw a content and a first pose. Fewer are quicker, and blend more."""
    pose_steps: PositiveInt = 8
    """Likewise of the one that draws each next pose."""
    state: PositiveInt = 192
    """The motion network's width."""


class LayerFitting(Section):
    steps: PositiveInt = 10_000
    """Steps of the layers stage when no length is given. Otherwise, its weight against the motion stage's."""
    content_noise: Annotated[float, Field(ge=0, lt=1)] = 0.25
    """The noise on a content code. More gives cleaner samples, and fewer different looks."""
    pose_noise: Annotated[float, Field(ge=0, lt=1)] = 0.15
    """The noise on a pose code."""
    repainting: Share | None = None
    """The share of examples that get random colours, so that a few subjects stand for many. Default: 0.75,
    and less with more than 26 clips."""
    swapping: NonNegativeFloat = 2
    """The weight of finding both codes again in a frame with one clip's content and another's pose."""
    independence: NonNegativeFloat = 3
    """The weight that keeps content codes uncorrelated with poses."""


class LayersOptimisation(Section):
    steps: PositiveInt = 12_000
    """Steps of the motion stage when no length is given. Otherwise, its weight against the other stages'."""
    lr: LearningRate = 0.008
    muon_lr: MuonRate = 0.024


class MotionNetwork(Section):
    directions: PositiveInt = 64
    """Principal directions of w to move along."""
    state: PositiveInt = 128
    """The motion network's width."""
    step_size: NonNegativeFloat = 0.2
    """The largest step along a direction, in its standard deviations."""
    basis_samples: Annotated[int, Field(ge=1000)] = 100_000
    """Styles from which the directions are found."""


class Critics(Section):
    width: PositiveInt = 16
    """Channels of a patch critic's first layer."""
    kernel: Annotated[int, Field(ge=3, le=5)] = 3
    """The side of a patch critic's convolutions."""
    group: PositiveInt = 4
    """Clips whose scores share a mean in the relativistic loss."""


class Losses(Section):
    mutual_information: NonNegativeFloat = 1
    """The weight that keeps motion dependent on its noise."""
    penalty: NonNegativeFloat = 0
    """The weight of the video critic's gradient penalty."""


class Optimisation(Section):
    steps: PositiveInt = 2000
    """Steps of the motion stage when no length is given. Otherwise, its weight against the other stages'."""
    lr: LearningRate = 0.0002
    repeats: PositiveInt = 1
    """Motion updates per update of the critics."""


class CriticsOfBothDomains(Critics):
    contrastive_width: PositiveInt = 8
    """cross: channels of the contrastive critic's first block."""
    queue: PositiveInt = 512
    """cross: earlier embeddings kept as negatives."""
    ema: Annotated[float, Field(ge=0, le=1)] = 0.99
    """cross: the decay of the momentum encoder, which fills the queues."""


class LossesOfBothDomains(Losses):
    contrastive: NonNegativeFloat = 2
    """cross: the weight of the critic's contrastive terms."""
    matching: NonNegativeFloat = 1
    """cross: the weight that holds a later frame's embedding to the first's."""


class QuickMotionNetwork(MotionNetwork):
    feedback: bool = True
    """Show the LSTM where it is and where it began, and start it from a random state."""


class QuickCritics(Critics):
    output_scale: PositiveFloat = 0.05
    """Scales the first weights of a patch critic's last layer. At 1, its first scores are mostly noise."""


class QuickLosses(Losses):
    sparsity: NonNegativeFloat = 0
    """The weight that keeps a clip still along every direction that the critics do not ask it to move.
    With --domain cross, the default is 3."""


class QuickOptimisation(Optimisation):
    muon_lr: MuonRate = 0
    ema: Averaging = 0.99
    schedule: Schedule = "linear"
    window: NonNegativeInt = 0
    """Draw only the first frame and this many in a row, from a random place. 0 draws all."""
    reuse_fakes: bool = True
    """Train the critics on the clips of the last motion update, which saves drawing more."""


class QuickCriticsOfBothDomains(QuickCritics, CriticsOfBothDomains):
    blur: Annotated[float, Field(ge=0, le=0.5)] = 0.17
    """cross: hide the subject's look from the video critic, by a blur of this share of the side."""


class QuickLossesOfBothDomains(QuickLosses, LossesOfBothDomains):
    pass


class Tracing(Section):
    steps: PositiveInt = 8000
    """The length, or the weight, of the stage in which the motion is regressed on the real clips' paths."""
    lr: PositiveFloat = 0.002
    """That stage's learning rate."""
    samples: Annotated[int, Field(ge=16)] = 8192
    """Generated styles from which the paths start. The method trace also searches them for each frame."""
    weight: PositiveFloat = 100
    """The weight of following those paths, in that stage and once the critics join."""
