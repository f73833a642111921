"""What the methods share that first reconstruct their pictures, and then meet a critic on frozen features."""

from ganloom.nets.backbones import require_backbone
from ganloom.nets.feature_critic import FeatureCritic
from ganloom.recipes.stylegan2.options import FittedOptions
from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe


class Fitted(StyleGAN2Recipe):
    critic: FeatureCritic

    @classmethod
    def require_downloads(cls, options: FittedOptions, prefix: str = "") -> None:
        remedy = f"That is --{prefix}fit.backbone-weights. --method adversarial needs no download."
        require_backbone(options.fit.backbone, options.fit.backbone_weights, remedy)
