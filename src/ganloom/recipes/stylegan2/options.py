"""Each method's sections of options. MoCoGAN-HD has them too, under `image`, for its first stages."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ganloom.config.options import ExampleCount, LearningRate, MuonRate, Schedule
from ganloom.config.settings import Section, Share
from ganloom.weights.hub import DEFAULT_MAPS

MOST_CODES = 16_384
USABLE_WIDTH = 16  # feature maps. With fewer, a fine level draws stripes or nothing.


class Networks(Section):
    channel_base: PositiveInt = 512
    """A level of side r has this over r feature maps."""
    channel_max: PositiveInt = 64
    """But no more than this."""
    channel_min: PositiveInt = 1
    """And no fewer than this."""
    latent: PositiveInt = 64
    """The length of z and w."""
    mapping_layers: PositiveInt = 2
    """Layers from z to w."""
    clamp: PositiveFloat | None = None
    """Bound activations to this; 256 suits float16."""


class Optimisation(Section):
    examples: ExampleCount = 100_000
    lr: LearningRate = 0.004
    ema_examples: PositiveFloat | None = None
    """The half-life of the weight average that becomes the model. Default: 312.5 batches."""
    ema_ramp: NonNegativeFloat = 0.05
    """Cap the half-life at this share of the pictures seen. 0 sets no cap."""


class GeneratorOptions(Section):
    """What every method has."""

    model: Networks = Networks()
    optim: Optimisation = Optimisation()

    def idle_variants(self, prefix: str = "") -> dict[str, str]:
        """For `Settings.idle_options`. `prefix` stands before these sections' names."""
        return {}


class QuickNetworks(Networks):
    output_scale: PositiveFloat = 0.2
    """Scales the first weights of the output layers. At 1, the first pictures are far out of range."""


class QuickOptimisation(Optimisation):
    muon_lr: MuonRate = 0.024
    schedule: Schedule = "linear"
    clip_fakes: Share = 0.9
    """Hide this share of what exceeds black or white from the critic, as saving a picture hides all."""


class Fitting(Section):
    share: Annotated[float, Field(gt=0, le=0.9)] = 0.3
    """The share of the run that only reconstructs pictures, before the critic joins."""
    weight: NonNegativeFloat = 15
    """The weight of the reconstruction loss, once the critic has joined."""
    pixel_weight: NonNegativeFloat = 1
    """The weight of the pixels in that loss, beside the backbone's features."""
    backbone: str = DEFAULT_MAPS
    """The frozen timm model whose features are compared and criticised, or random."""
    backbone_weights: str | None = None
    """Its file, instead of downloading it."""


class FittedOptions(GeneratorOptions):
    optim: QuickOptimisation = QuickOptimisation()
    fit: Fitting = Fitting()

    def idle_variants(self, prefix: str = "") -> dict[str, str]:
        if self.fit.backbone == "random":
            return {f"{prefix}fit.backbone_weights": f"with a timm model as --{prefix}fit.backbone"}
        return {}


class EncodingNetworks(QuickNetworks):
    code: PositiveInt = 48
    """The length of the encoder's code, up to the latent's."""


class Encoding(Fitting):
    noise: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """The noise on a code. More gives samples that are farther from the training pictures, and rougher."""
    prior_noise: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The noise on the codes that the flow learns from, which keeps it from remembering each. Default: noise,
    or more for under 400 pictures, up to 0.9."""
    drift: NonNegativeFloat = 1.5
    """The weight of the drifting loss, which keeps samples varied."""
    class_weight: NonNegativeFloat = 1
    """With classes: the weight of being recognised as one's class. More gives clearer, less varied ones."""
    bank: Annotated[int, Field(ge=2, le=4096)] = 128
    """How many of the latest real pictures that loss compares with. The flow has four times as many."""
    prior_lr: PositiveFloat = 0.06
    """Adam's learning rate for the flow."""
    window: Annotated[int, Field(ge=8)] = 64
    """Levels of more pixels a side than this are trained on windows of up to this size."""


class AutoencoderOptions(FittedOptions):
    model: EncodingNetworks = EncodingNetworks(
        channel_base=1024, channel_max=128, channel_min=USABLE_WIDTH, latent=128
    )
    fit: Encoding = Encoding(share=0.1, weight=12)


class FittingCodes(Fitting):
    pictures: Annotated[int, Field(ge=1, le=MOST_CODES)] = 4096
    """The most that get a code. With more, each code is trained too seldom."""


class BlendOptions(FittedOptions):
    model: QuickNetworks = QuickNetworks(channel_base=1024, channel_max=256, latent=128)
    fit: FittingCodes = FittingCodes()


class DenseNetworks(Section):
    latent: PositiveInt = 32
    """The length of z and w."""
    bases: PositiveInt = 128
    """Learned pictures, of which a sample is a sum."""
    settling: Annotated[int, Field(ge=0, le=100)] = 4
    """How often a sample is encoded and drawn again. More gives cleaner parts, and more copies."""


class PartsFitting(Section):
    noise: Annotated[float, Field(ge=0, lt=1)] = 0.4
    """The noise on a code, which the generator learns to remove."""
    prior_noise: Annotated[float, Field(ge=0, lt=1)] = 0.6
    """The noise on the codes that the flow learns from, which keeps it from remembering each."""
    prior_lr: PositiveFloat = 0.01
    """Adam's learning rate for the flow."""


class PartsOptimisation(Optimisation):
    muon_lr: MuonRate = 0.03


class PartsOptions(GeneratorOptions):
    model: DenseNetworks = DenseNetworks()  # type: ignore[assignment]
    optim: PartsOptimisation = PartsOptimisation(lr=0.01, ema_examples=1000)
    fit: PartsFitting = PartsFitting()


class ResidualCritic(Section):
    group: PositiveInt = 4
    """Pictures per group of the minibatch standard deviation."""
    skips: bool = True
    """Keep the skip connections."""
    label_layers: NonNegativeInt = 0
    """Layers after the label's embedding."""


class Regularisation(Section):
    gamma: NonNegativeFloat | None = None
    """The gradient penalty's weight. Default: gamma_scale × pixels / batch; 0 with a projected critic."""
    gamma_scale: NonNegativeFloat = 0.0002
    """Sets gamma for any size and batch."""
    penalty_every: PositiveInt = 16
    """Steps between R1 penalties."""
    path_length: NonNegativeFloat = 2
    """The weight of the path-length penalty."""
    path_every: PositiveInt = 4
    """Steps between path-length penalties."""
    mixing: Share = 0.9
    """The share of samples whose finer styles come from a second latent."""


class AdaptiveAugmentation(Section):
    kind: Literal["ada", "off"] = "ada"
    """What is done to every picture that the critic sees."""
    target: Share = 0.6
    """ada: the mean sign of the real scores to steer to."""
    ramp_examples: PositiveInt | None = None
    """ada: pictures for its probability to go from 0 to 1. Default: 500,000, or 100,000 with --init-from."""


class PublishedOptions(GeneratorOptions):
    model: Networks = Networks(mapping_layers=8)
    optim: Optimisation = Optimisation(lr=0.002, ema_ramp=0)
    critic: ResidualCritic = ResidualCritic()
    loss: Regularisation = Regularisation()
    augment: AdaptiveAugmentation = AdaptiveAugmentation()

    def idle_variants(self, prefix: str = "") -> dict[str, str]:
        idle = {}
        if not self.loss.path_length:
            idle[f"{prefix}loss.path_every"] = f"with --{prefix}loss.path-length"
        if self.loss.gamma is not None:
            idle[f"{prefix}loss.gamma_scale"] = f"without --{prefix}loss.gamma"
        if self.augment.kind != "ada":
            idle |= _only_with(prefix, "augment", "ada", "target", "ramp_examples")
        return idle


class AnyCritic(ResidualCritic):
    kind: Literal["residual", "projected"] = "residual"
    """StyleGAN2's own, or small heads on a frozen pretrained network."""
    backbone: str = DEFAULT_MAPS
    """projected: the timm model."""
    backbone_weights: str | None = None
    """projected: its file, instead of downloading it."""
    head_width: PositiveInt = 16
    """projected: channels of the finest head; 64 in the paper."""
    head_lr: PositiveFloat = 0.0002
    """projected: Adam's learning rate for the heads."""


class AnyLoss(Regularisation):
    kind: Literal["logistic", "r3gan", "hinge"] = "logistic"
    """r3gan is relativistic, with R1 and R2 in every step."""


class AnyAugmentation(AdaptiveAugmentation):
    kind: Literal["ada", "diffaugment", "off"] = "diffaugment"  # type: ignore[assignment]
    """What is done to every picture that the critic sees."""
    colour: Share = 0.4
    """diffaugment: the strength of its changes of colour."""


class AdversarialOptimisation(QuickOptimisation):
    reuse_fakes: bool = True
    """Train the critic on the pictures of the generator's update, which saves a forward pass."""


class AdversarialOptions(PublishedOptions):
    model: QuickNetworks = QuickNetworks()
    optim: AdversarialOptimisation = AdversarialOptimisation()
    critic: AnyCritic = AnyCritic()
    # A narrow generator loses to its critic at once under the published gamma.
    loss: AnyLoss = AnyLoss(gamma_scale=1 / 128, penalty_every=8, path_length=0, mixing=0)
    augment: AnyAugmentation = AnyAugmentation()

    def idle_variants(self, prefix: str = "") -> dict[str, str]:
        idle = super().idle_variants(prefix)
        if self.loss.kind == "r3gan":
            idle[f"{prefix}loss.penalty_every"] = "with another loss than r3gan"
        if self.augment.kind != "diffaugment":
            idle |= _only_with(prefix, "augment", "diffaugment", "colour")
        if self.critic.kind == "residual":
            unused = ("backbone", "backbone_weights", "head_width", "head_lr")
            return idle | _only_with(prefix, "critic", "projected", *unused)
        idle[f"{prefix}loss.gamma_scale"] = f"with --{prefix}critic.kind residual"
        return idle | _only_with(prefix, "critic", "residual", "group", "skips", "label_layers")


def _only_with(prefix: str, section: str, kind: str, *options: str) -> dict[str, str]:
    return {f"{prefix}{section}.{option}": f"with --{prefix}{section}.kind {kind}" for option in options}
