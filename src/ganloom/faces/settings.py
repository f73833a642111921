"""The options that the face recipes share."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ganloom.config.settings import Section, Settings

Template = Literal["arcface", "views", "ffhq"]
Depths = tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]

TINY_RECOGNISER = {"width": 4, "length": 16, "examples": 160, "rate": 0.0001, "muon_rate": 0}
LARGE_RECOGNISER = {
    "width": 64,
    "depths": [2, 2, 2, 2],
    "length": 512,
    "batch_norm": True,
    "scale": 32,
    "margin": 0.4,
    "examples": 5_000_000,
    "rate": 0.001,
    "muon_rate": 0.0003,
}


class FaceOptions(Section):
    template: Template = "arcface"
    """How the pictures were aligned, as in `ganloom faces align`. The model aligns new photos alike."""
    hold_out: Annotated[float, Field(ge=0, le=0.5)] = 0.2
    """The share of the people, up to 500, to keep from training, for `evaluate`."""
    mirror: bool = True
    """Also train on left-right mirror images."""
    cache_mb: NonNegativeInt = 1024
    """Keep the pictures in memory if they fit in this."""


class Recogniser(Section):
    width: PositiveInt = 16
    """Channels of the IResNet's first layer."""
    depths: Depths = (1, 1, 1, 1)
    """Blocks in each of its four layers, such as [3,4,14,3] for IResNet-50."""
    length: PositiveInt = 64
    """The length of an identity vector."""
    batch_norm: bool = False
    """Use batch norms, as published. They work best with microbatches of 16 or more."""
    scale: PositiveFloat = 12
    """s, the factor from cosines to logits. Few people need a small one."""
    margin: Annotated[float, Field(ge=0, le=1)] = 0.3
    """m, in radians. It grows from 0 over the first quarter of training."""
    augment: Annotated[float, Field(ge=0, le=2)] = 1
    """How strongly pictures are moved, recoloured, blurred and covered."""
    examples: PositiveInt = 32_000
    """Pictures to show it, when no length is given."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """sgd has momentum 0.9 and weight decay 0.0005, as published."""
    rate: PositiveFloat = 0.003
    """Its learning rate, which falls to 0 along a cosine."""
    muon_rate: NonNegativeFloat = 0.002
    """With adam: train weight matrices with Muon at this rate. At 0, Adam trains them like the rest."""


class FaceSettings(Settings):
    faces: FaceOptions = FaceOptions()
    recogniser: Recogniser = Recogniser()

    def idle_options(self) -> dict[str, str]:
        is_sgd = self.recogniser.optimizer == "sgd"
        return {"recogniser.muon_rate": "with --recogniser.optimizer adam"} if is_sgd else {}

    @model_validator(mode="after")
    def _fits_the_networks(self) -> Self:
        if self.size is not None and self.size % 16:
            raise ValueError(f"size is {self.size}, and the face recipes need a multiple of 16")
        if (
            self.recogniser.batch_norm
            and self.train.microbatch == 1
            and not getattr(self, "identity_encoder", None)
        ):
            raise ValueError("recogniser.batch_norm needs a train.microbatch above 1")
        return self


class FaceGeneratorSettings(FaceSettings):
    model_options: ClassVar[tuple[str, ...]] = ("identity_encoder",)

    identity_encoder: str | None = None
    """A pretrained recogniser: an ArcFace file, dlib's .dat, or a ganloom face model. Default: train one."""

    def idle_options(self) -> dict[str, str]:
        if self.identity_encoder:
            idle = (
                {"identity_encoder": "without --init-from, whose encoder is kept"} if self.init_from else {}
            )
            return idle | {"recogniser.*": "without --identity-encoder and --init-from"}
        return super().idle_options()

    @model_validator(mode="before")
    @classmethod
    def _keep_the_sources_encoder(cls, values: Any) -> Any:
        """A generator works only with the encoder that it was trained with."""
        return values | {"identity_encoder": values.get("identity_encoder") or values.get("init_from")}


class ArcFaceSettings(FaceSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {
            "size": 16,
            "train": {"batch": 4, "microbatch": 2},
            "recogniser": TINY_RECOGNISER,
            "log.every": 1,
        },
        "cpu": {"size": 64, "train.batch": 32},
        "gpu": {"size": 112, "train": {"batch": 128, "workers": 8}, "recogniser": LARGE_RECOGNISER},
        "paper": {
            "size": 112,
            "epochs": 26,
            "train": {"batch": 512, "microbatch": 128, "workers": 8},
            "recogniser": LARGE_RECOGNISER
            | {"depths": [3, 4, 14, 3], "scale": 64, "margin": 0.5, "augment": 0}
            | {"optimizer": "sgd", "rate": 0.1},
        },
    }

    def idle_options(self) -> dict[str, str]:
        return super().idle_options() | self.idle_length("recogniser.examples")
