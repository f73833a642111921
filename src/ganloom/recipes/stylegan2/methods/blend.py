"""Training around fitted codes, which gives in minutes what the published losses give in hours.

First the generator learns to reconstruct each picture x from a code c of its own (generative latent
optimisation, Bojanowski et al., 2018). Then a critic D on frozen features φ joins, and teaches it to draw
well between those codes too. With f = softplus, and Lap₁ the L1 distance between Laplacian pyramids:

    fitting     Lap₁(G(c), x)
    generator   f(−D(φ(fake))) + weight × (‖φ(G(c)) − φ(x)‖₁ + pixel_weight × Lap₁(G(c), x))
    critic      f(D(φ(fake))) + f(−D(φ(x)))

Half of the fakes are reconstructions G(c), and half are drawn from blends of two neighbouring codes.
"""

import math
from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor, nn

from ganloom.base.errors import InputError
from ganloom.data.pictures import PictureSet
from ganloom.engine.health import Advice, Diagnostics, variety
from ganloom.engine.recipe import Batch, Phase, Stage
from ganloom.engine.schedules import LRSchedule, named_schedule
from ganloom.losses.adversarial import LOGISTIC
from ganloom.losses.reconstruction import laplacian_l1, perceptual_l1
from ganloom.nets.feature_critic import STAGES, FeatureCritic, over_grey
from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.nets.stylegan2.prior import JITTER
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.stylegan2.codes import CodedPictures, first_codes
from ganloom.recipes.stylegan2.fitted import Fitted
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.options import MOST_CODES
from ganloom.recipes.stylegan2.settings import BlendSettings
from ganloom.storage.model import Model

RECONSTRUCTED = 0.5  # the share of the fakes that are drawn from their own picture's code


class Blend(Fitted):
    advice = Advice(
        divergence="a lower --optim.lr and --optim.muon-lr",
        critic_won="a larger --fit.share, or a wider generator",
        variety="a lower --optim.lr, or a larger --fit.weight",
    )
    settings: BlendSettings

    @classmethod
    def require_learnable(cls, data: PictureSet, settings: BlendSettings) -> None:
        super().require_learnable(data, settings)
        if len(data) > settings.fit.pictures:
            more = ", or raise --fit.pictures" if len(data) <= MOST_CODES else ""
            raise InputError(
                f"{data.path} has {len(data):,} pictures to train on, and blend fits a code to at most "
                f"{settings.fit.pictures:,}. Choose another --method, or give fewer pictures{more}."
            )

    def __init__(self, settings: BlendSettings, data: PictureSet) -> None:
        super().__init__(settings, data)
        self._scale_outputs(settings.model.output_scale)
        codes = first_codes(self.examples, self.critic, settings.model.latent)
        for generator in (self.generator, self.model.generator):
            generator.prior.start_at(codes.clone(), self.examples.labels)

    @cached_property
    def examples(self) -> CodedPictures:
        return CodedPictures(self.data, self.settings.fit.pictures, self.settings.pictures.mirror)

    def _architecture(self) -> Architecture:
        return super()._architecture().model_copy(update={"codes": len(self.examples)})

    def build_critic(self, arch: Architecture) -> nn.Module:
        fit = self.settings.fit
        return FeatureCritic(fit.backbone, fit.backbone_weights, self.data.pictures(self.data.spread(128)))

    def fitting_loss(self, batch: Batch) -> dict[str, Tensor]:
        """In pixels alone, which takes more than twice the steps that features would in the same time."""
        fake = self._draw(batch, self._own_codes(batch))
        return {"reconstruction": laplacian_l1(fake - self.real(batch)).mean()}

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        """One pass through the backbone serves both terms, and the critic's loss after them."""
        is_reconstructed = batch.rand() < RECONSTRUCTED
        blends = self.generator.prior(batch.randn(self.generator.arch.latent), batch.examples[1])
        fake = self._draw(batch, torch.where(is_reconstructed[:, None], self._own_codes(batch), blends))
        real = self.real(batch)
        of_fake, of_real = self._features(batch, fake, real)
        for stage in range(STAGES):
            batch.stash(f"fake_{stage}", of_fake[stage])
            batch.stash(f"real_{stage}", of_real[stage])
        distances = perceptual_l1(of_fake, of_real) + self.settings.fit.pixel_weight * laplacian_l1(
            fake - real
        )
        reconstruction = (is_reconstructed * distances).mean() / RECONSTRUCTED
        return {
            "adversarial": torch.stack([LOGISTIC.generator(s) for s in self.critic.scores(of_fake)]).mean(),
            "reconstruction": self.settings.fit.weight * reconstruction,
        }

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        real, fake = (
            self.critic.scores([batch.stashed(f"{origin}_{stage}") for stage in range(STAGES)])
            for origin in ("real", "fake")
        )
        batch.report_scores(torch.cat(real, dim=1), torch.cat(fake, dim=1))
        return {"adversarial": torch.stack(list(map(LOGISTIC.critic, real, fake))).mean()}

    def real(self, batch: Batch) -> Tensor:
        return batch.examples[0] / 127.5 - 1

    def _own_codes(self, batch: Batch) -> Tensor:
        return self.generator.prior.codes[batch.examples[2]] + JITTER * batch.randn(
            self.generator.arch.latent
        )

    def _draw(self, batch: Batch, codes: Tensor) -> Tensor:
        styles = self.generator.styles_of_codes(codes, batch.examples[1])
        batch.gather("styles", styles[:, 0])
        fake = self.generator(styles, self.generator.draw_noise(batch.randn))
        return fake.lerp(fake.clamp(-1, 1), self.settings.optim.clip_fakes)

    def _features(self, batch: Batch, fake: Tensor, real: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        if real.shape[1] == 4:
            darkening = batch.rand(1, 1, 1)
            fake, real = over_grey(fake, darkening), over_grey(real, darkening)
        return self.critic.features(fake), self.critic.features(real)

    def stages(self) -> list[Stage]:
        steps, share = self._default_steps, self.settings.fit.share
        fitting = Stage(
            "fitting",
            math.ceil(steps * share),
            self.examples,
            phases=self._fitting_phases,
            after_step=lambda progress, results: self._track_mean_style(progress, results["fitting/styles"]),
            diagnostics=self._diagnostics,
        )
        training = Stage(
            "training",
            math.ceil(steps * (1 - share)),
            self.examples,
            phases=self._training_phases,
            after_step=lambda progress, results: self._track_mean_style(
                progress, results["generator/styles"]
            ),
            diagnostics=self._diagnostics,
        )
        return [fitting, training]

    def _fitting_phases(self) -> list[Phase]:
        optim = self.settings.optim
        optimizer = adam_or_muon(self.generator.parameters(), 2 * optim.lr, (0.9, 0.99), optim.muon_lr, 0.9)
        return [Phase("fitting", optimizer, self.fitting_loss, schedule=self._schedule, ema=self._ema())]

    def _training_phases(self) -> list[Phase]:
        optim, codes = self.settings.optim, self.generator.prior.directions
        without_codes = (parameter for parameter in self.generator.parameters() if parameter is not codes)
        generator, critic = (
            adam_or_muon(parameters, optim.lr, (0.0, 0.99), optim.muon_lr)
            for parameters in (without_codes, self.critic.heads.parameters())
        )
        return [
            Phase("generator", generator, self.generator_loss, schedule=self._schedule, ema=self._ema()),
            Phase("critic", critic, self.critic_loss, schedule=self._schedule),
        ]

    @property
    def _schedule(self) -> LRSchedule:
        return named_schedule(self.settings.optim.schedule, start=2 / 3, floor=0)

    def _diagnostics(self) -> Diagnostics:
        """No test of memorising, which this method does on purpose."""
        real, fake = self._real_and_fake(self.data.spread(16))
        return Diagnostics(variety(fake, real))

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> str:
        assert isinstance(model, StyleGAN2)
        note = super().init_from(model, state)
        if model.spec.arch.codes:
            return note
        return f"{note} It has no codes. To keep its latent space, give --method adversarial.".lstrip()
