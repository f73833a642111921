"""StyleGAN2 as published (Karras et al., CVPR 2020), with ADA (Karras et al., NeurIPS 2020).

With f = softplus, the phases of a step are:

    generator   f(−D(G(z)))                   the non-saturating logistic loss
    path        2 (‖Jᵀy‖ − a)²                path-length regularisation (eq. 4), every 4th step
    critic      f(D(G(z))) + f(−D(x))
    r1          γ/2 ‖∇ₓD(x)‖²                 R1 (Mescheder et al., 2018), every 16th step
"""

import math
from collections.abc import Iterator, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.augment.ada import ADA
from ganloom.base.errors import InputError
from ganloom.data.pictures import PictureSet
from ganloom.engine.health import Advice, Diagnostics, variety
from ganloom.engine.recipe import Batch, Phase, Progress, Stage
from ganloom.engine.schedules import every
from ganloom.losses.penalties import input_gradient, zero_centred_penalty
from ganloom.nets.spectral import iterate_spectral_norms
from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.nets.stylegan2.discriminator import Discriminator
from ganloom.nets.stylegan2.generator import Generator
from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe
from ganloom.recipes.stylegan2.settings import PublishedSettings

PLAIN_LR_SCALE = 1 / 20  # about 1/√fan-in, by which equalised weights are scaled and a subclass's are not


class Published(StyleGAN2Recipe):
    advice = Advice(
        divergence="a lower --optim.lr",
        critic_won="a larger --loss.gamma",
        memory="--augment.kind ada with a lower --augment.target, or more pictures",
        variety="a lower --optim.lr, a larger --loss.gamma, or a larger --train.batch",
    )
    settings: PublishedSettings

    def __init__(self, settings: PublishedSettings, data: PictureSet) -> None:
        super().__init__(settings, data)
        self.frozen = {parameter for parameter in self.parameters() if not parameter.requires_grad}
        ramp_examples = settings.augment.ramp_examples or (100_000 if settings.init_from else 500_000)
        self.ada = ADA(settings.augment.target, ramp_examples) if settings.augment.kind == "ada" else None
        self.gamma = self._default_gamma() if settings.loss.gamma is None else settings.loss.gamma

    def build_critic(self, arch: Architecture) -> nn.Module:
        options = self.settings.critic
        return Discriminator(arch, options.group, options.skips, options.label_layers)

    def _default_gamma(self) -> float:
        """The ADA paper's heuristic, γ = 0.0002 × pixels / batch."""
        _, height, width = self.data.shape
        return self.settings.loss.gamma_scale * height * width / self.settings.train.batch

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        fake = self.generate(batch)
        batch.stash("fake", fake)
        return {"adversarial": self.adversarial.generator(self.score(batch, fake))}

    def path_length_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Eq. 4, with Jᵀy = ∇_w (G(w) · y) for a random picture y. Half the batch is enough."""
        channels, height, width = self.data.shape
        stride = 2 if isinstance(self.generator, Generator) else 1  # a subclass's may need its whole batch
        styles = self._styles(batch)[::stride]
        noise = [maps[::stride] for maps in self.generator.draw_noise(batch.randn)]
        direction = batch.randn(channels, height, width)[::stride] / math.sqrt(height * width)
        gradient = input_gradient(lambda styles: self.generator(styles, noise) * direction, styles)
        lengths = gradient.square().sum(2).mean(1).sqrt()
        batch.report("length", lengths)
        weight = self.settings.loss.path_length * self.settings.loss.path_every
        return {"penalty": weight * (lengths - self.mean_path_length).square().mean()}

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        real, fake = self.real(batch), self.generate(batch)
        real_scores, fake_scores = self.score(batch, real), self.score(batch, fake)
        batch.report_scores(real_scores, fake_scores)
        self._report_overfitting(batch, real_scores)
        return {"adversarial": self.adversarial.critic(real_scores, fake_scores)}

    def r1_loss(self, batch: Batch) -> dict[str, Tensor]:
        return {"penalty": self.settings.loss.penalty_every * self._gradient_penalty(batch, self.real(batch))}

    def _gradient_penalty(self, batch: Batch, pictures: Tensor) -> Tensor:
        return self.gamma / 2 * zero_centred_penalty(lambda x: self.score(batch, x), pictures)

    def real(self, batch: Batch) -> Tensor:
        real = batch.examples[0] / 127.5 - 1
        if self.settings.pictures.mirror:
            return torch.where(batch.rand(1, 1, 1) < 0.5, real.flip(3), real)
        return real

    def generate(self, batch: Batch) -> Tensor:
        return self.generator(self._styles(batch), self.generator.draw_noise(batch.randn))

    def _styles(self, batch: Batch) -> Tensor:
        """With style mixing: the layers from a random cut on take their w from a second latent."""
        generator, labels, mixing = self.generator, batch.examples[1], self.settings.loss.mixing
        styles = generator.styles(batch.randn(generator.arch.latent), labels)
        batch.gather("styles", styles[:, 0])
        if not mixing:
            return styles
        cut = (1 + batch.rand(1, 1) * (generator.num_styles - 1)).floor()
        layers = torch.arange(generator.num_styles, device=cut.device)[:, None]
        is_second = (layers >= cut) & (batch.rand(1, 1) < mixing)
        return torch.where(is_second, generator.styles(batch.randn(generator.arch.latent), labels), styles)

    def score(self, batch: Batch, pictures: Tensor) -> Tensor:
        return self._unaugmented_score(self.ada(pictures, batch) if self.ada else pictures, batch.examples[1])

    def _unaugmented_score(self, pictures: Tensor, labels: Tensor) -> Tensor:
        scores = self.critic(pictures, labels) if self.data.classes else self.critic(pictures)
        return scores.float().reshape(len(pictures), -1)

    def _report_overfitting(self, batch: Batch, real_scores: Tensor) -> None:
        """The heuristic that steers ADA, r_t = E[sign D(x)] (its eq. 1)."""
        batch.report("real_sign", real_scores.sign())
        if self.ada:
            batch.report("augment_probability", self.ada.probability.clone())

    def stages(self) -> list[Stage]:
        return [
            Stage(
                "training",
                self._default_steps,
                self.data,
                phases=self._phases,
                after_step=self._after_step,
                diagnostics=self._diagnostics,
            )
        ]

    def _phases(self) -> list[Phase]:
        if self.adversarial.is_relative:
            raise InputError("A relativistic loss needs R1 and R2 in every step. Give --method adversarial.")
        return self._generator_phases() + self._critic_phases(has_lazy_r1=bool(self.gamma))

    def _generator_phases(self) -> list[Phase]:
        interval = self.settings.loss.path_every if self.settings.loss.path_length else None
        optimizer = self._optimizer(self.generator, _lazy_ratio(interval))
        main = Phase("generator", optimizer, self.generator_loss, ema=self._ema())
        return (
            [main, Phase("path", optimizer, self.path_length_loss, every(interval))] if interval else [main]
        )

    def _critic_phases(self, has_lazy_r1: bool) -> list[Phase]:
        interval = self.settings.loss.penalty_every if has_lazy_r1 else None
        optimizer = self._optimizer(self.critic, _lazy_ratio(interval))
        main = Phase("critic", optimizer, self.critic_loss)
        return [main, Phase("r1", optimizer, self.r1_loss, every(interval))] if interval else [main]

    def _optimizer(self, network: nn.Module, ratio: float) -> torch.optim.Optimizer:
        lr = self.settings.optim.lr * lr_scale(network, ratio)
        return torch.optim.Adam(self._trained(network), lr, (0.0, 0.99**ratio), fused=True)

    def _trained(self, network: nn.Module) -> Iterator[nn.Parameter]:
        return (parameter for parameter in network.parameters() if parameter not in self.frozen)

    def _after_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        if "path/length" in results:
            self.mean_path_length.lerp_(results["path/length"], 0.01)
        if self.ada:
            self.ada.adjust(progress.step, results["critic/real_sign"], self.settings.train.batch)
        iterate_spectral_norms(self.critic)  # which another critic than StyleGAN2's may have
        self._track_mean_style(progress, results["generator/styles"])

    def _diagnostics(self) -> Diagnostics:
        """A critic that has memorised the pictures scores them lower once they are shifted a little."""
        real, fake = self._real_and_fake(chosen := self.data.spread(16))
        labels = torch.tensor([self.data[index][1] for index in chosen], device=real.device)
        shift = max(1, min(real.shape[2:]) // 16)
        shifted = F.pad(real, (shift, 0, shift, 0), "replicate")[..., :-shift, :-shift]
        of_real, of_shifted, of_fake = (
            self._unaugmented_score(pictures.to(real.device), labels).mean()
            for pictures in (real, shifted, fake)
        )
        lead = of_real - of_fake  # in logits
        return Diagnostics(
            variety(fake, real), memory=float((of_real - of_shifted) / lead) if lead > 4 else None
        )


def _lazy_ratio(interval: int | None) -> float:
    """Lazy regularisation (appendix B) adds a step to every k, so Adam is slowed by c = k / (k + 1)."""
    return interval / (interval + 1) if interval else 1


def lr_scale(network: nn.Module, lazy_ratio: float) -> float:
    return lazy_ratio if isinstance(network, Generator | Discriminator) else lazy_ratio * PLAIN_LR_SCALE
