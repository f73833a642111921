"""MoCoGAN-HD's methods, each with its settings and presets."""

from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import model_validator

from ganloom.base.nested import flatten
from ganloom.config.citing import conference_paper
from ganloom.config.options import ValueRange
from ganloom.config.settings import PUBLISHED, Method, Settings
from ganloom.recipes.mocogan_hd.options import (
    Clips,
    Critics,
    CriticsOfBothDomains,
    DomainName,
    GivenGenerator,
    LayeredNetworks,
    LayerFitting,
    LayersOptimisation,
    Losses,
    LossesOfBothDomains,
    MotionNetwork,
    Optimisation,
    QuickCritics,
    QuickCriticsOfBothDomains,
    QuickLosses,
    QuickLossesOfBothDomains,
    QuickMotionNetwork,
    QuickOptimisation,
    Tracing,
)
from ganloom.recipes.stylegan2 import options as images
from ganloom.recipes.stylegan2.settings import StyleGAN2Settings

PAPER = "Tian et al., A Good Image Generator Is What You Need for High-Resolution Video Synthesis, ICLR 2021"
Presets = dict[str, dict[str, Any]]


class MoCoGANSettings(Settings):
    smallest_size = 8
    data_options = ("clips.fps", "clips.tile", "clips.hold_out")

    value_range: ValueRange = None
    clips: Clips = Clips()

    @property
    def given_generator(self) -> Path | None:
        """What --image-generator names, in a method that has that option."""
        return Path(given) if (given := getattr(self, "image_generator", None)) else None

    @property
    def needed_side(self) -> int | None:
        return None if self.clips.tile else self.size

    def idle_options(self) -> dict[str, str]:
        of_sheets = () if self.clips.tile else ("clips.margin", "clips.gap")
        return self.idle_length("optim.steps", is_shared=True) | dict.fromkeys(of_sheets, "with --clips.tile")


class LayersSettings(MoCoGANSettings):
    presets: ClassVar[Presets] = {
        "tiny": {
            "size": 16,
            "train": {"batch": 4, "microbatch": 2},
            "clips.frames": 4,
            "model": {"content": 4, "pose": 2, "layers": 4, "bases": 8, "hidden": 8, "state": 8},
            "model.code_steps": 2,
            "model.pose_steps": 2,
            "fit.steps": 20,
            "optim": {"steps": 20, "muon_lr": 0.002},
            "log.every": 1,
        },
        "cpu": {"size": 64, "train.batch": 48, "precision": "auto"},
        "gpu": {
            "size": 128,
            "train.batch": 128,
            "model": {"content": 48, "pose": 12, "layers": 32, "bases": 256, "hidden": 256, "state": 384},
            "fit.steps": 60_000,
            "optim.steps": 72_000,
        },
    }

    model: LayeredNetworks = LayeredNetworks()
    fit: LayerFitting = LayerFitting()
    optim: LayersOptimisation = LayersOptimisation()

    def idle_options(self) -> dict[str, str]:
        return super().idle_options() | self.idle_length("fit.steps", is_shared=True)


class SteeredSettings(MoCoGANSettings):
    """Of the methods in which an LSTM steers a StyleGAN2."""

    model_options: ClassVar[tuple[str, ...]] = ("image_generator",)
    image_method: ClassVar[str]  # StyleGAN2's, whose options are under `image`

    image: images.GeneratorOptions = images.GeneratorOptions()
    model: MotionNetwork = MotionNetwork()
    critic: Critics = Critics()
    loss: Losses = Losses()
    optim: Optimisation = Optimisation()

    def idle_options(self) -> dict[str, str]:
        idle = super().idle_options()
        if self.given_generator:
            return idle | dict.fromkeys(("image", "clips.aspect", "value_range"), "without --image-generator")
        return idle | self.image.idle_variants("image.")

    def for_images(self) -> StyleGAN2Settings:
        method = StyleGAN2Settings.method_named(self.image_method)
        assert method and issubclass(method.settings, StyleGAN2Settings)
        shared = {name: getattr(self, name) for name in ("size", "train", "init_from", "device")}
        return method.settings(method=method.name, **shared, **dict(self.image))


_STEERED: Presets = {
    "tiny": {
        "size": 16,
        "train": {"batch": 4, "microbatch": 2},
        "clips.frames": 4,
        "image.optim.examples": 80,
        "model": {"directions": 6, "state": 6, "basis_samples": 1000},
        "critic": {"width": 4, "group": 2},
        "optim.steps": 20,
        "log.every": 1,
    },
    "cpu": {"size": 64, "train.batch": 8},
    "gpu": {
        "size": 128,
        "train.batch": 16,
        "image.optim.examples": 1_000_000,
        "model": {"directions": 384, "state": 384, "basis_samples": 100_000},
        "critic": {"width": 64, "group": 16},
        "optim.steps": 30_000,
    },
}


def _with_images(image_method: str, presets: Presets) -> Presets:
    """Each preset over what StyleGAN2's of the same name says of that method's networks and rates."""
    theirs = next(one for one in StyleGAN2Settings.methods if one.name == image_method).settings.presets
    sections = ("model.", "critic.", "loss.", "augment.", "optim.", "fit.")
    return {
        name: {
            f"image.{key}": value for key, value in flatten(theirs[name]).items() if key.startswith(sections)
        }
        | flatten(own)
        | flatten(_STEERED.get(name, {}))
        for name, own in presets.items()
    }


class _BothDomains(SteeredSettings):
    image_generator: GivenGenerator = None
    domain: DomainName = "in"

    @model_validator(mode="after")
    def _has_a_generator_to_move(self) -> Self:
        if self.domain == "cross" and not self.image_generator:
            raise ValueError("domain cross needs --image-generator, the model that is to borrow the motion")
        return self

    def idle_options(self) -> dict[str, str]:
        of_critics = (f"critic.{name}" for name in ("contrastive_width", "queue", "ema", "blur"))
        idle = [*of_critics, "loss.contrastive", "loss.matching"] if self.domain == "in" else []
        return super().idle_options() | dict.fromkeys(idle, "with --domain cross")


class _InDomain(SteeredSettings):
    domain: ClassVar[str] = "in"  # and no option


class _FittedCodes(_InDomain):
    model_options = ()
    image_method = "blend"

    image: images.BlendOptions = images.BlendOptions(
        model=images.QuickNetworks(channel_base=1024, channel_max=128, latent=64),
        optim=images.QuickOptimisation(examples=48_000),
        fit=images.FittingCodes(share=0.5),
    )
    critic: QuickCritics = QuickCritics()


# A rounding error at a kink of the L1 loss turns a whole step of Adam or Muon, so `tiny` has low rates.
_TINY_CODES = {"image.optim.lr": 0.0001, "optim": {"lr": 0.0002, "muon_lr": 0.00002}}
_TINY_TRACING = {"trace": {"steps": 20, "samples": 64}, "optim.window": 2}
_GPU_TRACING = {"trace.steps": 15_000, "optim.window": 8}
_TINY_CONTRASTIVE = {"critic": {"contrastive_width": 4, "queue": 32}}
_GPU_CONTRASTIVE = {"critic": {"contrastive_width": 32, "queue": 4096, "ema": 0.999}}
_CRITICS_ALONE = QuickOptimisation(steps=3000, lr=0.002, muon_lr=0.002)


class ReplaySettings(_FittedCodes):
    presets: ClassVar[Presets] = _with_images(
        "blend",
        {
            "tiny": _TINY_CODES | _TINY_TRACING,
            "cpu": {"precision": "auto"},
            # Muon's rate is per entry, so wider critics need a lower one.
            "gpu": _GPU_TRACING | {"optim.muon_lr": 0.00008},
        },
    )

    model: QuickMotionNetwork = QuickMotionNetwork(state=256, step_size=2, basis_samples=20_000)
    trace: Tracing = Tracing(steps=3000, lr=0.003)
    loss: QuickLosses = QuickLosses()
    optim: QuickOptimisation = QuickOptimisation(steps=1200, muon_lr=0.0002, window=4)


class TraceSettings(_InDomain):
    image_method = "adversarial"
    presets: ClassVar[Presets] = _with_images(
        "adversarial", {"tiny": _TINY_TRACING, "cpu": {}, "gpu": _GPU_TRACING}
    )

    image_generator: GivenGenerator = None
    image: images.AdversarialOptions = images.AdversarialOptions()
    model: QuickMotionNetwork = QuickMotionNetwork(step_size=0.8, feedback=False)
    trace: Tracing = Tracing()
    critic: QuickCritics = QuickCritics(output_scale=1)
    loss: QuickLosses = QuickLosses()
    optim: QuickOptimisation = QuickOptimisation(steps=600, ema=0, window=4)


class BlendSettings(_FittedCodes):
    presets: ClassVar[Presets] = _with_images(
        "blend",
        {
            "tiny": _TINY_CODES,
            "cpu": {"precision": "auto"},
            "gpu": {"optim.muon_lr": 0.0008},
        },
    )

    model: QuickMotionNetwork = QuickMotionNetwork(state=64, step_size=0.5, basis_samples=20_000)
    loss: QuickLosses = QuickLosses(sparsity=4)
    optim: QuickOptimisation = _CRITICS_ALONE


class AdversarialSettings(_BothDomains):
    image_method = "adversarial"
    presets: ClassVar[Presets] = _with_images(
        "adversarial",
        {
            "tiny": _TINY_CONTRASTIVE | {"optim": {"lr": 0.0002, "muon_lr": 0.00002}},
            "cpu": {},
            "gpu": _GPU_CONTRASTIVE | {"optim.muon_lr": 0.0008},
        },
    )

    image: images.AdversarialOptions = images.AdversarialOptions()
    model: QuickMotionNetwork = QuickMotionNetwork(state=64, step_size=0.5)
    critic: QuickCriticsOfBothDomains = QuickCriticsOfBothDomains()
    loss: QuickLossesOfBothDomains = QuickLossesOfBothDomains(sparsity=4)
    optim: QuickOptimisation = _CRITICS_ALONE


class PublishedSettings(_BothDomains):
    image_method = PUBLISHED
    presets: ClassVar[Presets] = _with_images(
        PUBLISHED,
        {
            "tiny": _TINY_CONTRASTIVE,
            "cpu": {},
            "gpu": _GPU_CONTRASTIVE,
            "paper": {
                "size": 128,
                "train.batch": 16,
                "clips": {"aspect": 1, "frames": 16, "stride": 2, "hold_out": 0},
                "model": {"directions": 384, "state": 384, "basis_samples": 1_000_000},
                "critic": {"width": 64, "group": 16, "contrastive_width": 96, "queue": 4096, "ema": 0.999},
                "optim.steps": 60_000,
            },
        },
    )

    image: images.PublishedOptions = images.PublishedOptions()
    critic: CriticsOfBothDomains = CriticsOfBothDomains(kernel=4)
    loss: LossesOfBothDomains = LossesOfBothDomains(penalty=10)
    optim: Optimisation = Optimisation(lr=0.0001, repeats=5)


_CODES = "the frames are drawn by StyleGAN2's blend, and the critics take its reconstructions for real"
_REGRESSION = "regression on the real clips' paths teaches most of the motion"
_FEEDBACK = "an LSTM that sees its position"
_SPARSITY = "a sparsity term"
_QUICK = "one motion update per step, no gradient penalty, and a decaying rate"
_OWN_IMAGES = "without --image-generator, the frames are drawn by StyleGAN2's adversarial"
MoCoGANSettings.papers = (
    conference_paper(
        "tian2021good",
        "A Good Image Generator Is What You Need for High-Resolution Video Synthesis",
        "Tian, Yu; Ren, Jian; Chai, Menglei; Olszewski, Kyle; Peng, Xi; "
        "Metaxas, Dimitris N.; Tulyakov, Sergey",
        "International Conference on Learning Representations",
        2021,
    ),
)
MoCoGANSettings.methods = (
    Method(
        name="layers",
        recipe=f"{__package__}.methods.layers:Layers",
        settings=LayersSettings,
        summary="Learns content and pose apart, and moves any subject from pose to pose, with no critic.",
        paper=PAPER,
        departures=(
            "a layered generator with two encoders, trained by reconstruction, in place of StyleGAN2",
            "a flow over pose codes, trained by flow matching, in the place of the LSTM",
        ),
        calls_hooks=False,
    ),
    Method(
        name="replay",
        recipe=f"{__package__}.methods.replay:Replay",
        settings=ReplaySettings,
        summary="The model holds its clips: it fits a code to each frame, and replays them along those.",
        paper=PAPER,
        departures=(_CODES, _REGRESSION, _FEEDBACK, _QUICK, "Muon and a weight average"),
    ),
    Method(
        name="trace",
        recipe=f"{__package__}.methods.trace:Trace",
        settings=TraceSettings,
        summary="Traces the clips through a generator by its nearest pictures, and learns to follow them.",
        paper=PAPER,
        departures=(_REGRESSION, _QUICK, _OWN_IMAGES),
        instead_of={"image.fit.share": 0},
    ),
    Method(
        name="blend",
        recipe=f"{__package__}.methods.blend:Blend",
        settings=BlendSettings,
        summary="Fits a latent code to each frame, and lets the critics alone teach the motion.",
        paper=PAPER,
        departures=(_CODES, _SPARSITY, _FEEDBACK, _QUICK, "Muon and a weight average"),
        instead_of={"trace.steps": 0},
    ),
    Method(
        name="adversarial",
        recipe=f"{__package__}.methods.adversarial:Adversarial",
        settings=AdversarialSettings,
        summary="The critics alone teach the motion, within a domain or across two.",
        paper=PAPER,
        departures=(
            _SPARSITY,
            _FEEDBACK,
            _QUICK,
            "Muon and a weight average",
            "across domains, the video critic sees blurred clips",
            _OWN_IMAGES,
        ),
        instead_of={"trace.steps": 0, "image.fit.share": 0},
    ),
    Method(
        name=PUBLISHED,
        recipe=f"{__package__}.methods.published:Published",
        settings=PublishedSettings,
        summary="A motion LSTM that a video critic and an image critic teach, within a domain or across two.",
        paper=PAPER,
        departures=(
            "without --image-generator, it first trains a published StyleGAN2 on the frames",
            "an epoch takes every window, not one from each video",
            "each clip is reversed in time by itself, not with its batch",
        ),
        instead_of={"trace.steps": 0, "image.fit.share": 0},
    ),
)
