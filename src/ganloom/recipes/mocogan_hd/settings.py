"""MoCoGAN-HD's options and presets."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ganloom.base.nested import flatten
from ganloom.config.options import Aspect, CacheSize, LearningRate, MuonRate, Schedule
from ganloom.config.resolve import validate
from ganloom.config.settings import Section, Settings
from ganloom.recipes.stylegan2.options import AdversarialOptions, Fitting
from ganloom.recipes.stylegan2.settings import PublishedSettings, StyleGAN2Settings


class Clips(Section):
    frames: Annotated[int, Field(ge=2)] = 16
    """Frames of a training window."""
    stride: PositiveInt = 2
    """A window takes every so-many-th frame."""
    fps: Annotated[float, Field(ge=0.01, le=240)] | None = None
    """The rate that videos are resampled to, before the stride. Default: their median."""
    animations: bool = False
    """Read animated WebP, PNG and AVIF files as clips. Every preset turns this on."""
    aspect: Aspect = None
    cache_mb: CacheSize = 1024


class MotionNetwork(Section):
    directions: PositiveInt = 64
    """Principal directions of w to move along."""
    state: PositiveInt = 128
    """The LSTM's width."""
    step_size: NonNegativeFloat = 0.2
    """The largest step along a direction, in its standard deviations."""
    feedback: bool = False
    """Show the LSTM where it is and where it began, and start it from a random state."""
    basis_samples: Annotated[int, Field(ge=1000)] = 100_000
    """Styles from which the directions are found."""


class Tracing(Section):
    steps: NonNegativeInt = 0
    """The length, or the weight, of a stage in which the motion follows the real clips' paths. 0 has none."""
    lr: PositiveFloat = 0.002
    """That stage's learning rate."""
    samples: Annotated[int, Field(ge=16)] = 8192
    """Generated pictures to search for each frame's nearest match."""
    weight: PositiveFloat = 100
    """The weight of following those paths, in that stage and once the critics join."""


class Critics(Section):
    width: PositiveInt = 16
    """Channels of a patch critic's first layer."""
    kernel: Annotated[int, Field(ge=3, le=5)] = 3
    """The side of a patch critic's convolutions."""
    output_scale: PositiveFloat = 1
    """Scales the first weights of a patch critic's last layer. At 1, its first scores are mostly noise."""
    group: PositiveInt = 4
    """Clips whose scores share a mean in the relativistic loss."""
    blur: Annotated[float, Field(ge=0, le=0.5)] = 0
    """cross: hide the subject's look from the video critic, by a blur of this share of the side."""
    contrastive_width: PositiveInt = 8
    """cross: channels of the contrastive critic's first block."""
    queue: PositiveInt = 512
    """cross: earlier embeddings kept as negatives."""
    ema: Annotated[float, Field(ge=0, le=1)] = 0.99
    """cross: the decay of the copy that fills the queues."""


class Losses(Section):
    mutual_information: NonNegativeFloat = 1
    """The weight that keeps motion dependent on its noise."""
    sparsity: NonNegativeFloat = 0
    """The weight that keeps a clip still along every direction that the critics do not ask it to move."""
    penalty: NonNegativeFloat = 0
    """The weight of the video critic's gradient penalty."""
    contrastive: NonNegativeFloat = 2
    """cross: the weight of the critic's contrastive terms."""
    matching: NonNegativeFloat = 1
    """cross: the weight that holds a later frame's embedding to the first's."""


class Optimisation(Section):
    steps: PositiveInt = 2000
    """Steps of the motion stage when no length is given. Otherwise, its weight against the image stage's."""
    lr: LearningRate = 0.001
    muon_lr: MuonRate = 0
    ema: Annotated[float, Field(ge=0, lt=1)] = 0
    """The decay of the motion network's weight average, which becomes the model. 0 keeps none."""
    schedule: Schedule = "linear"
    repeats: PositiveInt = 1
    """Motion updates per update of the critics."""
    window: NonNegativeInt = 0
    """Draw only the first frame and this many in a row, from a random place. 0 draws all."""
    reuse_fakes: bool = True
    """Train the critics on the clips of the last motion update, which saves drawing more."""


class Images(AdversarialOptions):
    fit: Fitting = Fitting()


def _image(preset: str, **changes: Any) -> dict[str, Any]:
    """What StyleGAN2's preset of that name says about the method."""
    return _method(flatten(PublishedSettings.presets[preset]) | flatten(changes))


def _method(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name.partition(".")[0] in Images.model_fields}


# What `cpu` and `gpu` add last, if the critics alone must teach the motion.
_UNTRACED: dict[str, Any] = {
    "model": {"state": 64, "step_size": 0.5, "feedback": True},
    "critic.output_scale": 0.05,
    "loss.sparsity": 4,
    "optim": {"steps": 3000, "lr": 0.002, "muon_lr": 0.002, "ema": 0.99, "window": 0},
}

_CROSS: dict[str, Any] = {"critic.blur": 0.17, "loss.sparsity": 3}
# What they add if they fit codes, as StyleGAN2's do unless options of the published training are chosen.
_FITTED: dict[str, Any] = {
    "image.fit.share": 0.5,
    "image.model": {"channel_base": 1024, "channel_max": 128},
    "image.optim": {"examples": 48_000, "ema_examples": 2500},
    "model": {"state": 256, "step_size": 2, "basis_samples": 20_000, "feedback": True},
    "trace": {"steps": 3000, "lr": 0.003},
    "critic.output_scale": 0.05,
    "optim": {"steps": 1200, "muon_lr": 0.0002, "ema": 0.99},
}
# Of those, what is a matter of size. Here `gpu` keeps its own values.
_SIZES = ("image.model.", "image.optim.", "model.state", "model.basis_samples", "trace.steps", "optim.steps")
WIDER_RATE = 0.4  # on Muon's rate, which is per entry, for `gpu`'s critics of four times the width


class MoCoGANSettings(Settings):
    smallest_size = 8
    model_options = ("image_generator",)
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {
            "size": 16,
            "train": {"batch": 4, "microbatch": 2},
            "clips.frames": 4,
            "image": _image("tiny", optim={"examples": 80}),
            "model": {"directions": 6, "state": 6, "basis_samples": 1000},
            "critic": {"width": 4, "group": 2, "contrastive_width": 4, "queue": 32},
            "loss.penalty": 10,
            "optim": {"steps": 20, "lr": 0.0002},
            "log.every": 1,
        },
        "cpu": {
            "size": 64,
            "train.batch": 8,
            "image": _image("cpu"),
            "model.step_size": 0.8,
            "trace.steps": 8000,
            "optim": {"steps": 600, "lr": 0.0002, "window": 4},
        },
        "gpu": {
            "size": 128,
            "train.batch": 16,
            "image": _image("gpu", optim={"examples": 1_000_000}),
            "model": {"directions": 384, "state": 384, "step_size": 0.8},
            "trace.steps": 15_000,
            "critic": {"width": 64, "group": 16, "contrastive_width": 32, "queue": 4096, "ema": 0.999},
            "optim": {"steps": 30_000, "lr": 0.0002, "window": 8},
        },
        "paper": {
            "size": 128,
            "train.batch": 16,
            "clips.aspect": 1,
            "image": _image("paper"),
            "model": {"directions": 384, "state": 384, "basis_samples": 1_000_000},
            "critic": {"width": 64, "kernel": 4, "group": 16},
            "critic.contrastive_width": 96,
            "critic.queue": 4096,
            "critic.ema": 0.999,
            "loss.penalty": 10,
            "optim": {"steps": 60_000, "lr": 0.0001, "schedule": "constant"},
            "optim.repeats": 5,
            "optim.reuse_fakes": False,
        },
    }

    image_generator: str | None = None
    """A trained StyleGAN2 or MoCoGAN-HD to take the pictures from, which skips the image stage."""
    domain: Literal["in", "cross"] = "in"
    """cross: the image generator draws something else than the clips show, and borrows their motion."""
    clips: Clips = Clips()
    image: Images = Images()
    model: MotionNetwork = MotionNetwork()
    trace: Tracing = Tracing()
    critic: Critics = Critics()
    loss: Losses = Losses()
    optim: Optimisation = Optimisation()

    @classmethod
    def preset_values(cls, name: str, chosen: Mapping[str, Any]) -> dict[str, Any]:
        values = flatten(cls.presets[name]) | {"clips.animations": True}  # stored runs skipped them
        if name not in ("cpu", "gpu"):
            return values
        of_images = {key.removeprefix("image."): v for key, v in chosen.items() if key.startswith("image.")}
        images = {} if chosen.get("image_generator") else StyleGAN2Settings.preset_values(name, of_images)
        is_fitted, is_cross = "fit.share" in images, chosen.get("domain") == "cross"
        added = flatten(_FITTED) if is_fitted else {}
        if is_cross or not validate(Tracing, {"steps": chosen.get("trace.steps", 1)}, {}).steps:
            added |= flatten(_UNTRACED) | (_CROSS if is_cross else {})
        if name == "cpu":
            return values | added
        added = {key: value for key, value in added.items() if not key.startswith(_SIZES)}
        if "optim.muon_lr" in added:
            added["optim.muon_lr"] *= WIDER_RATE
        method = {f"image.{key}": value for key, value in _method(images).items() if key != "optim.examples"}
        return values | method | added

    @model_validator(mode="after")
    def _has_a_generator_to_move(self) -> Self:
        if self.domain == "cross" and not self.image_generator:
            raise ValueError("domain cross needs --image-generator, the model that is to borrow the motion")
        return self

    @property
    def is_traced(self) -> bool:
        return self.domain == "in" and self.trace.steps > 0

    def idle_options(self) -> dict[str, str]:
        idle = self.image.idle_variants("image.") | self.idle_length("optim.steps", is_shared=True)
        if self.image.fit.share:
            idle |= {f"image.{name}": "with --image.fit.share 0" for name in ("critic", "loss", "augment")}
        else:
            idle["image.fit.[!s]*"] = "with --image.fit.share"
        if self.image_generator:
            idle |= dict.fromkeys(("image.*", "clips.aspect"), "without --image-generator")
        if self.domain == "in":
            of_cross = ("*.contrastive*", "critic.blur", "critic.queue", "critic.ema", "loss.matching")
            idle |= dict.fromkeys(of_cross, "with --domain cross")
        if not self.is_traced:
            names = ("trace.lr", "trace.samples", "trace.weight", "trace.steps" * (self.domain == "cross"))
            idle |= dict.fromkeys(names, "with --domain in and --trace.steps")
        return idle

    def for_images(self) -> StyleGAN2Settings:
        return StyleGAN2Settings(
            size=self.size, train=self.train, init_from=self.init_from, device=self.device, **dict(self.image)
        )
