"""Training around fitted codes, which gives in minutes what the published losses give in hours.

First the generator learns to redraw each picture from a code of its own (generative latent optimisation,
Bojanowski et al., 2018). Then a critic joins, and teaches it to draw well between those codes too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.engine.recipe import Batch, Phase, Stage
from ganloom.engine.schedules import named_schedule
from ganloom.losses.adversarial import LOGISTIC
from ganloom.nets.feature_critic import STAGES, FeatureCritic
from ganloom.nets.stylegan2.generator import Generator
from ganloom.nets.stylegan2.prior import JITTER, CodePrior
from ganloom.optim.ema import EMA
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.stylegan2.codes import CodedPictures
from ganloom.recipes.stylegan2.settings import StyleGAN2Settings

REDRAWN = 0.5  # the share of the fakes that are drawn from their own picture's code
OCTAVES = 3


@dataclass
class Fitting:
    settings: StyleGAN2Settings
    examples: CodedPictures
    generator: Generator
    prior: CodePrior
    critic: FeatureCritic

    def stages(self, steps: int) -> list[Stage]:
        share = self.settings.fit.share
        return [
            Stage("fitting", math.ceil(steps * share), self.examples),
            Stage("training", math.ceil(steps * (1 - share)), self.examples),
        ]

    def phases(self, stage: int, ema: EMA) -> list[Phase]:
        optim = self.settings.optim
        phase = partial(Phase, schedule=named_schedule(optim.schedule, start=2 / 3, floor=0))
        if stage == 0:
            regression = adam_or_muon(
                self.generator.parameters(), 2 * optim.lr, (0.9, 0.99), optim.muon_lr, 0.9
            )
            return [phase("fitting", regression, self.fitting_loss, ema=ema)]
        drawing = (p for p in self.generator.parameters() if p is not self.prior.directions)
        generator, critic = (
            adam_or_muon(parameters, optim.lr, (0.0, 0.99), optim.muon_lr)
            for parameters in (drawing, self.critic.heads.parameters())
        )
        return [
            phase("generator", generator, self.generator_loss, ema=ema),
            phase("critic", critic, self.critic_loss),
        ]

    def fitting_loss(self, batch: Batch) -> dict[str, Tensor]:
        """In pixels alone, which takes more than twice the steps that features would in the same time."""
        fake = self._draw(batch, self._own_codes(batch))
        return {"redrawing": _pyramid_size(fake - self._real(batch)).mean()}

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        """One pass through the backbone serves both terms, and the critic's loss after them."""
        is_redrawn = batch.rand() < REDRAWN
        crosses = self.prior(batch.randn(self.generator.arch.latent), batch.examples[1])
        fake = self._draw(batch, torch.where(is_redrawn[:, None], self._own_codes(batch), crosses))
        real = self._real(batch)
        of_fake, of_real = self._features(batch, fake, real)
        for stage in range(STAGES):
            batch.stash(f"fake_{stage}", of_fake[stage])
            batch.stash(f"real_{stage}", of_real[stage])
        redrawing = (is_redrawn * self._distance(fake, real, of_fake, of_real)).mean() / REDRAWN
        return {
            "adversarial": torch.stack([LOGISTIC.generator(s) for s in self.critic.scores(of_fake)]).mean(),
            "redrawing": self.settings.fit.weight * redrawing,
        }

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        real, fake = (
            self.critic.scores([batch.stashed(f"{kind}_{stage}") for stage in range(STAGES)])
            for kind in ("real", "fake")
        )
        batch.report_scores(torch.cat(real, dim=1), torch.cat(fake, dim=1))
        return {"adversarial": torch.stack(list(map(LOGISTIC.critic, real, fake))).mean()}

    def _own_codes(self, batch: Batch) -> Tensor:
        return self.prior.codes[batch.examples[2]] + JITTER * batch.randn(self.generator.arch.latent)

    def _real(self, batch: Batch) -> Tensor:
        return batch.examples[0] / 127.5 - 1

    def _draw(self, batch: Batch, codes: Tensor) -> Tensor:
        styles = self.generator.styles_of_codes(codes, batch.examples[1])
        batch.gather("styles", styles[:, 0])
        fake = self.generator(styles, self.generator.draw_noise(batch.randn))
        return fake.lerp(fake.clamp(-1, 1), self.settings.optim.clip_fakes)

    def _features(self, batch: Batch, fake: Tensor, real: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        if real.shape[1] == 4:  # the backbone sees alpha only as a background that shows through
            darkening = batch.rand(1, 1, 1)
            fake, real = (x[:, :3] - darkening * (1 - x[:, 3:]) for x in (fake, real))
        return self.critic.features(fake), self.critic.features(real)

    def _distance(
        self, fake: Tensor, real: Tensor, of_fake: Sequence[Tensor], of_real: Sequence[Tensor]
    ) -> Tensor:
        perceptual = torch.stack([_size(a - b) for a, b in zip(of_fake, of_real, strict=True)]).mean(0)
        return perceptual + self.settings.fit.pixel_weight * _pyramid_size(fake - real)


def _size(differences: Tensor) -> Tensor:
    return differences.abs().mean((1, 2, 3), dtype=torch.float32)


def _pyramid_size(differences: Tensor) -> Tensor:
    """L1 of each one's Laplacian pyramid, which weighs edges as much as areas."""
    sizes = []
    for _ in range(OCTAVES):
        coarse = F.avg_pool2d(differences, 2, ceil_mode=True)
        sizes.append(_size(differences - F.interpolate(coarse, differences.shape[2:])))
        differences = coarse
    return torch.stack([*sizes, _size(differences)]).sum(0)
