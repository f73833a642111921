"""The critic's side of the methods `fast` and `spliced`. It is no method by itself."""

import torch
from torch import Tensor

from ganloom.engine.recipe import Batch
from ganloom.recipes.singan.methods.published import OBJECTIVES
from ganloom.recipes.singan.networks import StridedCritic
from ganloom.recipes.singan.recipe import SinGANRecipe


class NormFreeSinGAN(SinGANRecipe):
    critic_type = StridedCritic
    objectives = OBJECTIVES
    first_warm_start_gain = 0.1  # level 0 draws a whole picture, and level 1 only adds detail

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        """On the generator's last output, which saves a pass. Without norms, real and fake share one too."""
        real, fake = batch.stashed("real"), batch.stashed("fake")
        real_scores, fake_scores = self.level.critic(torch.cat([real, fake])).float().chunk(2)
        return self.critic_terms(batch, real, fake, real_scores, fake_scores)
