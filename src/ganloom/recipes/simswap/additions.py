"""What all SimSwap's methods but `published` add, so as to learn quickly from few people."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.engine.recipe import Batch, Phase, Stage
from ganloom.engine.schedules import named_schedule
from ganloom.faces.data.augment import mirrored, random_affine
from ganloom.faces.data.people import FaceSet
from ganloom.faces.encoding.scores import person_means
from ganloom.faces.model import identity_distance
from ganloom.optim.ema import EMA
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.simswap.disguise import Disguise
from ganloom.recipes.simswap.losses import l1
from ganloom.recipes.simswap.pairs import Pairs, Task, is_swap
from ganloom.recipes.simswap.recipe import SimSwapRecipe
from ganloom.recipes.simswap.settings import AdditionsSettings
from ganloom.recipes.simswap.skin import toned_like

BETAS = (0.0, 0.99)


class Additions(SimSwapRecipe):
    advice = replace(SimSwapRecipe.advice, divergence="a lower --optim.lr and --optim.muon-lr")
    settings: AdditionsSettings
    means: Tensor  # for each photo, its person's mean vector

    def __init__(self, settings: AdditionsSettings, data: FaceSet) -> None:
        super().__init__(settings, data)
        self.disguise = Disguise(data.side, settings.faces.template)

    def restoring_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Pretraining as a denoising autoencoder, without the encoder or the critic: undo a disguise."""
        task = self.augmented_task(batch, swaps=False, disguised=1)
        return {"reconstruction": l1(self.generator(task.given, task.source, task.picture), task.target)}

    def identity_terms(self, batch: Batch, task: Task, result: Tensor) -> dict[str, Tensor]:
        """The identity loss after jitter, and a hinge on likeness to the target beyond the source's own."""
        loss = self.settings.loss
        if is_swap(batch.progress) and loss.toned:
            toned = toned_like(result, task.target, self.disguise.face)
            result = torch.where(batch.rand(1, 1, 1) < loss.toned, toned, result)
        seen = self.model.encoder(random_affine(result, batch, loss.jitter))
        terms = {"identity": loss.identity * identity_distance(seen, task.wanted)}
        if is_swap(batch.progress) and loss.leakage:
            excess = F.cosine_similarity(seen, task.own) - F.cosine_similarity(task.source.float(), task.own)
            terms["leakage"] = loss.leakage * excess.relu().mean()
        return terms

    def pairs(self) -> Pairs:
        has_disguises = bool(self.settings.loss.disguised or self.settings.optim.restoring_examples)
        return Pairs(
            self.data.training, self.settings.seed, has_disguises, self.model.spec.networks.source_picture
        )

    def task(self, batch: Batch) -> Task:
        swaps = is_swap(batch.progress)
        return self.augmented_task(batch, swaps, 0 if swaps else self.settings.loss.disguised)

    def augmented_task(self, batch: Batch, swaps: bool, disguised: float) -> Task:
        """`disguised` is the share of targets that the generator sees in disguise."""
        raise NotImplementedError

    def target_and_double(self, batch: Batch, view: Tensor, with_double: bool) -> tuple[Tensor, Tensor]:
        """With the same flip and affine jitter. A double that is not asked for has no channels."""
        names = ("picture", "double") if with_double else ("picture",)
        pictures = self.jittered(batch, torch.cat([batch.examples[name] for name in names], 1), view == 1)
        return pictures[:, :3], pictures[:, 3:]

    def jittered(self, batch: Batch, pictures: Tensor, is_mirrored: Tensor) -> Tensor:
        """From bytes."""
        return random_affine(mirrored(pictures / 127.5 - 1, is_mirrored), batch, self.settings.loss.jitter)

    def task_vectors(
        self, batch: Batch, swaps: bool, views: Sequence[Tensor], is_invented: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """A task's `own`, `source` and `wanted`. Sources that `is_invented` marks are random identities."""
        examples, space = batch.examples, self.model.space
        own, photo = self.vectors[examples["target"], views[0]], examples["other" if swaps else "same"]
        source, person = self.vectors[photo, views[1]], self.means[photo]
        if swaps and is_invented is not None:
            person = torch.where(is_invented, space.invented(batch.randn(own.shape[1])), person)
            source = torch.where(is_invented, person + batch.randn(own.shape[1]) @ space.within, source)
        # A photo's offset from its person's mean vector stands for its pose, expression and light.
        posed_as_target = person + own - self.means[examples["target"]]
        return own, source, source + self.settings.loss.keep_attributes * (posed_as_target - source)

    def features_for_generator(self, batch: Batch, target: Tensor, result: Tensor) -> Sequence[list[Tensor]]:
        real, fake = super().features_for_generator(batch, target, result)
        for stage, pair in enumerate(zip(real, fake, strict=True)):
            batch.stash(f"features{stage}", torch.stack(pair))
        return real, fake

    def features_for_critic(self, batch: Batch) -> Sequence[Sequence[Tensor]]:
        if not self.settings.optim.reuse_fakes:
            return super().features_for_critic(batch)
        pairs = (batch.stashed(f"features{stage}") for stage in range(self.settings.critic.stages))
        return list(zip(*pairs, strict=True))

    def precompute(self) -> None:
        super().precompute()
        labels = self.data.training.labels
        self.means = person_means(self.vectors.mean(1).cpu(), labels)[labels].to(self.model.device)

    def generator_stages(self) -> list[Stage]:
        count = self.settings.optim.restoring_examples
        if not count or self.settings.init_from:
            return super().generator_stages()
        restoring = self.generator_stage("restoring", count, self.restoring_phases, cost=0.35)
        return [restoring, *super().generator_stages()]

    def restoring_phases(self) -> list[Phase]:
        return [Phase("restoring", self.generator_optimizer(), self.restoring_loss, ema=self.average())]

    def swapping_phases(self) -> list[Phase]:
        optim = self.settings.optim
        phase = partial(Phase, schedule=named_schedule(optim.schedule), variant=is_swap)
        return [
            phase("generator", self.generator_optimizer(), self.generator_loss, ema=self.average()),
            phase("critic", adam_or_muon(self.critic.trainable(), optim.lr, BETAS, 0), self.critic_loss),
        ]

    def generator_optimizer(self) -> torch.optim.Optimizer:
        """A reposer has a stage of its own, and stays frozen after it."""
        optim, named = self.settings.optim, self.generator.named_parameters()
        parameters = [value for name, value in named if not name.startswith("reposer.")]
        return adam_or_muon(parameters, optim.lr, BETAS, optim.muon_lr, momentum=0.8)

    def average(self) -> EMA:
        return EMA(self.model.generator, self.generator, self.settings.optim.ema)
