"""The losses and updates of one level."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.engine.recipe import Batch, Phase, Progress
from ganloom.engine.schedules import Decay
from ganloom.recipes.singan.crops import Crops, CropSource
from ganloom.recipes.singan.losses import ADVERSARIAL
from ganloom.recipes.singan.networks import Critic, unpad
from ganloom.recipes.singan.settings import SinGANSettings
from ganloom.recipes.singan.stack import Stack

SCHEDULES = {
    "linear": Decay("linear", start=0.5, floor=0.02, warmup_steps=20),
    "step": Decay("step", start=0.8, floor=0.1),
    "constant": Decay("constant"),
}


class LevelTraining:
    """The three designs differ in who goes first, and in what the second network reuses:

    - official: the critic, on new coarser samples under one z_n; the generator reuses its last input.
    - reference: the generator, on new inputs; the critic reuses its last input.
    - fast: the generator; the critic reuses its last output, which saves a forward pass.
    """

    def __init__(
        self, stack: Stack, level: int, generator: nn.Module, critic: Critic, settings: SinGANSettings
    ) -> None:
        self.generator, self.critic, self.settings = generator, critic, settings
        self.design = settings.model.design
        self.source = CropSource(stack, level, settings.optim)
        self.noise_scale = stack.noise_scales[level]
        self.noise_follows_error = self.design == "reference" and level > 0
        self.adversarial = usual = ADVERSARIAL[settings.loss.kind]
        chosen = settings.loss
        self.penalty_weight = usual.penalty_weight if chosen.penalty is None else chosen.penalty
        self.mse_weight = (
            usual.reconstruction_weight if chosen.reconstruction is None else chosen.reconstruction
        )

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        crops = (
            self._reuse(batch) if self.design == "official" else self._keep(batch, self.source.draw(batch))
        )
        fake, reconstruction = self._generate(batch, crops)
        batch.leave("fake", fake)
        return {
            "adversarial": self.adversarial.generator(self.critic(fake).float()),
            "reconstruction": self.mse_weight * F.mse_loss(reconstruction, crops.real),
        }

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        if self.design == "official":
            crops = self.source.draw(batch)
            crops = self._keep(batch, crops._replace(noise=batch.take("noise", otherwise=crops.noise)))
        else:
            crops = self._reuse(batch)
        if self.design == "fast":
            fake = batch.take("fake")
            real_scores, fake_scores = self.critic(torch.cat([crops.real, fake])).float().chunk(2)
        else:  # batch norm must see real and fake apart
            fake = self._refine(
                crops.coarse, batch.take("noise_scale", otherwise=self.noise_scale) * crops.noise
            )
            real_scores, fake_scores = self.critic(crops.real).float(), self.critic(fake).float()
        batch.report_scores(real_scores, fake_scores)
        terms = {"adversarial": self.adversarial.critic(real_scores, fake_scores)}
        if self._has_penalty(batch.progress):
            blend = torch.lerp(fake, crops.real, batch.rand(1, 1, 1))
            weight = self.settings.loss.penalty_every * self.penalty_weight
            terms["penalty"] = weight * self.adversarial.penalty(self.critic, crops.real, blend)
        return terms

    def _has_penalty(self, progress: Progress) -> bool:
        return self.penalty_weight > 0 and progress.step % self.settings.loss.penalty_every == 0

    def _generate(self, batch: Batch, crops: Crops) -> tuple[Tensor, Tensor]:
        """A random sample y_n and the reconstruction ŷ_n."""
        if self.design == "fast":
            coarse = torch.cat([crops.coarse, crops.reconstruction_coarse])
            noise = torch.cat([self.noise_scale * crops.noise, crops.reconstruction_noise])
            fake, reconstruction = self._refine(coarse, noise).chunk(2)
            return fake, reconstruction
        reconstruction = self._refine(crops.reconstruction_coarse, crops.reconstruction_noise)
        scale = self.noise_scale
        if self.noise_follows_error:
            scale = self.settings.model.noise * F.mse_loss(reconstruction, crops.real).clamp(min=1e-12).sqrt()
            batch.leave("noise_scale", scale)
            batch.report("noise_scale", scale)
        return self._refine(crops.coarse, scale * crops.noise), reconstruction

    def _refine(self, coarse: Tensor, noise: Tensor) -> Tensor:
        return unpad(coarse) + self.generator(coarse + noise)

    @staticmethod
    def _keep(batch: Batch, crops: Crops) -> Crops:
        for name, crop in crops._asdict().items():
            batch.leave(name, crop)
        return crops

    @staticmethod
    def _reuse(batch: Batch) -> Crops:
        return Crops(*map(batch.take, Crops._fields))

    def phases(self) -> list[Phase]:
        optim = self.settings.optim
        phases = [
            Phase(
                name,
                torch.optim.Adam(network.parameters(), optim.rate, (optim.beta1, optim.beta2), fused=True),
                loss,
                repeats=optim.repeats,
                schedule=SCHEDULES[optim.schedule],
                eager=not optim.bank,  # each step then lays out its noise on the CPU
                variant=self._has_penalty,
            )
            for name, network, loss in (
                ("generator", self.generator, self.generator_loss),
                ("critic", self.critic, self.critic_loss),
            )
        ]
        return phases[::-1] if self.design == "official" else phases
