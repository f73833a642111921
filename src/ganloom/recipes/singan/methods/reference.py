"""SinGAN as FriedRonaldo/SinGAN trains it. Its three adversarial losses are in losses.py."""

from collections.abc import Mapping
from dataclasses import replace

import torch.nn.functional as F
from torch import Tensor

from ganloom.engine.recipe import Batch, Progress, Stage
from ganloom.recipes.singan.crops import Crops, CropSource
from ganloom.recipes.singan.methods.published import OBJECTIVES
from ganloom.recipes.singan.networks import PaddedCritic
from ganloom.recipes.singan.recipe import SinGANRecipe


class ReferenceSinGAN(SinGANRecipe):
    architecture = "reference"
    critic_type = PaddedCritic
    source_type = CropSource
    objectives = OBJECTIVES
    source: CropSource

    def stages(self) -> list[Stage]:
        return [replace(stage, after_step=self._store_noise_scale) for stage in super().stages()]

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Each update has new inputs. Above level 0, σ_n is the RMSE of ŷ_n itself, and has a gradient."""
        level, crops = self.level, self.source.draw(batch)
        crops.stash(batch)
        reconstruction = level.refine(crops.reconstruction_coarse, crops.reconstruction_noise)
        scale = level.noise_scale
        if level.index:
            scale = self.settings.model.noise * F.mse_loss(reconstruction, crops.real).clamp(min=1e-12).sqrt()
            batch.stash("noise_scale", scale)
            batch.report("noise_scale", scale)
        fake = level.refine(crops.coarse, scale * crops.noise)
        batch.stash("fake", fake)
        return {
            "adversarial": self.objective.generator(level.critic(fake).float()),
            "reconstruction": self.reconstruction_weight * F.mse_loss(reconstruction, crops.real),
        }

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        """On the generator's last input, drawn again with its updated weights."""
        level, crops = self.level, Crops.stashed(batch)
        scale = batch.stashed("noise_scale", default=level.noise_scale)
        fake = level.refine(crops.coarse, scale * crops.noise)
        # Two passes, since batch norm must see real and fake apart.
        real_scores, fake_scores = level.critic(crops.real).float(), level.critic(fake).float()
        return self.critic_terms(batch, crops.real, fake, real_scores, fake_scores)

    def _store_noise_scale(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        if "generator/noise_scale" in results:
            self.model.stack.noise_scales[progress.stage] = results["generator/noise_scale"]
