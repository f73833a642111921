"""New combinations of the parts that a set's sprites share. It has no critic.

A dense encoder E and decoder G learn to reconstruct each picture x through a noisy code, and a flow F learns
how the codes are distributed. A sample is G(F(z)), encoded and decoded again until its parts are clean.

    fitting   ‖G(c) − x‖₁ + 5 ‖G(c) − x‖², with c = √(1 − σ²) E(x mixed with some G(z)) + σ ε
    prior     ‖v((1 − t) z + t c, t) − (c − z)‖², where v is the velocity that F follows
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ganloom.data.pictures import PictureSet
from ganloom.engine.health import Advice, Diagnostics, variety
from ganloom.engine.recipe import Batch, Phase, Progress, Stage
from ganloom.engine.schedules import named_schedule
from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.nets.stylegan2.flow import with_noise
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe
from ganloom.recipes.stylegan2.settings import PartsSettings

SQUARED_WEIGHT = 5
MOST_MIXED = 0.45  # of a stray drawing, which the encoder learns to overlook. Otherwise blends can be stable.
PRIOR_DRAWS = 4  # noisy codes for each example, since the flow is cheap


class Parts(StyleGAN2Recipe):
    advice = Advice(divergence="a lower --optim.lr and --optim.muon-lr", variety="a lower --model.settling")
    settings: PartsSettings

    def __init__(self, settings: PartsSettings, data: PictureSet) -> None:
        super().__init__(settings, data)
        for generator in (self.generator, self.model.generator):
            generator.standardise_on(data.pictures(data.spread(256)))

    def _architecture(self) -> Architecture:
        networks, (channels, height, width) = self.settings.model, self.data.shape
        return Architecture(
            height=height,
            width=width,
            channels=channels,
            widths=[networks.bases],
            latent=networks.latent,
            encoded=networks.latent,
            classes=len(self.data.classes),
            settling=networks.settling,
        )

    def build_critic(self, arch: Architecture) -> nn.Module:
        return nn.Module()

    def fitting_loss(self, batch: Batch) -> dict[str, Tensor]:
        real = batch.examples[0] / 127.5 - 1
        if self.settings.pictures.mirror:
            real = torch.where(batch.rand(1, 1, 1) < 0.5, real.flip(3), real)
        with torch.no_grad():
            stray = self.generator.draw(batch.randn(self.generator.arch.latent))
        codes = self.generator.code_of(real.lerp(stray, MOST_MIXED * batch.rand(1, 1, 1)))
        batch.stash("codes", codes)
        batch.gather("codes", codes)
        noisy = with_noise(codes, self.settings.fit.noise, batch.randn(codes.shape[1]))
        error = self.generator.draw(noisy) - real
        return {"reconstruction": error.abs().mean() + SQUARED_WEIGHT * error.square().mean()}

    def prior_loss(self, batch: Batch) -> dict[str, Tensor]:
        codes, labels = batch.stashed("codes"), batch.examples[1].repeat_interleave(PRIOR_DRAWS)
        noise = batch.randn(PRIOR_DRAWS, codes.shape[1])
        noisy = with_noise(codes[:, None], self.settings.fit.prior_noise, noise)
        return {"flow": self.generator.flow.loss(noisy.flatten(0, 1), batch, labels)}

    def stages(self) -> list[Stage]:
        return [
            Stage(
                "fitting",
                self._default_steps,
                self.data,
                phases=self._phases,
                after_step=self._after_step,
                diagnostics=self._diagnostics,
            )
        ]

    def _phases(self) -> list[Phase]:
        optim, generator = self.settings.optim, self.generator
        weights = [weight for name, weight in generator.named_parameters() if not name.startswith("flow.")]
        fitting = adam_or_muon(weights, optim.lr, (0.9, 0.99), optim.muon_lr, 0.9)
        prior = torch.optim.Adam(generator.flow.parameters(), self.settings.fit.prior_lr, fused=True)
        schedule = named_schedule("linear", start=2 / 3, floor=0)
        return [
            Phase("fitting", fitting, self.fitting_loss, schedule=schedule, ema=self._ema()),
            Phase("prior", prior, self.prior_loss, schedule=schedule),
        ]

    def _after_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        self._track_mean_style(progress, results["fitting/codes"])

    def _diagnostics(self) -> Diagnostics:
        real, fake = self._real_and_fake(self.data.spread(16))
        return Diagnostics(variety(fake, real))
