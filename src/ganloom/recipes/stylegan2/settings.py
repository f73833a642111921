"""StyleGAN2's methods, each with its settings and presets."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from ganloom.config.citing import conference_paper
from ganloom.config.options import Aspect, CacheSize, Mirror, PixelArt, Spacing, Tile, ValueRange
from ganloom.config.settings import PUBLISHED, Method, Pinned, Section, Settings
from ganloom.recipes.stylegan2.options import (
    AdversarialOptions,
    AutoencoderOptions,
    BlendOptions,
    GeneratorOptions,
    PartsOptions,
    PublishedOptions,
)

PAPER = "Karras et al., Analyzing and Improving the Image Quality of StyleGAN, CVPR 2020"


LabelOrigin = Literal["auto", "table", "folders", "names"]


class Pictures(Section):
    aspect: Aspect = None
    channels: Annotated[Literal[1, 3, 4], BeforeValidator(int)] | None = None
    """1 is grey, 3 colour, 4 colour with transparency. Default: what the set has."""
    labels: bool = False
    """Learn the pictures' classes."""
    labels_from: LabelOrigin = "auto"
    """A table such as metadata.csv, the sub-folders, or the start of file names, as in cat_001.png. auto
    takes the first of these that gives classes."""
    label_column: Annotated[str, BeforeValidator(str)] | None = None
    """The table's column with the classes, if it is not named label, class or category."""
    merge_labels: bool = True
    """Make one class of names that differ only in how accents are encoded or, except for folders, in case."""
    hold_out: Annotated[float, Field(ge=0, le=0.5)] | None = None
    """The share to keep from training, up to 2,000 pictures, if the data has no val or test part. Scores are
    against those. Default: 0.1 of a set of 200 or more, except in the paper preset."""
    early_stopping: bool = True
    """If held-out pictures show memorisation setting in, end with the best model from before it."""
    smallest_class: PositiveInt = 5
    """Refuse a class with fewer training pictures, since its samples would be copies."""
    tile: Tile = None
    """WIDTHxHEIGHT: slice sprite sheets into cells of this size, and drop the empty ones. --size then
    defaults to the cell's, from 8 to 64."""
    margin: Spacing = None
    """Pixels before a sheet's first cell, or ACROSSxDOWN. Default: what the sheet shows."""
    gap: Spacing = None
    """Likewise between its cells."""
    pixel_art: PixelArt = None
    mirror: Mirror = False
    cache_mb: CacheSize = 1024
    ignores_tables: Pinned = None
    keeps_spellings: Pinned = None
    literal_layout: Pinned = None
    ignores_gaps: Pinned = None
    plain_split: Pinned = None  # held out by chance alone, and for `evaluate` alone

    def slicing(self) -> dict[str, Any]:
        """How sheets are cut, as the model's spec names it."""
        spacing = {"margin": "0x0", "gap": "0x0"} if self.ignores_gaps else {}
        return {"tile": self.tile, "margin": self.margin, "gap": self.gap} | spacing

    def labelling(self) -> dict[str, Any]:
        """How classes are read, as the model's spec names it."""
        return {
            "labels_from": "folders" if self.ignores_tables else self.labels_from,
            "label_column": self.label_column,
            "literal_layout": bool(self.literal_layout),
            "merge_labels": self.merge_labels and not self.keeps_spellings,
        }


class Metrics(Section):
    backbone: str = "facebook/dinov2-small"
    """With --log.score-every: the network that gives features."""
    backbone_weights: str | None = None
    """Its file, instead of downloading it."""
    count: Annotated[int, Field(ge=4)] = 500
    """Samples per score."""


class StyleGAN2Settings(GeneratorOptions, Settings):
    smallest_size = 8
    data_options = tuple(
        f"pictures.{name}" for name in ("mirror", "tile", "hold_out", "labels_from", "merge_labels")
    )

    value_range: ValueRange = None
    pictures: Pictures = Pictures()
    metrics: Metrics = Metrics()

    @property
    def needed_side(self) -> int | None:
        return None if self.pictures.tile else self.size

    def idle_options(self) -> dict[str, str]:
        idle = self.idle_variants() | self.idle_length("optim.examples")
        if not self.pictures.labels:
            of_labels = (
                f"pictures.{name}"
                for name in ("labels_from", "label_column", "merge_labels", "smallest_class")
            )
            idle |= dict.fromkeys(("critic.label_layers", *of_labels), "with --pictures.labels")
        elif self.pictures.labels_from in ("folders", "names"):
            idle["pictures.label_column"] = "with --pictures.labels-from table"
        if not self.pictures.tile:
            idle |= dict.fromkeys(("pictures.margin", "pictures.gap"), "with --pictures.tile")
        elif self.init_from:
            idle["pictures.aspect"] = "without --pictures.tile, when there is --init-from"
        return idle if self.log.score_every else idle | {"metrics": "with --log.score-every"}


_TINY: dict[str, Any] = {
    "size": 16,
    "train": {"batch": 4, "microbatch": 2},
    "model": {"channel_base": 128, "channel_max": 8, "latent": 16},
    "optim.examples": 160,
    "pictures.smallest_class": 1,
    "log.every": 1,
}
_GPU: dict[str, Any] = {
    "size": 128,
    "train.batch": 32,
    "model": {"channel_base": 16384, "channel_max": 512, "latent": 512},
    "optim.examples": 2_000_000,
}


class AutoencoderSettings(AutoencoderOptions, StyleGAN2Settings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": _TINY | {"fit": {"backbone": "random", "bank": 8}, "model.code": 8, "optim.muon_lr": 0.002},
        "cpu": {"size": 32, "train.batch": 8, "precision": "auto", "optim.ema_examples": 2500},
        "gpu": _GPU | {"model.latent": 128, "fit": {"window": 256, "bank": 512}},
    }

    def idle_options(self) -> dict[str, str]:
        is_alone = (self.train.microbatch or self.train.batch) == 1  # no other fake repels it
        idle = {"fit.drift": "with a microbatch of 2 or more"} if is_alone else {}
        idle |= {} if self.pictures.labels else {"fit.class_weight": "with --pictures.labels"}
        return super().idle_options() | idle


class PartsSettings(PartsOptions, StyleGAN2Settings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": _TINY | {"model": {"bases": 8, "latent": 4, "settling": 1}, "optim.muon_lr": 0.002},
        "cpu": {"size": 32, "train.batch": 32},
        "gpu": {"size": 64, "train.batch": 32},  # a larger network would only learn the set by heart
    }


class BlendSettings(BlendOptions, StyleGAN2Settings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": _TINY | {"fit.backbone": "random", "optim.muon_lr": 0.002},
        "cpu": {"size": 32, "train.batch": 16, "precision": "auto", "optim.ema_examples": 2500},
        # Muon's rate is per entry, so a wider layer needs a lower one.
        "gpu": _GPU | {"model.latent": 128, "fit.pictures": 16_384, "optim.muon_lr": 0.016},
    }

    def idle_options(self) -> dict[str, str]:
        return super().idle_options() | {"pictures.early_stopping": "with a method that holds no pictures"}


class AdversarialSettings(AdversarialOptions, StyleGAN2Settings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": _TINY | {"critic.group": 2, "loss.penalty_every": 4, "optim.muon_lr": 0.002},
        "cpu": {"size": 32, "train.batch": 8},
        # At this width, the rates and gamma are those of NVIDIA's automatic configuration.
        "gpu": _GPU
        | {
            "loss": {"gamma_scale": 0.0002, "penalty_every": 16},
            "augment.ramp_examples": 100_000,
            "optim": {"lr": 0.0025, "muon_lr": 0},
        },
    }

    @model_validator(mode="after")
    def _critic_sees_all(self) -> Self:
        if self.critic.kind == "projected" and self.pictures.channels == 4:
            raise ValueError("the projected critic cannot see alpha, so give pictures.channels 3")
        return self


class PublishedSettings(PublishedOptions, StyleGAN2Settings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": _TINY | {"critic.group": 2, "loss.penalty_every": 4, "optim.ema_examples": 16},
        "cpu": {"size": 32, "train.batch": 8, "optim.ema_examples": 2500, "augment.ramp_examples": 100_000},
        "gpu": _GPU | {"augment.ramp_examples": 100_000},
        "paper": {
            "size": 256,
            "pictures.hold_out": 0,
            "train.batch": 32,
            "model": {"channel_base": 32768, "channel_max": 512, "latent": 512},
            "optim.examples": 25_000_000,
        },
    }


StyleGAN2Settings.papers = (
    conference_paper(
        "karras2020analyzing",
        "Analyzing and Improving the Image Quality of StyleGAN",
        "Karras, Tero; Laine, Samuli; Aittala, Miika; Hellsten, Janne; Lehtinen, Jaakko; Aila, Timo",
        "IEEE/CVF Conference on Computer Vision and Pattern Recognition",
        2020,
    ),
    conference_paper(
        "karras2020training",
        "Training Generative Adversarial Networks with Limited Data",
        "Karras, Tero; Aittala, Miika; Hellsten, Janne; Laine, Samuli; Lehtinen, Jaakko; Aila, Timo",
        "Advances in Neural Information Processing Systems",
        2020,
    ),
)
StyleGAN2Settings.methods = (
    Method(
        name="autoencoder",
        recipe=f"{__package__}.methods.autoencoder:Autoencoder",
        settings=AutoencoderSettings,
        summary="Learns to reconstruct pictures from short codes, and draws new codes from a learned flow.",
        paper=PAPER,
        departures=(
            "an encoder with a reconstruction loss, and a flow from normal latents to its codes",
            "a critic on frozen pretrained features and a drifting loss, without R1, path length or mixing",
            "with classes, a classifier on those features",
            "fine levels are trained on windows",
            "2 mapping layers, and Muon with a decaying rate",
        ),
        calls_hooks=False,
    ),
    Method(
        name="parts",
        recipe=f"{__package__}.methods.parts:Parts",
        settings=PartsSettings,
        summary="Draws new combinations of the parts that the sprites of a set share. It is not a GAN.",
        paper=PAPER,
        departures=("a dense autoencoder and a flow instead of its networks", "no critic"),
        calls_hooks=False,
    ),
    Method(
        name="blend",
        recipe=f"{__package__}.methods.blend:Blend",
        settings=BlendSettings,
        summary="The model holds its pictures: it fits a code to each, and samples blends of two.",
        paper=PAPER,
        departures=(
            "latents are blends of fitted codes, so the model can reconstruct its training pictures",
            "a reconstruction loss",
            "a critic on frozen pretrained features, without R1, path length or style mixing",
            "2 mapping layers, and Muon with a decaying rate",
        ),
        calls_hooks=False,
    ),
    Method(
        name="adversarial",
        recipe=f"{__package__}.methods.adversarial:Adversarial",
        settings=AdversarialSettings,
        summary="Ordinary GAN training, with a choice of loss, critic and augmentation.",
        paper=PAPER,
        departures=(
            "the loss, critic and augmentation that the settings name",
            "by default DiffAugment, 2 mapping layers, and no path length or style mixing",
            "by default a decaying rate, Muon at narrow widths, and fakes that are clipped and reused",
        ),
        instead_of={"fit.share": 0},
    ),
    Method(
        name=PUBLISHED,
        recipe=f"{__package__}.methods.published:Published",
        settings=PublishedSettings,
        summary="StyleGAN2's networks and losses, with adaptive augmentation (ADA).",
        paper=PAPER,
        departures=(
            "ADA and the rule for R1's weight are from Karras et al., NeurIPS 2020",
            "the mean path length is updated after its penalty, not before",
        ),
    ),
)
