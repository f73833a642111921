"""The paper's two terms, on crops, with networks that have no batch norm and so need one pass for each."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.engine.recipe import Batch
from ganloom.recipes.singan.crops import CropSource
from ganloom.recipes.singan.methods.norm_free import NormFreeSinGAN


class FastSinGAN(NormFreeSinGAN):
    architecture = "fast"
    critic_width_ratio = 1.5
    source_type = CropSource
    source: CropSource

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        """L_adv of a sample y_n, and α·‖ŷ_n − x_n‖² of the reconstruction."""
        level, crops = self.level, self.source.draw(batch)
        crops.stash(batch)
        coarse = torch.cat([crops.coarse, crops.reconstruction_coarse])
        noise = torch.cat([level.noise_scale * crops.noise, crops.reconstruction_noise])
        fake, reconstruction = level.refine(coarse, noise).chunk(2)
        batch.stash("fake", fake)
        return {
            "adversarial": self.objective.generator(level.critic(fake).float()),
            "reconstruction": self.reconstruction_weight * F.mse_loss(reconstruction, crops.real),
        }
