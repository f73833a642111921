"""The published losses, with two terms that match translations to real examples:

    L_G += match·[InfoNCE(v, â) + InfoNCE(v̂, a)] + energy·[ES(v̂, v) + ES(â, a)]
    L_D += InfoNCE(v, a)

InfoNCE matches each input with its partner, by the critic's embeddings. The energy score ES matches the
distribution of a class's translations with that of its real examples, where pairs share only a class.
"""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.engine.recipe import Batch, Phase
from ganloom.engine.schedules import named_schedule
from ganloom.losses.energy import energy_score
from ganloom.optim.ema import EMA
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.cmcgan.augment import add_noise, random_equaliser, shift_pitch_and_tempo
from ganloom.recipes.cmcgan.data.pairs import PairSet
from ganloom.recipes.cmcgan.methods.published import PairMaps, Published, Translations
from ganloom.recipes.cmcgan.networks import PairCritic
from ganloom.recipes.cmcgan.settings import MatchingLosses, MatchingSettings, Networks

TEMPERATURE = 0.15


class Matching(Published):
    settings: MatchingSettings

    @classmethod
    def read_data(cls, path: Path, settings: MatchingSettings) -> PairSet:  # type: ignore[override]
        data = super().read_data(path, settings)
        if not data.layout.by_class and settings.loss.energy not in (0, MatchingLosses().energy):
            data.warnings.append(
                "These pairs are fixed, so --loss.energy has no effect without --pairs.by-class."
            )
        return data

    def architecture(self) -> Networks:
        return self.settings.model

    def build_critic(self, networks: Networks) -> PairCritic:
        return PairCritic(self.data.shape, self.model.sound_shape, networks, self.settings.loss.match > 0)

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        weights, translations = self.settings.loss, self.translate(batch)
        (v, a, v_hat, a_hat, _), fake_pairs = translations, self.fake_pairs(translations)
        terms = self.adversarial_term(fake_pairs)
        if weights.match:
            terms["match"] = weights.match * torch.stack([self.info_nce(batch, p) for p in fake_pairs]).sum()
        if weights.energy and self.data.layout.by_class:
            kinds = batch.examples["kind"]
            terms["energy"] = weights.energy * (energy_score(v_hat, v, kinds) + energy_score(a_hat, a, kinds))
        return terms | self.consistency_terms(translations)

    def path_targets(self, translations: Translations) -> tuple[Tensor, Tensor]:
        """L1 to a partner that shares only the class would pull each result to the class's blurred mean, and
        teach the generators to ignore z. So for such pairs the targets are the direct translations."""
        if self.data.layout.by_class:
            return translations.v_hat.detach(), translations.a_hat.detach()
        return super().path_targets(translations)

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        """The generators have stepped first, so their translations are at hand."""
        loss, real_pairs = self.criticise(batch)
        terms = {"adversarial": loss}
        if self.settings.loss.match:
            terms["match"] = self.info_nce(batch, real_pairs)
        return terms

    def info_nce(self, batch: Batch, pairs: PairMaps) -> Tensor:
        """The cross-entropy of finding each picture's sounds and each sound's pictures in the microbatch."""
        logits = self.critic.similarities(*pairs) / TEMPERATURE
        kinds = batch.examples["kind"]
        if len(self.training_pairs.kinds) == 1:  # with a single recording, its other moments are negatives
            kinds = torch.arange(batch.size, device=kinds.device)
        matches = (kinds[:, None] == kinds).float()
        targets = matches / matches.sum(1, keepdim=True)
        return (F.cross_entropy(logits, targets) + F.cross_entropy(logits.T, targets)) / 2

    def input_sound(self, batch: Batch, a: Tensor) -> Tensor:
        """Only inputs are augmented. With noisy targets, generated sounds would learn the noise."""
        sound = self.settings.sound
        if sound.pitch or sound.speed:
            a = shift_pitch_and_tempo(a, batch, sound.pitch, sound.speed)
        if sound.tone_db:
            a = random_equaliser(a, batch, sound.tone_db, sound.range_db)
        return add_noise(a, batch, sound.noise, sound.range_db) if sound.noise else a

    def phases(self, stage: int) -> list[Phase]:
        optim = self.settings.optim

        def optimizer(network: nn.Module) -> torch.optim.Optimizer:
            betas = optim.beta1, 0.99
            return adam_or_muon(
                network.parameters(), optim.lr, betas, optim.muon_lr, optim.beta1, optim.weight_decay
            )

        schedule, ema = named_schedule(optim.schedule), EMA(self.model.generators, self.generators, optim.ema)
        return [
            Phase("generator", optimizer(self.generators), self.generator_loss, schedule=schedule, ema=ema),
            Phase("critic", optimizer(self.critic), self.critic_loss, schedule=schedule),
        ]
