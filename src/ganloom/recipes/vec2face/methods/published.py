"""Vec2Face as published (Wu et al., ICLR 2025): a photo's vector must suffice to redraw it.

R is the frozen recogniser, G the generator and D the discriminator. For a photo x, v = R(x) and y = G(v).
The weights, and the SSIM and token terms, are those of the authors' trainer.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.config.settings import PUBLISHED
from ganloom.engine.recipe import Batch, Phase, Progress
from ganloom.faces.data.people import FaceSet
from ganloom.faces.model import identity_distance
from ganloom.losses.adversarial import LEAST_SQUARES
from ganloom.losses.lpips import LPIPS
from ganloom.losses.similarity import Perceptual, ssim
from ganloom.nets.backbones import require_backbone
from ganloom.optim.ema import EMA
from ganloom.recipes.vec2face.networks import PatchCritic
from ganloom.recipes.vec2face.recipe import Vec2FaceRecipe
from ganloom.recipes.vec2face.settings import PaperLossSettings
from ganloom.weights.hub import PACKAGED

BETAS, WEIGHT_DECAY = (0.9, 0.99), 0.01


class Published(Vec2FaceRecipe):
    settings: PaperLossSettings

    @classmethod
    def defaults_here(cls, settings: Any) -> dict[str, Any]:
        """The published method has LPIPS, unless the options choose other features."""
        loss = settings.loss
        has_lpips = settings.method == PUBLISHED and loss.backbone != "random" and not loss.backbone_weights
        has_lpips &= not settings.was_given("loss.backbone")
        return super().defaults_here(settings) | ({"loss.lpips": PACKAGED} if has_lpips else {})

    @classmethod
    def require_downloads(cls, settings: Any) -> None:
        loss = settings.loss
        if loss.perceptual and loss.lpips:
            LPIPS(loss.lpips, loss.backbone_weights)
        elif loss.perceptual:
            remedy = "That is --loss.backbone-weights. --loss.perceptual 0 needs no download."
            require_backbone(loss.backbone, loss.backbone_weights, remedy)

    def __init__(self, settings: PaperLossSettings, data: FaceSet) -> None:
        super().__init__(settings, data)
        loss, weights = settings.loss, settings.loss.backbone_weights
        if loss.perceptual:
            self.perceptual = (
                LPIPS(loss.lpips, weights) if loss.lpips else Perceptual(loss.backbone, weights, 2)
            )

    def build_critic(self) -> nn.Module:
        return PatchCritic(self.settings.critic) if self.settings.loss.adversarial else nn.Module()

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        x, index = self.photos(batch)
        v = self.vectors[index]
        y, token_error = self.draw(batch, v)
        batch.stash("fake", y)
        batch.stash("real", x)
        terms = self.pixel_terms(y, x) | self.vector_terms(y, v, token_error) | self.perceptual_term(y, x)
        return terms | self.adversarial_term(batch, y, terms)

    def draw(self, batch: Batch, vectors: Tensor, *conditions: Tensor) -> tuple[Tensor, Tensor]:
        """Faces under a random mask, and the token loss."""
        mask = self.generator.mask(batch.rand(1 + self.generator.tokens), self.settings.model.masking)
        return self.generator(self.model.codes(vectors.float(), *conditions), *mask)

    def pixel_terms(self, y: Tensor, x: Tensor) -> dict[str, Tensor]:
        """(y − x)² and 1 − SSIM(y, x)."""
        loss = self.settings.loss
        return {"pixel": loss.pixel * F.mse_loss(y, x), "structure": loss.structure * (1 - ssim(y, x).mean())}

    def vector_terms(self, y: Tensor, v: Tensor, token_error: Tensor) -> dict[str, Tensor]:
        """1 − cos(R(y), v), and the squared error of the decoder's tokens to those before masking."""
        loss, distance = self.settings.loss, identity_distance(self.model.encoder(y), v)
        return {"identity": loss.identity * distance, "token": loss.token * token_error}

    def perceptual_term(self, y: Tensor, x: Tensor) -> dict[str, Tensor]:
        loss = self.settings.loss
        if not loss.perceptual:
            return {}
        return {"lpips" if loss.lpips else "perceptual": loss.perceptual * self.perceptual(y, x)}

    def adversarial_term(self, batch: Batch, y: Tensor, others: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """−D(y), once the discriminator has joined."""
        if not self.has_critic(batch.progress):
            return {}
        loss, fooling = self.settings.loss, -self.critic(y).mean()
        balance = self.adaptive_weight(others, fooling) if loss.adaptive else 1.0
        return {"adversarial": loss.adversarial * balance * fooling}

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        """½(D(x) − 1)² + ½D(y)²."""
        real, fake = self.critic(torch.cat([batch.stashed("real"), batch.stashed("fake")])).chunk(2)
        batch.report_scores(real, fake)
        return {"adversarial": LEAST_SQUARES.critic(real, fake)}

    def adaptive_weight(self, others: Mapping[str, Tensor], fooling: Tensor) -> Tensor:
        """VQGAN's: the ratio of the other terms' gradient to the adversarial one's, at the last layer."""
        last = self.generator.painter.conv_out.weight
        theirs, its = (
            torch.autograd.grad(term, last, retain_graph=True)[0].norm()
            for term in (torch.stack(list(others.values())).sum(), fooling)
        )
        return 0.8 * (theirs / (its + 1e-4)).clamp(max=1e4)

    def has_critic(self, progress: Progress) -> bool:
        loss = self.settings.loss
        return loss.adversarial > 0 and progress.fraction >= loss.adversarial_start

    def drawing_phases(self) -> list[Phase]:
        generator = Phase(
            "generator",
            self.generator_optimizer(),
            self.generator_loss,
            schedule=self.warmup_and_cosine,
            eager=self.settings.loss.adaptive,
            variant=self.has_critic,
            ema=self.average(),
        )
        if not self.settings.loss.adversarial:
            return [generator]
        return [generator, Phase("critic", self.adamw(self.critic), self.critic_loss, self.has_critic)]

    def warmup_and_cosine(self, progress: Progress) -> float:
        warmup = max(self.settings.optim.warmup * (progress.steps or 1000), 1)
        gone = max(0.0, progress.planned_step - warmup) / max((progress.steps or 1000) - warmup, 1)
        return min(1.0, (progress.planned_step + 1) / warmup) * (1 + math.cos(math.pi * min(gone, 1))) / 2

    def generator_optimizer(self) -> torch.optim.Optimizer:
        return self.adamw(self.generator)

    def adamw(self, network: nn.Module) -> torch.optim.Optimizer:
        lr = self.settings.optim.lr
        return torch.optim.AdamW(network.parameters(), lr, BETAS, weight_decay=WEIGHT_DECAY, fused=True)

    def average(self) -> EMA:
        """The model is the latest weights."""
        return EMA(self.model.generator, self.generator, decay=0)
