"""SimSwap as its authors train it (Chen et al., ACM MM 2020, and their later trainers).

G is the generator, E the identity encoder, D the projected discriminator and F its deepest frozen features.
For a target a and a source's vector e, the result is y = G(a, e).
"""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.config.settings import PUBLISHED
from ganloom.engine.recipe import Batch, Phase
from ganloom.faces.data.augment import mirrored
from ganloom.faces.model import identity_distance
from ganloom.losses.adversarial import HINGE
from ganloom.optim.ema import EMA
from ganloom.recipes.simswap.losses import l1
from ganloom.recipes.simswap.pairs import Task, is_swap
from ganloom.recipes.simswap.recipe import SimSwapRecipe
from ganloom.recipes.simswap.settings import PublishedSettings, VectorSettings, WarpCycleSettings


class Published(SimSwapRecipe):
    settings: PublishedSettings | VectorSettings | WarpCycleSettings

    @classmethod
    def defaults_here(cls, settings: Any) -> dict[str, Any]:
        """The public trainer has its own identity weight and learning rate."""
        is_public = settings.method == PUBLISHED and settings.loss.schedule == "public"
        public = {"loss.identity": 30, "optim.lr": min(settings.optim.lr, 0.0004)} if is_public else {}
        return super().defaults_here(settings) | public

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        loss, task = self.settings.loss, self.task(batch)
        result = self.generator(task.given, task.source, task.picture)
        real, fake = self.features_for_generator(batch, task.target, result)
        terms = {"adversarial": loss.adversarial * HINGE.generator(self.critic.logits(fake))}  # −D(y)
        terms |= self.identity_terms(batch, task, result)
        if not is_swap(batch.progress):
            terms["reconstruction"] = loss.reconstruction * l1(result, task.target)  # |y − a|
        if not is_swap(batch.progress) or loss.schedule == "public":
            terms["features"] = loss.features * F.l1_loss(fake[-1], real[-1])  # weak feature matching
        else:
            returned = self.generator(result, task.own, task.own_picture)  # r = G(y, E(a))
            terms["cycle"] = loss.reconstruction * l1(returned, task.target)  # |r − a|
            features = self.critic.features(returned)
            terms["cycle_features"] = loss.features * F.l1_loss(features[-1], real[-1])  # |F(r) − F(a)|
        return terms

    def identity_terms(self, batch: Batch, task: Task, result: Tensor) -> dict[str, Tensor]:
        """1 − cos(E(y), e)."""
        distance = identity_distance(self.model.encoder(result), task.wanted)
        return {"identity": self.settings.loss.identity * distance}

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        """relu(1 − D(a)) + relu(1 + D(y))."""
        real, fake = map(self.critic.logits, self.features_for_critic(batch))
        batch.report_scores(real, fake)
        return {"adversarial": HINGE.critic(real, fake)}

    def task(self, batch: Batch) -> Task:
        examples, (target_view, source_view) = batch.examples, self.random_views(batch)
        target = mirrored(examples["picture"] / 127.5 - 1, target_view == 1)
        own = self.vectors[examples["target"], target_view]
        source = self.vectors[examples["other" if is_swap(batch.progress) else "same"], source_view]
        return Task(target, given=target, own=own, source=source, wanted=source)

    def swapping_phases(self) -> list[Phase]:
        adam = partial(torch.optim.Adam, lr=self.settings.optim.lr, betas=(0.0, 0.99), fused=True)
        latest = EMA(self.model.generator, self.generator, decay=0)
        generator = Phase(
            "generator", adam(self.generator.parameters()), self.generator_loss, variant=is_swap, ema=latest
        )
        critic = Phase("critic", adam(self.critic.trainable()), self.critic_loss, variant=is_swap)
        return [critic, generator] if self.settings.loss.schedule == "cycle" else [generator, critic]
