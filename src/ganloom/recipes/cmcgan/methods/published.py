"""CMCGAN's published losses. v is a picture, a is a sound's spectrogram, and a hat marks a translation.

With sp for softplus, and v' and a' from an example that does not match:

    â = F_VA(v),  v̂ = F_AV(a)
    L_cons = |F_AV(â) − v| + |F_VA(v̂) − a| + |F_AV(F_AA(a)) − v| + |F_VA(F_VV(v)) − a|
    L_G = sp(−D(v, â)) + sp(−D(v̂, a)) + 2·L_cons
    L_D = ⅓·[2·sp(−D(v, a)) + sp(D(v, a')) + sp(D(v', a)) + sp(D(v, â)) + sp(D(v̂, a))]

The critic steps first. The generators then step on the same â and v̂, as the updated critic scores them.
The weights and that order are those of the reference trainer, excitohe/VAMG.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.functional import softplus

from ganloom.engine.recipe import Batch, Phase
from ganloom.optim.ema import EMA
from ganloom.recipes.cmcgan.networks import PairCritic
from ganloom.recipes.cmcgan.recipe import CMCGANRecipe
from ganloom.recipes.cmcgan.settings import Networks

PairMaps = tuple[Tensor, Tensor]  # from the critic's picture tower and its sound tower


class Translations(NamedTuple):
    v: Tensor
    a: Tensor
    v_hat: Tensor
    a_hat: Tensor
    condition: Tensor  # [y, z], which all eight generator calls share


class Published(CMCGANRecipe):
    def architecture(self) -> Networks:
        return Networks(**dict(self.settings.model), norm="instance", sound_encoder="strided")

    def build_critic(self, networks: Networks) -> PairCritic:
        return PairCritic(self.data.shape, self.model.sound_shape, networks, embeds=False)

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        """L_G."""
        translations = self.translate(batch)
        return self.adversarial_term(self.fake_pairs(translations)) | self.consistency_terms(translations)

    def translate(self, batch: Batch) -> Translations:
        """Both phases of a step get the same v, a and z."""
        drawn = *self.real(batch, "picture", "sound"), batch.randn(self.settings.model.latent)
        v, a, z = (batch.stashed(name, default=value) for name, value in zip("vaz", drawn, strict=True))
        condition = self.model.condition(batch.examples["kind"], z)
        a_hat = self.generators.to_sound(v, condition)
        v_hat = self.generators.to_picture(self.input_sound(batch, a), condition)
        batch.stash("v_hat", v_hat)
        batch.stash("a_hat", a_hat)
        return Translations(v, a, v_hat, a_hat, condition)

    def fake_pairs(self, translations: Translations) -> list[PairMaps]:
        """(v, â) and (v̂, a)."""
        v, a, v_hat, a_hat, _ = translations
        (v_maps,), (a_maps,) = self.critic.maps([v], [a])
        (v_hat_maps,), (a_hat_maps,) = self.critic.maps([v_hat], [a_hat])
        return [(v_maps, a_hat_maps), (v_hat_maps, a_maps)]

    def input_sound(self, batch: Batch, a: Tensor) -> Tensor:
        """What F_AV is given for a real sound."""
        return a

    def adversarial_term(self, fake_pairs: list[PairMaps]) -> dict[str, Tensor]:
        """sp(−D(v, â)) + sp(−D(v̂, a))."""
        terms = [softplus(-self.critic(*pair)).mean() for pair in fake_pairs]
        return {"adversarial": torch.stack(terms).sum()}

    def consistency_terms(self, translations: Translations) -> dict[str, Tensor]:
        """L_cons. Its first two paths are the cycles, and its last two end at the partner."""
        v, a, v_hat, a_hat, condition = translations
        weights, nets = self.settings.loss, self.generators
        target_v, target_a = self.path_targets(translations)
        halfway = {"cycle": (v_hat, a_hat)} if weights.cycle else {}
        if weights.paired:
            halfway["paired"] = nets.within_picture(v, condition), nets.within_sound(a, condition)
        if not halfway:
            return {}
        pictures, sounds = map(torch.cat, zip(*halfway.values(), strict=True))  # for one pass per generator
        conditions = condition.repeat(len(halfway), 1)
        ends = nets.to_picture(sounds, conditions), nets.to_sound(pictures, conditions)
        return {
            name: getattr(weights, name) * (F.l1_loss(end_v, target_v) + F.l1_loss(end_a, target_a))
            for name, end_v, end_a in zip(halfway, *(end.split(len(v)) for end in ends), strict=True)
        }

    def path_targets(self, translations: Translations) -> tuple[Tensor, Tensor]:
        return translations.v, translations.a

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        self.translate(batch)
        loss, _ = self.criticise(batch)
        return {"adversarial": loss}

    def criticise(self, batch: Batch) -> tuple[Tensor, PairMaps]:
        """L_D, and the maps of the real pairs."""
        wrong_v, wrong_a = self.real(batch, "wrong_picture", "wrong_sound")
        pictures = [batch.stashed("v"), wrong_v, batch.stashed("v_hat")]
        sounds = [batch.stashed("a"), wrong_a, batch.stashed("a_hat")]
        (v, wrong_v, v_hat), (a, wrong_a, a_hat) = self.critic.maps(pictures, sounds)
        scores = self.critic(torch.cat([v, v, wrong_v, v, v_hat]), torch.cat([a, wrong_a, a, a_hat, a]))
        real, mismatched, fake = scores.split([batch.size, 2 * batch.size, 2 * batch.size])
        batch.report_scores(real, fake[batch.size :])
        batch.report("mismatched_score", mismatched)
        # The last two means each cover two terms of L_D, so all three have the factor 2.
        return 2 / 3 * (softplus(-real).mean() + softplus(mismatched).mean() + softplus(fake).mean()), (v, a)

    def phases(self, stage: int) -> list[Phase]:
        optim = self.settings.optim

        def adam(network: nn.Module) -> torch.optim.Adam:
            betas = optim.beta1, 0.99
            return torch.optim.Adam(
                network.parameters(), optim.lr, betas, weight_decay=optim.weight_decay, fused=True
            )

        last_weights = EMA(self.model.generators, self.generators, 0)
        return [
            Phase("critic", adam(self.critic), self.critic_loss),
            Phase("generator", adam(self.generators), self.generator_loss, ema=last_weights),
        ]
