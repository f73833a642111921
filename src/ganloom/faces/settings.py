"""The options that the face recipes share."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from ganloom.base.errors import InputError
from ganloom.config.options import CacheSize, ExampleCount, Mirror, MuonRate
from ganloom.config.settings import Pinned, Section, Settings, Training, files_in

Template = Literal["arcface", "views", "ffhq"]
Depths = tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]

# For presets. The margin and the scale grow with the number of people that a size is meant for.
TINY_RECOGNISER = {"width": 4, "length": 16, "examples": 160, "lr": 0.0001, "muon_lr": 0.0001}
LARGE_RECOGNISER = {
    "width": 64,
    "depths": [2, 2, 2, 2],
    "length": 512,
    "batch_norm": True,  # which the large presets' microbatches allow
    "scale": 32,
    "margin": 0.4,
    "examples": 5_000_000,
    "lr": 0.001,
    "muon_lr": 0.0003,
}


class FaceOptions(Section):
    template: Template = "arcface"
    """How the pictures were aligned, as in `ganloom faces align`. The model aligns new photos alike."""
    hold_out: Annotated[float, Field(ge=0, le=0.5)] = 0.2
    """The share of the people, up to 500, to keep from training, for `evaluate`."""
    mirror: Mirror = True
    cache_mb: CacheSize = 1024
    literal_layout: Pinned = None  # train and val are folders like any other


class RecogniserBase(Section):
    width: PositiveInt = 16
    """Channels of the IResNet's first layer."""
    depths: Depths = (1, 1, 1, 1)
    """Blocks in each of its four layers, such as [3,4,14,3] for IResNet-50."""
    length: PositiveInt = 64
    """The length of an identity vector."""
    scale: PositiveFloat = 12
    """s, the factor from cosines to logits. Few people need a small one."""
    margin: Annotated[float, Field(ge=0, le=1)] = 0.3
    """m, in radians. It grows from 0 over the first quarter of training."""
    examples: ExampleCount = 32_000
    lr: PositiveFloat = 0.003
    """Its learning rate, which falls to 0 along a cosine."""


class Recogniser(RecogniserBase):
    """Those of ArcFace's method `augmented`, which also trains the other recipes' own encoders."""

    batch_norm: bool = False
    """Use batch norms, as published, and not group norms. They need microbatches of about 16 or more."""
    augment: Annotated[float, Field(ge=0, le=2)] = 1
    """The strength of affine and colour jitter, blur, noise and random erasing."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """sgd has momentum 0.9 and weight decay 0.0005, as published."""
    muon_lr: MuonRate = 0.002

    def idle_options(self) -> dict[str, str]:
        return {"recogniser.muon_lr": "with --recogniser.optimizer adam"} if self.optimizer == "sgd" else {}


class FaceSettings(Settings):
    data_options = ("faces.template", "faces.hold_out", "faces.mirror")

    faces: FaceOptions = FaceOptions()

    @model_validator(mode="after")
    def _fits_the_networks(self) -> Self:
        if self.size is not None and self.size % 16:
            raise ValueError(f"size is {self.size}, and the face recipes need a multiple of 16")
        return self


def require_batch_statistics(batch_norm: bool, train: Training) -> None:
    if batch_norm and train.microbatch == 1:
        raise InputError("The recogniser's batch norms need a train.microbatch above 1. Raise it.")


class FaceGeneratorSettings(FaceSettings):
    model_options: ClassVar[tuple[str, ...]] = ("identity_encoder",)

    identity_encoder: str | tuple[str, ...] | None = None
    """A pretrained recogniser: an ArcFace or SFace file, dlib's .dat, or a ganloom face model. Repeat it for
    several. Default: that of `ganloom faces setup`. Without one, or with none, the run trains its own."""
    recogniser: Section = Section()  # which each method declares

    @property
    def adds_own_encoder(self) -> bool:
        """Whether the run trains an encoder even beside pretrained ones."""
        return False

    @property
    def trains_encoder(self) -> bool:
        return not self.identity_encoder or self.adds_own_encoder

    @property
    def encoder_files(self) -> tuple[str, ...]:
        return files_in(self.identity_encoder)

    def notes(self) -> list[str]:
        from ganloom.faces.installed import is_installed_copy  # which imports torch

        return [
            f"Identity encoder: {Path(file).name}, from `ganloom faces setup`. "
            "To train one instead, give --identity-encoder none."
            for file in self.encoder_files
            if is_installed_copy(file)
        ]

    def idle_options(self) -> dict[str, str]:
        if self.init_from:
            names = ("identity_encoder", "own_encoder", "recogniser")
            return dict.fromkeys(names, "without --init-from, whose encoder is kept")
        if not self.trains_encoder:
            return {"recogniser": "when the run trains an encoder, as with --identity-encoder none"}
        idle = {} if self.identity_encoder else {"own_encoder": "with a pretrained encoder"}
        return idle | (self.recogniser.idle_options() if isinstance(self.recogniser, Recogniser) else {})

    @model_validator(mode="before")
    @classmethod
    def _keep_the_sources_encoder(cls, values: Any) -> Any:
        """A generator works only with the encoder that it was trained with."""
        given = _one_or_several(values.get("identity_encoder"))
        if values.get("init_from") and values.get("own_encoder"):  # a config's files lack the trained part
            return values | {"identity_encoder": values["init_from"], "own_encoder": False}
        return values | {"identity_encoder": given or values.get("init_from")}


class OwnEncoderSettings(FaceGeneratorSettings):
    own_encoder: bool = True
    """Train an encoder on these people even if pretrained ones are given, and use it beside them."""

    @property
    def adds_own_encoder(self) -> bool:
        return self.own_encoder


def _one_or_several(value: Any) -> str | tuple[str, ...] | None:
    """A single file is plain text, and not a list of one."""
    given = value if isinstance(value, list | tuple) else [value]
    files = tuple(file for file in given if file not in (None, "", "none"))
    if not all(isinstance(file, str) for file in files):
        raise ValueError(f"identity_encoder is {value!r}, but must be a path, a list of paths, or none")
    if files and len(files) < len(given):
        raise ValueError("identity_encoder names both a file and none; give only one or the other")
    return files if len(files) > 1 else next(iter(files), None)
