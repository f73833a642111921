"""Ordinary GAN training: the published method, with a choice of loss, critic and augmentation.

logistic, hinge   one term for each network, and the lazy penalties of published.py
r3gan             with f = softplus and d = D(x) − D(G(z)) (Huang et al., NeurIPS 2024):
                  generator f(d); critic f(−d) + γ/2 ‖∇D(x)‖² + γ/2 ‖∇D(G(z))‖², in every step
"""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor, nn

from ganloom.augment.diffaugment import diffaugment
from ganloom.data.pictures import PictureSet
from ganloom.engine.recipe import Batch, Phase
from ganloom.engine.schedules import named_schedule
from ganloom.losses.adversarial import HINGE, LOGISTIC, RELATIVISTIC, AdversarialLoss
from ganloom.nets.backbones import require_backbone
from ganloom.nets.projected import ProjectedDiscriminator
from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.stylegan2.methods.published import Published, lr_scale
from ganloom.recipes.stylegan2.options import AdversarialOptions
from ganloom.recipes.stylegan2.settings import AdversarialSettings

LOSSES = {"logistic": LOGISTIC, "r3gan": RELATIVISTIC, "hinge": HINGE}


class Adversarial(Published):
    advice = replace(
        Published.advice,
        divergence="a lower --optim.lr and --optim.muon-lr",
        critic_won="a larger --loss.gamma, or --augment.kind diffaugment",
        memory="--augment.kind diffaugment or ada, or more pictures",
    )
    settings: AdversarialSettings  # type: ignore[assignment]

    @classmethod
    def require_downloads(cls, options: AdversarialOptions, prefix: str = "") -> None:
        if options.critic.kind == "projected":
            remedy = f"That is --{prefix}critic.backbone-weights. The residual critic needs no download."
            require_backbone(options.critic.backbone, options.critic.backbone_weights, remedy)

    @classmethod
    def _channels(cls, settings: AdversarialSettings) -> int | None:
        return settings.pictures.channels or (3 if settings.critic.kind == "projected" else None)

    def __init__(self, settings: AdversarialSettings, data: PictureSet) -> None:
        super().__init__(settings, data)  # type: ignore[arg-type]
        self._scale_outputs(settings.model.output_scale)

    def build_critic(self, arch: Architecture) -> nn.Module:
        options, size = self.settings.critic, (arch.height, arch.width)
        if options.kind == "residual":
            return super().build_critic(arch)
        return ProjectedDiscriminator(
            size, options.backbone, options.backbone_weights, options.head_width, arch.classes
        )

    def _default_gamma(self) -> float:
        return super()._default_gamma() if self.settings.critic.kind == "residual" else 0

    @cached_property
    def adversarial(self) -> AdversarialLoss:  # type: ignore[override]
        return LOSSES[self.settings.loss.kind]

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        fake = self.generate(batch)
        batch.stash("fake", fake)
        scores = self.score(batch, fake)
        if self.adversarial.is_relative:
            scores = scores - self.score(batch, self.real(batch))
        return {"adversarial": self.adversarial.generator(scores)}

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        real, is_relative = self.real(batch), self.adversarial.is_relative
        fake = batch.stashed("fake") if self.settings.optim.reuse_fakes else self.generate(batch)
        real_scores, fake_scores = self.score(batch, real), self.score(batch, fake)
        batch.report_scores(real_scores, fake_scores)
        # A relativistic loss leaves the scores' level free, so ADA measures them from the fakes'.
        self._report_overfitting(batch, real_scores - fake_scores if is_relative else real_scores)
        terms = {"adversarial": self.adversarial.critic(real_scores, fake_scores)}
        if is_relative and self.gamma:
            terms |= {"r1": self._gradient_penalty(batch, real), "r2": self._gradient_penalty(batch, fake)}
        return terms

    def generate(self, batch: Batch) -> Tensor:
        fake, share = super().generate(batch), self.settings.optim.clip_fakes
        return fake.lerp(fake.clamp(-1, 1), share) if share else fake

    def score(self, batch: Batch, pictures: Tensor) -> Tensor:
        if self.settings.augment.kind == "diffaugment":
            pictures = diffaugment(pictures, batch, self.settings.augment.colour)
        return super().score(batch, pictures)

    def _phases(self) -> list[Phase]:
        optim, is_relative = self.settings.optim, self.adversarial.is_relative
        generator = self._generator_phases()
        critic = self._critic_phases(has_lazy_r1=bool(self.gamma) and not is_relative)
        # R3GAN updates its critic first, which it cannot do on the generator's fakes.
        phases = critic + generator if is_relative and not optim.reuse_fakes else generator + critic
        return [replace(phase, schedule=named_schedule(optim.schedule, start=2 / 3)) for phase in phases]

    def _optimizer(self, network: nn.Module, ratio: float) -> torch.optim.Optimizer:
        optim, betas = self.settings.optim, (0.0, 0.99**ratio)
        if isinstance(network, ProjectedDiscriminator):  # whose weights are not equalised
            lr = self.settings.critic.head_lr * ratio
            return torch.optim.Adam(network.trainable(), lr, betas, fused=True)
        scale = lr_scale(network, ratio)
        return adam_or_muon(self._trained(network), optim.lr * scale, betas, optim.muon_lr * scale)
