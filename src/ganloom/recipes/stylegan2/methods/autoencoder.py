"""Training through an encoder, which learns in minutes and keeps nothing for any picture.

An encoder E squeezes each picture x into a short, noisy code c, from which the generator G reconstructs it.
A flow F learns how the codes are distributed, so a sample is G(F(z)) for a normal z. Then a critic D on
frozen features φ joins for sharpness, and a drifting loss for variety. With f = softplus, and Lap₁ the L1
distance between Laplacian pyramids:

    fitting     Lap₁(G(c), x), with c = √(1 − σ²) E(x) + σ ε
    prior       ‖v((1 − t) z + t c, t) − (c − z)‖², where v is the velocity that F follows
    generator   f(−D(φ(fake))) + weight × (‖φ(G(c)) − φ(x)‖₁ + pixel_weight × Lap₁(G(c), x))
                + drift × drifting(fake, the latest x)
    critic      f(D(φ(fake))) + f(−D(φ(x)))

Half of the fakes are reconstructions, and half are samples. Large pictures are trained on in windows.
With classes, the critic also learns to classify φ(x), and the generator adds class_weight × that
cross-entropy on φ(fake) (Odena et al., 2017).
"""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.data.pictures import PictureSet, batch_for
from ganloom.engine.health import Advice, Diagnostics, variety
from ganloom.engine.recipe import Batch, Phase, Progress, Stage
from ganloom.engine.schedules import named_schedule
from ganloom.losses.adversarial import LOGISTIC
from ganloom.losses.reconstruction import laplacian_l1, perceptual_l1
from ganloom.nets.feature_critic import STAGES, FeatureCritic, over_grey, shifts_at
from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.nets.stylegan2.flow import with_noise
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.stylegan2.bank import Bank, FeatureBank, descriptions, flattened
from ganloom.recipes.stylegan2.fitted import Fitted
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.settings import AutoencoderSettings
from ganloom.recipes.stylegan2.transfer import load_what_fits, with_our_classes
from ganloom.recipes.stylegan2.windows import Windows
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import strip_prefix

RECONSTRUCTED = 0.5  # the share of the fakes that are drawn from their own picture's code
ENOUGH_PICTURES = 400  # With fewer, the flow would soon learn each one's code, and samples would be copies.
PRIOR_DRAWS = 16  # codes for each example of the batch, since the flow is cheap
THUMBNAIL_BYTES = 4000  # for each picture, while duplicates and copies are sought
PASS_BYTES = 4000  # that the default networks' passes keep for each pixel that the critic sees


class View(NamedTuple):
    """Whole pictures or windows, with the backbone's features of them."""

    fake: Tensor
    real: Tensor
    of_fake: list[Tensor]
    of_real: list[Tensor]


class Autoencoder(Fitted):
    advice = Advice(
        divergence="a lower --optim.lr and --optim.muon-lr",
        critic_won="a larger --fit.share, or a wider generator",
        variety="a larger --fit.drift or --fit.weight",
    )
    settings: AutoencoderSettings

    def __init__(self, settings: AutoencoderSettings, data: PictureSet) -> None:
        super().__init__(settings, data)
        self._scale_outputs(settings.model.output_scale)
        # The critic's own heads judge whole pictures, and these the windows of each fine level.
        self.fine_heads = nn.ModuleList(
            copy.deepcopy(self.critic.heads) for _ in range(self.windows.fine_levels)
        )
        first = self._first_pictures
        described = [descriptions(part, self.critic.features(part)) for part in first.split(8)]
        self.real_features = FeatureBank([torch.cat(parts) for parts in zip(*described, strict=True)])
        self.real_codes = self._first_codes()

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> str:
        assert isinstance(model, StyleGAN2)
        note = super().init_from(model, state)
        if state:
            weights = strip_prefix("fine_heads.", state)
            specs = model.spec, self.model.spec
            load_what_fits(self.fine_heads, with_our_classes(weights, self.fine_heads.state_dict(), *specs))
        self.real_codes = self._first_codes()
        return note

    def _architecture(self) -> Architecture:
        code = min(self.settings.model.code, self.settings.model.latent)
        return super()._architecture().model_copy(update={"encoded": code})

    def build_critic(self, arch: Architecture) -> nn.Module:
        fit = self.settings.fit
        return FeatureCritic(fit.backbone, fit.backbone_weights, self._first_pictures, arch.classes)

    @cached_property
    def windows(self) -> Windows:
        return Windows(self.model.spec.arch, self.settings.fit.window)

    @cached_property
    def _first_indices(self) -> list[int]:
        """A bank's worth, from all over the set."""
        return [n * len(self.data) // self.settings.fit.bank for n in range(self.settings.fit.bank)]

    @cached_property
    def _first_pictures(self) -> Tensor:
        return torch.cat([self.windows.whole(self.data[n][0][None]) for n in self._first_indices])

    @torch.no_grad()
    def _first_codes(self) -> Bank:
        labels = torch.tensor([self.data.labels[n] for n in self._first_indices])
        return Bank(_labelled(self.generator.encoder(self._first_pictures), labels).repeat(4, 1))

    def fitting_loss(self, batch: Batch) -> dict[str, Tensor]:
        """In pixels alone, which gives several times the steps that features would."""
        pairs = self._draw(batch)
        return {"reconstruction": torch.stack([laplacian_l1(fake - real) for fake, real in pairs]).mean()}

    def prior_loss(self, batch: Batch) -> dict[str, Tensor]:
        rows = self.real_codes.at(batch.rand(PRIOR_DRAWS))
        codes, labels = rows[..., :-1], rows[..., -1].flatten().long()
        codes = with_noise(codes, self._prior_noise, batch.randn(*codes.shape[1:]))
        return {"flow": self.generator.flow.loss(codes.flatten(0, 1), batch, labels)}

    @property
    def _prior_noise(self) -> float:
        fit, lacking = self.settings.fit, max(0, 1 - len(self.data) / ENOUGH_PICTURES)
        return max(fit.noise, 0.9 * math.sqrt(lacking)) if fit.prior_noise is None else fit.prior_noise

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        """One pass through the backbone serves all terms, and the critic's loss after them."""
        fit, is_reconstructed = self.settings.fit, batch.rand() < RECONSTRUCTED
        views = self._with_features(batch, self._draw(batch, is_reconstructed))
        distances = [
            perceptual_l1(view.of_fake, view.of_real) + fit.pixel_weight * laplacian_l1(view.fake - view.real)
            for view in views
        ]
        scores = self._scores(batch, [maps for view in views for maps in view.of_fake])
        whole = views[0]
        batch.gather("described", flattened(descriptions(whole.real, whole.of_real)))
        drifting = self.real_features.loss(descriptions(whole.fake, whole.of_fake))
        return {
            "adversarial": torch.stack(list(map(LOGISTIC.generator, scores))).mean(),
            "reconstruction": fit.weight * (is_reconstructed * torch.stack(distances)).mean() / RECONSTRUCTED,
            "drifting": fit.drift * drifting / len(views),
        } | self._class_term(batch, whole.of_fake, fit.class_weight)

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        stages = range(len(self._heads(batch.progress)))
        of_real, of_fake = ([batch.stashed(f"{origin}_{n}") for n in stages] for origin in ("real", "fake"))
        real, fake = self._scores(batch, of_real), self._scores(batch, of_fake)
        batch.report_scores(torch.cat(real, dim=1), torch.cat(fake, dim=1))
        adversarial = torch.stack(list(map(LOGISTIC.critic, real, fake))).mean()
        return {"adversarial": adversarial} | self._class_term(batch, of_real[:STAGES], 1)

    def _class_term(self, batch: Batch, features: list[Tensor], weight: float) -> dict[str, Tensor]:
        if self.critic.classifier is None:
            return {}
        return {"classes": weight * F.cross_entropy(self.critic.classifier(features), batch.examples[1])}

    def _with_features(self, batch: Batch, pairs: list[tuple[Tensor, Tensor]]) -> list[View]:
        darkening, shifts = batch.rand(1, 1, 1), shifts_at(batch.rand(2))

        def features(pictures: Tensor) -> list[Tensor]:
            return self.critic.features(over_grey(pictures, darkening), shifts)

        views = [View(fake, real, features(fake), features(real)) for fake, real in pairs]
        stages = (both for view in views for both in zip(view.of_fake, view.of_real, strict=True))
        for n, (of_fake, of_real) in enumerate(stages):
            batch.stash(f"fake_{n}", of_fake)
            batch.stash(f"real_{n}", of_real)
        return views

    def _scores(self, batch: Batch, features: list[Tensor]) -> list[Tensor]:
        pairs = zip(self._heads(batch.progress), features, strict=True)
        return [head(maps, batch.examples[1]) for head, maps in pairs]

    def _heads(self, progress: Progress) -> list[nn.Module]:
        """For each stage's features of the whole pictures, and then of the windows."""
        depth = self._depth(progress)
        return [*self.critic.heads, *(self.fine_heads[depth - 1].children() if depth else ())]

    def _draw(self, batch: Batch, is_reconstructed: Tensor | None = None) -> list[tuple[Tensor, Tensor]]:
        """Fakes beside real pictures: whole, and for large ones in a window too. By default, no samples."""
        generator, (pictures, labels) = self.generator, batch.examples
        if self.settings.pictures.mirror:
            pictures = torch.where(batch.rand(1, 1, 1) < 0.5, pictures.flip(3), pictures)
        whole, latents = self.windows.whole(pictures), batch.randn(generator.arch.latent)
        codes = generator.encoder(whole)
        batch.gather("codes", _labelled(codes, labels))
        codes = with_noise(codes, self.settings.fit.noise, batch.randn(codes.shape[1]))
        if is_reconstructed is not None:
            with torch.no_grad():
                sampled = generator.flow(latents[:, : codes.shape[1]], labels)
            codes = torch.where(is_reconstructed[:, None], codes, sampled)
        styles = generator.styles_of_encoded(codes, latents, labels)
        batch.gather("styles", styles[:, 0])
        pairs = self.windows.pairs(generator, styles, pictures, whole, self._depth(batch.progress), batch)
        return [(fake.lerp(fake.clamp(-1, 1), self.settings.optim.clip_fakes), real) for fake, real in pairs]

    def _depth(self, progress: Progress) -> int:
        """The fine levels take turns."""
        levels = self.windows.fine_levels
        return 1 + progress.step % levels if levels else 0

    def working_bytes(self) -> int:
        """The pictures that are kept, a step's passes, or a preview's."""
        channels, height, width = self.data.shape
        kept = len(self.data) * channels * height * width
        views = 2 if self.windows.fine_levels else 1
        each = views * PASS_BYTES * math.prod(self.critic.size) + 10 * channels * height * width
        preview = 24 * self.generator.arch.widths[-1] * height * width * batch_for(self.data.shape)
        microbatch = self.settings.train.microbatch or self.settings.train.batch
        kept = kept if kept <= self.settings.pictures.cache_mb << 20 else 0
        return kept + THUMBNAIL_BYTES * len(self.data) + max(microbatch * each, preview)

    def stages(self) -> list[Stage]:
        steps, share = self._default_steps, self.settings.fit.share
        stage = partial(Stage, examples=self.data, after_step=self._after_step, diagnostics=self._diagnostics)
        return [
            stage("fitting", math.ceil(steps * share), phases=self._fitting_phases),
            stage("training", math.ceil(steps * (1 - share)), phases=self._training_phases),
        ]

    def _fitting_phases(self) -> list[Phase]:
        optim = self.settings.optim
        weights = self._weights_without("flow.")
        optimizer = adam_or_muon(weights, 2 * optim.lr, (0.9, 0.99), optim.muon_lr, 0.9)
        fitting = Phase("fitting", optimizer, self.fitting_loss, ema=self._ema())
        return self._scheduled(fitting, self._prior_phase())

    def _training_phases(self) -> list[Phase]:
        """The encoder stays as it is, or the critic would draw all codes towards a few safe pictures."""
        optim = self.settings.optim
        heads = [*self.critic.trained_parameters(), *self.fine_heads.parameters()]
        generator, critic = (
            adam_or_muon(weights, optim.lr, (0.0, 0.99), optim.muon_lr)
            for weights in (self._weights_without("flow.", "encoder."), heads)
        )
        return self._scheduled(
            Phase("generator", generator, self.generator_loss, ema=self._ema()),
            Phase("critic", critic, self.critic_loss),
            self._prior_phase(),
        )

    def _prior_phase(self) -> Phase:
        optimizer = torch.optim.Adam(self.generator.flow.parameters(), self.settings.fit.prior_lr, fused=True)
        return Phase("prior", optimizer, self.prior_loss)

    def _weights_without(self, *parts: str) -> list[Tensor]:
        return [weight for name, weight in self.generator.named_parameters() if not name.startswith(parts)]

    def _scheduled(self, *phases: Phase) -> list[Phase]:
        schedule = named_schedule(self.settings.optim.schedule, start=2 / 3, floor=0)
        return [replace(phase, schedule=schedule, variant=self._depth) for phase in phases]

    def _after_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        phase = "generator" if "generator/codes" in results else "fitting"
        self._track_mean_style(progress, results[f"{phase}/styles"])
        self.real_codes.add(results[f"{phase}/codes"], progress.step)
        if phase == "generator":
            self.real_features.add(results["generator/described"], progress.step)

    def _diagnostics(self) -> Diagnostics:
        real, fake = self._real_and_fake(self.data.spread(min(16, 2 * batch_for(self.data.shape))))
        return Diagnostics(variety(fake, real))


def _labelled(codes: Tensor, labels: Tensor) -> Tensor:
    """Rows for the bank of codes, whose last entry is the class."""
    return torch.cat([codes, labels[:, None]], dim=1)
