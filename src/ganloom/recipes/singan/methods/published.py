"""SinGAN as published (Rott Shaham, Dekel and Michaeli, ICCV 2019, section 2.2), after the official code.

Each level solves min_G max_D L_adv(G_n, D_n) + α·L_rec(G_n) (equation 4). x_n is the photo at level n, y_n a
sample, and ŷ_n the reconstruction, which grows from z* and has no other noise. Level 0 is the coarsest.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.engine.recipe import Batch, Phase
from ganloom.losses.penalties import input_gradient
from ganloom.recipes.singan.crops import Crops, CropSource
from ganloom.recipes.singan.losses import OTHER_OBJECTIVES, Critic, Objective
from ganloom.recipes.singan.networks import PublishedCritic
from ganloom.recipes.singan.recipe import SinGANRecipe
from ganloom.recipes.singan.settings import LossKind


def wgan_gp(critic: Critic, real: Tensor, interpolated: Tensor) -> Tensor:
    """(‖∇D‖ − 1)² (Gulrajani et al., 2017). As in the official code, the norm spans only the colours."""
    return (torch.linalg.vector_norm(input_gradient(critic, interpolated), dim=1) - 1).square().mean()


WGAN_GP = Objective(
    critic=lambda real, fake: fake.mean() - real.mean(),  # D(y_n) − D(x_n), averaged over the patches
    generator=lambda fake: -fake.mean(),  # −D(y_n)
    penalty=wgan_gp,
    penalty_weight=0.1,  # λ
    reconstruction_weight=10,  # α
)
OBJECTIVES: dict[LossKind, Objective] = {"official": WGAN_GP, **OTHER_OBJECTIVES}  # for the other methods


class PublishedSinGAN(SinGANRecipe):
    architecture = "published"
    critic_type = PublishedCritic
    source_type = CropSource
    objectives = OBJECTIVES
    source: CropSource

    def update_order(self, generator: Phase, critic: Phase) -> list[Phase]:
        return [critic, generator]

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        """L_adv. Each update has new coarser samples, under the one z_n that the step has."""
        level, crops = self.level, self.source.draw(batch)
        crops = crops._replace(noise=batch.stashed("noise", default=crops.noise))
        crops.stash(batch)
        fake = level.refine(crops.coarse, level.noise_scale * crops.noise)
        # Two passes, since batch norm must see real and fake apart.
        real_scores, fake_scores = level.critic(crops.real).float(), level.critic(fake).float()
        batch.report_scores(real_scores, fake_scores)
        terms = {"adversarial": self.objective.critic(real_scores, fake_scores)}
        if self.has_penalty(batch.progress):
            interpolated = torch.lerp(fake, crops.real, batch.rand(1, 1, 1))  # ε·x_n + (1 − ε)·y_n
            terms["penalty"] = self.penalty_weight * self.objective.penalty(
                level.critic, crops.real, interpolated
            )
        return terms

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        """L_adv on the critic's last input, and α·L_rec = α·‖ŷ_n − x_n‖² (equation 5)."""
        level, crops = self.level, Crops.stashed(batch)
        reconstruction = level.refine(crops.reconstruction_coarse, crops.reconstruction_noise)
        fake = level.refine(crops.coarse, level.noise_scale * crops.noise)
        batch.stash("fake", fake)
        return {
            "adversarial": self.objective.generator(level.critic(fake).float()),
            "reconstruction": self.reconstruction_weight * F.mse_loss(reconstruction, crops.real),
        }
