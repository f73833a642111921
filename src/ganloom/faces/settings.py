"""The options that the face recipes share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from ganloom.config.options import CacheSize, ExampleCount, Mirror, MuonRate
from ganloom.config.settings import Section, Settings, files_in

Template = Literal["arcface", "views", "ffhq"]
Depths = tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]

TINY_RECOGNISER = {"width": 4, "length": 16, "examples": 160, "lr": 0.0001, "muon_lr": 0}
LARGE_RECOGNISER = {
    "width": 64,
    "depths": [2, 2, 2, 2],
    "length": 512,
    "batch_norm": True,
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
    examples: ExampleCount = 32_000
    optimizer: Literal["adam", "sgd"] = "adam"
    """sgd has momentum 0.9 and weight decay 0.0005, as published."""
    lr: PositiveFloat = 0.003
    """Its learning rate, which falls to 0 along a cosine."""
    muon_lr: MuonRate = 0.002


class FaceSettings(Settings):
    faces: FaceOptions = FaceOptions()
    recogniser: Recogniser = Recogniser()

    def idle_options(self) -> dict[str, str]:
        is_sgd = self.recogniser.optimizer == "sgd"
        return {"recogniser.muon_lr": "with --recogniser.optimizer adam"} if is_sgd else {}

    @model_validator(mode="after")
    def _fits_the_networks(self) -> Self:
        if self.size is not None and self.size % 16:
            raise ValueError(f"size is {self.size}, and the face recipes need a multiple of 16")
        if (
            self.recogniser.batch_norm
            and self.train.microbatch == 1
            and getattr(self, "trains_encoder", True)
        ):
            raise ValueError("recogniser.batch_norm needs a train.microbatch above 1")
        return self


class FaceGeneratorSettings(FaceSettings):
    model_options: ClassVar[tuple[str, ...]] = ("identity_encoder",)

    identity_encoder: str | tuple[str, ...] | None = None
    """A pretrained recogniser: an ArcFace or SFace file, dlib's .dat, or a ganloom face model. Repeat it for
    several. Default: that of `ganloom faces setup`. Without one, or with none, the run trains its own."""
    own_encoder: bool = False
    """Train an encoder on these people even if pretrained ones are given, and use it beside them."""

    @property
    def trains_encoder(self) -> bool:
        return not self.identity_encoder or self.own_encoder

    @property
    def encoder_files(self) -> tuple[str, ...]:
        return files_in(self.identity_encoder)

    @classmethod
    def preset_values(cls, name: str, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """With the set-up encoder, unless the options say anything of the encoder themselves."""
        from ganloom.faces.installed import installed  # which imports torch

        values = super().preset_values(name, chosen)
        wants_only_its_own = any(option.startswith("recogniser.") for option in chosen) and not (
            values.get("own_encoder") or "own_encoder" in chosen
        )
        is_decided = chosen.get("init_from") or "identity_encoder" in chosen or wants_only_its_own
        encoder = None if is_decided else installed("encoder")
        return {"identity_encoder": str(encoder)} | values if encoder else values

    def notes(self) -> list[str]:
        from ganloom.faces.installed import is_installed_copy

        return [
            f"Identity encoder: {Path(file).name}, from `ganloom faces setup`. "
            "To train one instead, give --identity-encoder none."
            for file in self.encoder_files
            if is_installed_copy(file)
        ]

    def idle_options(self) -> dict[str, str]:
        if self.init_from:
            names = ("identity_encoder", "own_encoder", "recogniser.*")
            return dict.fromkeys(names, "without --init-from, whose encoder is kept")
        if not self.trains_encoder:
            return {"recogniser.*": "without --identity-encoder, or with --own-encoder true"}
        idle = {} if self.identity_encoder else {"own_encoder": "with a pretrained encoder"}
        return super().idle_options() | idle

    @model_validator(mode="before")
    @classmethod
    def _keep_the_sources_encoder(cls, values: Any) -> Any:
        """A generator works only with the encoder that it was trained with."""
        given = _one_or_several(values.get("identity_encoder"))
        if values.get("init_from") and values.get("own_encoder"):  # a config's files lack the trained part
            return values | {"identity_encoder": values["init_from"], "own_encoder": False}
        return values | {"identity_encoder": given or values.get("init_from")}


def _one_or_several(value: Any) -> str | tuple[str, ...] | None:
    """A single file is always text, as stored runs have it."""
    given = value if isinstance(value, list | tuple) else [value]
    files = tuple(file for file in given if file not in (None, "", "none"))
    if not all(isinstance(file, str) for file in files):
        raise ValueError(f"identity_encoder is {value!r}, but must be a path, a list of paths, or none")
    if files and len(files) < len(given):
        raise ValueError("identity_encoder names both a file and none; give only one or the other")
    return files if len(files) > 1 else next(iter(files), None)
