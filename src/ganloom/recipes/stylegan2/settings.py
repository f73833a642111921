"""StyleGAN2's options and presets."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ganloom.base.nested import flatten
from ganloom.config.options import Aspect, CacheSize, ExampleCount, LearningRate, Mirror, MuonRate, Schedule
from ganloom.config.resolve import validate
from ganloom.config.settings import Section, Settings, Share
from ganloom.weights.hub import DEFAULT_MAPS

LARGEST_TILE = 64  # pixels; larger ones train at this size unless --size says otherwise


def _tile(given: Any) -> str | None:
    if given is None:
        return None
    sides = re.fullmatch(r"\s*0*([1-9][0-9]*)\s*(?:[xX×*,]\s*0*([1-9][0-9]*)\s*)?", str(given).strip("()[]"))
    if not sides:
        raise ValueError(f"pictures.tile is {given}, but must be a width and a height, such as 32x32")
    return f"{sides[1]}x{sides[2] or sides[1]}"


class Pictures(Section):
    aspect: Aspect = None
    channels: Annotated[Literal[1, 3, 4], BeforeValidator(int)] | None = None
    """1 is grey, 3 colour, 4 colour with transparency. Default: what the set has."""
    labels: bool = False
    """Learn the classes that a metadata.csv or dataset.json lists, or else one for each sub-folder."""
    label_tables: bool = False
    """Let such a table overrule the sub-folders. Every preset turns this on."""
    merge_labels: bool = False
    """Make one class of names that differ only in how accents are encoded or, in a table, in case.
    Every preset turns this on."""
    hold_out: Annotated[float, Field(ge=0, le=0.5)] = 0
    """The share of each class to keep back for `evaluate --utility`; 0.1 in cpu and gpu with labels."""
    tile: Annotated[str | None, BeforeValidator(_tile)] = None
    """WIDTHxHEIGHT: slice sprite sheets into cells of this size, and drop the empty ones."""
    mirror: Mirror = False
    cache_mb: CacheSize = 1024


class Networks(Section):
    channel_base: PositiveInt = 512
    """A level of side r has this over r feature maps."""
    channel_max: PositiveInt = 64
    """But no more than this."""
    latent: PositiveInt = 128
    """The length of z and w."""
    mapping_layers: PositiveInt = 2
    """Layers from z to w."""
    clamp: PositiveFloat | None = None
    """Bound activations to this; 256 suits float16."""
    output_scale: PositiveFloat = 1
    """Scales the first weights of the output layers. At 1, the first pictures are far out of range."""


class Critic(Section):
    kind: Literal["residual", "projected"] = "residual"
    """StyleGAN2's own, or small heads on a frozen pretrained network."""
    group: PositiveInt = 4
    """residual: pictures per group of the deviation channel."""
    skips: bool = True
    """residual: keep the skip connections."""
    label_layers: NonNegativeInt = 0
    """residual: layers after the label's embedding."""
    backbone: str = "timm/resnet18.a1_in1k"
    """projected: the timm model."""
    backbone_weights: str | None = None
    """projected: its file, instead of downloading it."""
    head_width: PositiveInt = 16
    """projected: channels of the finest head; 64 in the paper."""
    head_lr: PositiveFloat = 0.0002
    """projected: Adam's learning rate for the heads."""


class Losses(Section):
    kind: Literal["logistic", "r3gan", "hinge"] = "logistic"
    """r3gan is relativistic, with R1 and R2 in every step."""
    gamma: NonNegativeFloat | None = None
    """The gradient penalty's weight. Default: gamma_scale × pixels / batch; 0 with a projected critic."""
    gamma_scale: NonNegativeFloat = 0.0002
    """Sets gamma for any size and batch."""
    penalty_every: PositiveInt = 16
    """Steps between gradient penalties, except with r3gan."""
    path_length: NonNegativeFloat = 0
    """The weight of the path-length penalty."""
    path_every: PositiveInt = 4
    """Steps between path-length penalties."""
    mixing: Share = 0
    """The share of samples whose finer styles come from a second latent."""


class Augmentation(Section):
    kind: Literal["ada", "diffaugment", "off"] = "diffaugment"
    """What is done to every picture that the critic sees."""
    colour: Share = 1
    """diffaugment: the strength of its changes of colour."""
    target: Share = 0.6
    """ada: the mean sign of the real scores to steer to."""
    ramp_examples: PositiveInt | None = None
    """ada: pictures for its probability to go from 0 to 1. Default: 500,000, or 100,000 with --init-from."""


class Optimisation(Section):
    examples: ExampleCount = 200_000
    lr: LearningRate = 0.0025
    muon_lr: MuonRate = 0
    schedule: Schedule = "linear"
    ema_examples: PositiveFloat | None = None
    """The half-life of the weight average that becomes the model. Default: 312.5 batches."""
    ema_ramp: NonNegativeFloat = 0.05
    """Cap the half-life at this share of the pictures seen. 0 sets no cap."""
    reuse_fakes: bool = True
    """Train the critic on the pictures of the generator's update, which saves a forward pass."""
    clip_fakes: Share = 0
    """Hide this share of what exceeds black or white from the critic, as saving a picture hides all."""


class Method(Section):
    """All that says how the generator is made, for recipes that train one as their first stage."""

    model: Networks = Networks()
    critic: Critic = Critic()
    loss: Losses = Losses()
    augment: Augmentation = Augmentation()
    optim: Optimisation = Optimisation()

    def idle_variants(self, prefix: str = "") -> dict[str, str]:
        owners = {
            ("critic", "residual"): ("group", "skips", "label_layers"),
            ("critic", "projected"): ("backbone*", "head_*"),
            ("augment", "ada"): ("target", "ramp_examples"),
            ("augment", "diffaugment"): ("colour",),
        }
        idle = (
            {} if self.loss.path_length else {f"{prefix}loss.path_every": f"with --{prefix}loss.path-length"}
        )
        if self.loss.kind == "r3gan":
            idle[f"{prefix}loss.penalty_every"] = "with another loss than r3gan"
        if self.loss.gamma is not None or self.critic.kind == "projected":
            idle[f"{prefix}loss.gamma_scale"] = "with the residual critic and no gamma"
        return idle | {
            f"{prefix}{section}.{option}": f"with --{prefix}{section}.kind {kind}"
            for (section, kind), options in owners.items()
            for option in options
            if getattr(self, section).kind != kind
        }


class Fitting(Section):
    share: Annotated[float, Field(ge=0, le=0.9)] = 0
    """The share of the run that first fits a code to each picture. Samples stay near those codes."""
    pictures: Annotated[int, Field(ge=1, le=16_384)] = 4096
    """The most that get a code. With more, each code is trained too seldom."""
    weight: NonNegativeFloat = 15
    """The weight of the reconstruction loss, once the critic has joined."""
    pixel_weight: NonNegativeFloat = 1
    """Of the pixels in that redrawing, beside the backbone's features."""
    backbone: str = DEFAULT_MAPS
    """The frozen timm model whose features are compared and criticised, or random."""
    backbone_weights: str | None = None
    """Its file, instead of downloading it."""


class Metrics(Section):
    backbone: str = "facebook/dinov2-small"
    """With --log.score-every: the network that gives features."""
    backbone_weights: str | None = None
    """Its file, instead of downloading it."""
    count: Annotated[int, Field(ge=4)] = 500
    """Samples per score."""


_PUBLISHED: dict[str, Any] = {
    "size": 256,
    "train.batch": 32,
    "model": {"channel_base": 32768, "channel_max": 512, "latent": 512, "mapping_layers": 8},
    "loss": {"path_length": 2, "mixing": 0.9},
    "augment.kind": "ada",
    "optim": {
        "examples": 25_000_000,
        "lr": 0.002,
        "schedule": "constant",
        "ema_ramp": 0,
        "reuse_fakes": False,
    },
}


FITTING_SHARE = 0.3
# What these presets add, unless options of the published training are chosen.
_FITTED: dict[str, dict[str, Any]] = {
    "cpu": {
        "fit.share": FITTING_SHARE,
        "train.batch": 16,
        "model": {"channel_base": 1024, "channel_max": 256, "latent": 128},
        "optim.ema_examples": 2500,
    },
    "gpu": {
        "fit": {"share": FITTING_SHARE, "pictures": 16_384},
        "model.latent": 128,
        "loss": {"path_length": 0, "mixing": 0},
        "augment.kind": "off",
        # Muon's rate is per entry, so a wider layer needs a lower one.
        "optim": {"lr": 0.004, "muon_lr": 0.016, "clip_fakes": 0.9},
    },
}
UNFITTED = ("critic.*", "loss.*", "augment.*", "optim.reuse_fakes")


class StyleGAN2Settings(Method, Settings):
    smallest_size = 8
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {
            "size": 16,
            "train": {"batch": 4, "microbatch": 2},
            "model": {"channel_base": 128, "channel_max": 8, "latent": 16},
            "critic.group": 2,
            "loss": {"path_length": 2, "mixing": 0.9, "penalty_every": 4},
            "optim.examples": 160,
            "log.every": 1,
        },
        "cpu": {
            "size": 32,
            "train.batch": 8,
            "model": {"latent": 64, "output_scale": 0.2},
            # A narrow generator loses to its critic at once under the published gamma.
            "loss": {"gamma_scale": 1 / 128, "penalty_every": 8},
            "augment.colour": 0.4,
            "optim": {"examples": 100_000, "lr": 0.004, "muon_lr": 0.024, "clip_fakes": 0.9},
        },
        "gpu": {
            "size": 128,
            "train.batch": 32,
            "model": {"channel_base": 16384, "channel_max": 512, "latent": 512, "output_scale": 0.2},
            "loss": {"path_length": 2, "mixing": 0.9},
            "augment": {"kind": "ada", "ramp_examples": 100_000},
            "optim.examples": 2_000_000,
        },
        "paper": _PUBLISHED,
    }

    pictures: Pictures = Pictures()
    fit: Fitting = Fitting()
    metrics: Metrics = Metrics()

    @classmethod
    def preset_values(cls, name: str, chosen: Mapping[str, Any]) -> dict[str, Any]:
        values = flatten(cls.presets[name])
        is_unfitted = any(fnmatchcase(option, pattern) for option in chosen for pattern in UNFITTED)
        share = chosen.get("fit.share", 0 if is_unfitted else FITTING_SHARE)
        if name in _FITTED and validate(Fitting, {"share": share}, {}).share:
            values |= flatten(_FITTED[name])
        named = {k: v for k, v in chosen.items() if k in ("pictures.labels", "pictures.tile")}
        pictures = validate(
            Pictures, {key.removeprefix("pictures."): value for key, value in named.items()}, {}
        )
        if pictures.tile:  # sprites train at their own size
            values["size"] = max(
                cls.smallest_size, min(LARGEST_TILE, max(map(int, pictures.tile.split("x"))))
            )
        values["pictures.label_tables"] = True  # runs stored without it went by their folders
        values["pictures.merge_labels"] = True  # and told all spellings apart
        return values | {"pictures.hold_out": 0.1} if pictures.labels and name in ("cpu", "gpu") else values

    @property
    def needed_side(self) -> int | None:
        return None if self.pictures.tile else self.size

    def idle_options(self) -> dict[str, str]:
        idle = self.idle_variants() | self.idle_length("optim.examples")
        if self.fit.share:
            idle = dict.fromkeys(UNFITTED, "with --fit.share 0") | self.idle_length("optim.examples")
        else:
            idle["fit.[!s]*"] = "with --fit.share"
        if self.fit.backbone == "random":
            idle["fit.backbone_weights"] = "with a timm backbone"
        if not self.pictures.labels:
            idle |= dict.fromkeys(
                ("critic.label_layers", "pictures.label_tables", "pictures.merge_labels"),
                "with --pictures.labels",
            )
        if self.pictures.tile and self.init_from:
            idle["pictures.aspect"] = "without --pictures.tile, when there is --init-from"
        return idle if self.log.score_every else idle | {"metrics.*": "with --log.score-every"}

    @model_validator(mode="after")
    def _critic_sees_all(self) -> Self:
        if self.critic.kind == "projected" and self.pictures.channels == 4:
            raise ValueError("the projected critic cannot see alpha, so give pictures.channels 3")
        return self
