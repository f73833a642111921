"""The losses of one level."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.engine.recipe import Batch, Progress
from ganloom.recipes.singan.crops import Crops, CropSource, PairSource
from ganloom.recipes.singan.losses import ADVERSARIAL
from ganloom.recipes.singan.networks import Critic, unpad
from ganloom.recipes.singan.settings import SinGANSettings
from ganloom.recipes.singan.spliced import SplicedStack
from ganloom.recipes.singan.stack import Stack


class LevelTraining:
    """The critic's side. A subclass supplies the generator's loss."""

    reconstruction_share = 1.0  # of the weight that is usual for the kind of loss

    def __init__(
        self, stack: Stack, level: int, generator: nn.Module, critic: Critic, settings: SinGANSettings
    ) -> None:
        self.generator, self.critic, self.settings = generator, critic, settings
        self.design, self.border = settings.model.design, stack.border
        self.noise_scale = stack.noise_scales[level]
        self.adversarial = usual = ADVERSARIAL[settings.loss.kind]
        chosen = settings.loss
        self.penalty_weight = usual.penalty_weight if chosen.penalty is None else chosen.penalty
        usual_weight = self.reconstruction_share * usual.reconstruction_weight
        self.mse_weight = usual_weight if chosen.reconstruction is None else chosen.reconstruction

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        raise NotImplementedError

    def critic_inputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return batch.stashed("real"), batch.stashed("fake")

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        real, fake = self.critic_inputs(batch)
        if self.design in ("official", "reference"):  # batch norm must see real and fake apart
            real_scores, fake_scores = self.critic(real).float(), self.critic(fake).float()
        else:
            real_scores, fake_scores = self.critic(torch.cat([real, fake])).float().chunk(2)
        batch.report_scores(real_scores, fake_scores)
        terms = {"adversarial": self.adversarial.critic(real_scores, fake_scores)}
        if self.has_penalty(batch.progress):
            blend = torch.lerp(fake, real, batch.rand(1, 1, 1))
            weight = self.settings.loss.penalty_every * self.penalty_weight
            terms["penalty"] = weight * self.adversarial.penalty(self.critic, real, blend)
        return terms

    def has_penalty(self, progress: Progress) -> bool:
        return self.penalty_weight > 0 and progress.step % self.settings.loss.penalty_every == 0

    def _refine(self, coarse: Tensor, noise: Tensor) -> Tensor:
        return unpad(coarse, self.border) + self.generator(coarse + noise)


class SplicedTraining(LevelTraining):
    """Every sample is also a reconstruction: of the photo in that sample's layout, away from its seams.

    So one forward pass serves both terms, and the critic decides what becomes of the seams.
    """

    reconstruction_share = 0.2

    def __init__(
        self, stack: SplicedStack, level: int, generator: nn.Module, critic: Critic, settings: SinGANSettings
    ) -> None:
        super().__init__(stack, level, generator, critic, settings)
        self.source = PairSource(stack, level, settings.optim)

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        pairs = self.source.draw(batch)
        fake = self._refine(pairs.coarse, self.noise_scale * pairs.noise)
        batch.stash("real", pairs.real)
        batch.stash("fake", fake)
        error = fake - pairs.target
        # Only brightness is left to the critic, which is slow to notice speckles of colour.
        misses = error.square() - (1 - pairs.weight) * error.mean(1, keepdim=True).square()
        return {
            "adversarial": self.adversarial.generator(self.critic(fake).float()),
            "reconstruction": self.mse_weight * misses.mean(),
        }


class NoiseTraining(LevelTraining):
    """As published: samples grow from fresh noise, and the reconstruction from z*.

    The three designs differ in who goes first, and in what the second network reuses:

    - official: the critic, on new coarser samples under one z_n; the generator reuses its last input.
    - reference: the generator, on new inputs; the critic reuses its last input.
    - fast: the generator; the critic reuses its last output, which saves a forward pass.
    """

    def __init__(
        self, stack: Stack, level: int, generator: nn.Module, critic: Critic, settings: SinGANSettings
    ) -> None:
        super().__init__(stack, level, generator, critic, settings)
        self.source = CropSource(stack, level, settings.optim)
        self.noise_follows_error = self.design == "reference" and level > 0

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        crops = (
            self._reuse(batch) if self.design == "official" else self._keep(batch, self.source.draw(batch))
        )
        fake, reconstruction = self._generate(batch, crops)
        batch.stash("fake", fake)
        return {
            "adversarial": self.adversarial.generator(self.critic(fake).float()),
            "reconstruction": self.mse_weight * F.mse_loss(reconstruction, crops.real),
        }

    def critic_inputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if self.design == "fast":
            return super().critic_inputs(batch)
        if self.design == "official":
            crops = self.source.draw(batch)
            crops = self._keep(batch, crops._replace(noise=batch.stashed("noise", default=crops.noise)))
        else:
            crops = self._reuse(batch)
        scale = batch.stashed("noise_scale", default=self.noise_scale)
        return crops.real, self._refine(crops.coarse, scale * crops.noise)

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
            batch.stash("noise_scale", scale)
            batch.report("noise_scale", scale)
        return self._refine(crops.coarse, scale * crops.noise), reconstruction

    @staticmethod
    def _keep(batch: Batch, crops: Crops) -> Crops:
        for name, crop in crops._asdict().items():
            batch.stash(name, crop)
        return crops

    @staticmethod
    def _reuse(batch: Batch) -> Crops:
        return Crops(*map(batch.stashed, Crops._fields))
