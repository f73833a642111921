"""The generator also sees the source photo, warped into the target's pose, and learns to repair it.

A cycle loss would reward hiding the target in the swap, so a swap must keep the warped source's shading
instead. The identity terms and the restoring stage are in additions.py, and the warp's loss in reposing.py.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.engine.recipe import Batch, Phase, Stage
from ganloom.engine.schedules import LRSchedule
from ganloom.faces.data.augment import colour_jitter
from ganloom.faces.data.filters import gaussian_blur
from ganloom.losses.adversarial import HINGE
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.simswap.additions import Additions
from ganloom.recipes.simswap.losses import l1
from ganloom.recipes.simswap.pairs import Task, is_swap
from ganloom.recipes.simswap.reposing import Reposer
from ganloom.recipes.simswap.settings import WarpSettings


class Warp(Additions):
    settings: WarpSettings

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        loss, task = self.settings.loss, self.task(batch)
        result = self.generator(task.given, task.source, task.picture)
        real, fake = self.features_for_generator(batch, task.target, result)
        terms = {"adversarial": loss.adversarial * HINGE.generator(self.critic.logits(fake))}
        terms |= self.identity_terms(batch, task, result)
        if is_swap(batch.progress):
            return terms | {"shading": loss.reconstruction * self.shading_error(task, result)}
        return terms | {
            "reconstruction": loss.reconstruction * l1(result, task.target),
            "features": loss.features * F.l1_loss(fake[-1], real[-1]),
        }

    def shading_error(self, task: Task, result: Tensor) -> Tensor:
        """Low-pass L1 to the warped source, pasted on the target's skin. Detail is left to the generator."""
        assert task.picture is not None
        pasted = self.disguise.pasted(task.target, self.reposer()(task.picture, task.target))
        has_picture = task.picture.abs().amax((1, 2, 3), keepdim=True) > 0
        weights = has_picture * (1 - self.disguise.mouth)  # the source's teeth would bleach closed lips
        return l1(*(gaussian_blur(weights * x, x.shape[-1] / 28) for x in (result, pasted)))

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        real, fake = map(self.critic.logits, self.features_for_critic(batch))
        batch.report_scores(real, fake)
        return {"adversarial": HINGE.critic(real, fake)}

    def reposing_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Warp one photo of a person onto another."""
        is_mirrored = batch.rand() < (0.5 if self.settings.faces.mirror else 0)
        source = self.jittered(batch, batch.examples["same_picture"], is_mirrored)
        target = self.jittered(batch, batch.examples["picture"], is_mirrored)
        return self.reposer().loss(source, target, self.disguise.face)

    def augmented_task(self, batch: Batch, swaps: bool, disguised: float) -> Task:
        loss, examples, views = self.settings.loss, batch.examples, self.random_views(batch)
        target, double = self.target_and_double(batch, views[0], bool(disguised))
        # Both get the same colour jitter, so that the colours are in the picture and not in the vector.
        both = torch.cat([target, self.jittered(batch, examples["same_picture"], views[1] == 1)], 3)
        target, own_picture = colour_jitter(both, batch, loss.jitter).chunk(2, 3)
        given = target
        if disguised:
            is_disguised = batch.rand(1, 1, 1) < disguised
            given = torch.where(is_disguised, self.disguise.whole_face(target, double), target)
            target = given + self.disguise.face * (target - given)  # the generator cannot restore the neck
        picture = self.jittered(batch, examples["other_picture"], views[1] == 1) if swaps else own_picture
        is_invented = batch.rand(1) < loss.invented if loss.invented else None
        if is_invented is not None:  # conditioning dropout, so that a vector alone works too
            picture = picture.masked_fill(is_invented[..., None, None], 0)
        return Task(target, given, *self.task_vectors(batch, swaps, views, is_invented), own_picture, picture)

    def generator_stages(self) -> list[Stage]:
        if self.settings.init_from:
            return super().generator_stages()
        count = self.settings.optim.reposing_examples
        reposing = self.generator_stage("reposing", count, self.reposing_phases, cost=0.06)
        return [reposing, *super().generator_stages()]

    def reposing_phases(self) -> list[Phase]:
        optim, schedule = self.settings.optim, LRSchedule("cosine")
        optimizer = adam_or_muon(
            self.reposer().parameters(), 2 * optim.lr, (0.9, 0.99), 2 * optim.muon_lr, 0.9
        )
        return [Phase("reposing", optimizer, self.reposing_loss, schedule=schedule, ema=self.average())]

    def reposer(self) -> Reposer:
        assert self.generator.reposer
        return self.generator.reposer
