"""CMCGAN as a recipe: v is a picture, a is a sound's spectrogram, and a hat marks a translation."""

import copy
import math
import zlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.functional import softplus
from torch.utils.data import default_collate

from ganloom.base.errors import InputError
from ganloom.data.changes import repeats
from ganloom.engine.health import Advice, Diagnostics, variety
from ganloom.engine.recipe import Batch, Phase, Recipe, Stage
from ganloom.engine.schedules import named_schedule
from ganloom.losses.energy import energy_score
from ganloom.media.pictures import contact_sheet
from ganloom.optim.ema import EMA
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.cmcgan.augment import coloured, noisy, warped
from ganloom.recipes.cmcgan.data.held_out import choose_held_out
from ganloom.recipes.cmcgan.data.pairs import PairSet, Split, read_pairs
from ganloom.recipes.cmcgan.evaluation import QuickScores
from ganloom.recipes.cmcgan.importing import import_cmcgan
from ganloom.recipes.cmcgan.model import CMCGAN, EXAMPLES, Examples, Spec, as_picture
from ganloom.recipes.cmcgan.networks import PairCritic
from ganloom.recipes.cmcgan.settings import CMCGANSettings, Losses
from ganloom.recipes.cmcgan.splits import ends_of_videos, recalled, recorded
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict, strip_prefix

TEMPERATURE = 0.15


class CMCGANRecipe(Recipe):
    settings_type = CMCGANSettings
    model_type = CMCGAN
    import_model = staticmethod(import_cmcgan)
    learns_from = "files"
    advice = Advice(
        divergence="a lower --optim.lr and --optim.muon-lr",
        critic_won="a smaller --model.width, or more pairs",
        response="a larger --loss.match and --loss.paired, without --model.labels",
    )
    settings: CMCGANSettings
    data: PairSet
    model: CMCGAN

    @classmethod
    def read_data(cls, path: Path, settings: CMCGANSettings) -> PairSet:
        pairs = settings.pairs
        data = read_pairs(
            path,
            settings.size or 32,
            **settings.sound.model_dump(include={"bands", "seconds", "range_db"}),
            rate=settings.sound.sample_rate,
            aspect=pairs.aspect,
            channels=pairs.channels,
            by_class=pairs.by_class,
            merge_labels=pairs.merge_labels,
            cache_bytes=pairs.cache_mb << 20,
        )
        if settings.model.labels and not data.classes:
            raise InputError(
                f"{path} has no classes. Leave --model.labels out, or sort the pairs into folders."
            )
        if not data.layout.by_class and settings.loss.energy not in (0, Losses().energy):
            data.warnings.append(
                "These pairs are fixed, so --loss.energy has no effect without --pairs.by-class."
            )
        data.split = Split(choose_held_out(data, pairs.hold_out, pairs.hold_out_pattern))
        if pairs.hold_out_ends and not data.split:
            data.split = ends_of_videos(data, pairs.hold_out)
        split = list(map(data.split.holds, (*data.layout.pictures, *data.layout.sounds)))
        data.fingerprint += f"-{zlib.crc32(bytes(split)):08x}"  # renamed files would be split anew
        if data.split:
            data.summary += f"; {len(data.part(held_out=True)):,} sounds are held out"
            data.summary += ", from the videos' ends" if data.split.ends else ""
        elif pairs.hold_out:
            data.warnings.append(
                "There are too few recordings to hold any out, so training uses them all, and is not scored."
            )
        data.warnings += repeats(len(data.part(held_out=False)), "pair", settings.train.batch)
        pictures, sounds, _ = _examples(data)
        data.preview = contact_sheet(torch.cat([pictures, as_picture(sounds, data.shape)]), EXAMPLES)
        return data

    def __init__(self, settings: CMCGANSettings, data: PairSet) -> None:
        super().__init__(settings, data)
        pairs = settings.pairs
        self.model = CMCGAN(
            Spec(
                picture=data.shape,
                spectrogram=data.spectrogram,
                networks=settings.model,
                classes=data.classes if pairs.in_model or settings.model.labels else [],  # for --label
                pairs=pairs if pairs.in_model else pairs.model_copy(update={"hold_out_pattern": None}),
                **recorded(data, by_name=pairs.in_model),
            )
        )
        self.shown = _examples(data)  # no buffers, so that checkpoints do not hold them either
        if pairs.in_model:
            self.model.example_pictures, self.model.example_sounds, self.model.example_kinds = self.shown
        self.training_pairs = data.part(held_out=False)
        self.generators = copy.deepcopy(self.model.generators)
        self.critic = PairCritic(data.shape, self.model.sound_shape, settings.model, settings.loss.match > 0)

    def stages(self) -> list[Stage]:
        steps = math.ceil(self.settings.optim.examples / self.settings.train.batch)
        return [Stage("training", steps, self.training_pairs)]

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        weights, nets = self.settings.loss, self.generators
        v, a = self._real(batch, "picture", "sound")
        condition = self.model.condition(batch.examples["kind"], batch.randn(self.settings.model.latent))
        a_hat, v_hat = nets.to_sound(v, condition), nets.to_picture(self._varied(batch, a), condition)
        for name, value in (("v", v), ("a", a), ("v_hat", v_hat), ("a_hat", a_hat)):
            batch.stash(name, value)

        (v_maps,), (a_maps,) = self.critic.maps([v], [a])
        (v_hat_maps,), (a_hat_maps,) = self.critic.maps([v_hat], [a_hat])
        fakes = (v_maps, a_hat_maps), (v_hat_maps, a_maps)
        terms = {"adversarial": torch.stack([softplus(-self.critic(*pair)).mean() for pair in fakes]).sum()}
        if weights.match:
            terms["match"] = weights.match * torch.stack([self._match(batch, *pair) for pair in fakes]).sum()
        if weights.energy and self.data.layout.by_class:
            kinds = batch.examples["kind"]
            terms["energy"] = weights.energy * (energy_score(v_hat, v, kinds) + energy_score(a_hat, a, kinds))
        # A partner that shares only the class cannot be predicted. As a target it would draw every result
        # to the class's blurred average, and teach the generators to ignore z. There, the paths aim at the
        # direct translations instead, which leaves the class to the input and all else to z.
        to_v, to_a = (v_hat.detach(), a_hat.detach()) if self.data.layout.by_class else (v, a)
        halfway = {"cycle": (v_hat, a_hat)} if weights.cycle else {}
        if weights.paired:
            halfway["paired"] = nets.within_picture(v, condition), nets.within_sound(a, condition)
        if halfway:  # both paths end in one pass
            pictures, sounds = map(torch.cat, zip(*halfway.values(), strict=True))
            conditions = condition.repeat(len(halfway), 1)
            ends = nets.to_picture(sounds, conditions), nets.to_sound(pictures, conditions)
            for path, end_v, end_a in zip(halfway, *(end.split(batch.size) for end in ends), strict=True):
                terms[path] = getattr(weights, path) * (F.l1_loss(end_v, to_v) + F.l1_loss(end_a, to_a))
        return terms

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        wrong_v, wrong_a = self._real(batch, "wrong_picture", "wrong_sound")
        pictures = [batch.stashed("v"), wrong_v, batch.stashed("v_hat")]
        sounds = [batch.stashed("a"), wrong_a, batch.stashed("a_hat")]
        (v, wrong_v, v_hat), (a, wrong_a, a_hat) = self.critic.maps(pictures, sounds)
        scores = self.critic(torch.cat([v, v, wrong_v, v, v_hat]), torch.cat([a, wrong_a, a, a_hat, a]))
        real, mismatched, fake = scores.split([batch.size, 2 * batch.size, 2 * batch.size])
        batch.report_scores(real, fake[batch.size :])
        batch.report("mismatched_score", mismatched)
        errors = softplus(-real).mean() + softplus(mismatched).mean() + softplus(fake).mean()
        terms = {"adversarial": 2 / 3 * errors}
        if self.settings.loss.match:
            terms["match"] = self._match(batch, v, a)
        return terms

    def _match(self, batch: Batch, picture_maps: Tensor, sound_maps: Tensor) -> Tensor:
        """The cross-entropy of finding each picture's sounds and each sound's pictures in the microbatch."""
        logits = self.critic.similarities(picture_maps, sound_maps) / TEMPERATURE
        kinds = batch.examples["kind"]
        if len(self.training_pairs.kinds) == 1:  # a single recording, whose moments are told apart
            kinds = torch.arange(batch.size, device=kinds.device)
        matches = (kinds[:, None] == kinds).float()
        targets = matches / matches.sum(1, keepdim=True)
        return (F.cross_entropy(logits, targets) + F.cross_entropy(logits.T, targets)) / 2

    def _real(self, batch: Batch, picture: str, sound: str) -> tuple[Tensor, Tensor]:
        v, a = (batch.examples[name] / 127.5 - 1 for name in (picture, sound))
        if self.settings.pairs.mirror:
            v = torch.where(batch.rand(1, 1, 1) < 0.5, v.flip(3), v)
        steps = a.shape[3]
        shifts = ((2 * batch.rand(1, 1, 1) - 1) * self.settings.sound.jitter * steps).round().long()
        sources = (torch.arange(steps, device=a.device) + shifts).clamp(0, steps - 1)
        return v, a.gather(3, sources.expand_as(a))

    def _varied(self, batch: Batch, a: Tensor) -> Tensor:
        """Only for an input. Targets stay clean, or generated sounds would learn the hiss."""
        sound = self.settings.sound
        if sound.pitch or sound.speed:
            a = warped(a, batch, sound.pitch, sound.speed)
        if sound.tone_db:
            a = coloured(a, batch, sound.tone_db, sound.range_db)
        return noisy(a, batch, sound.noise, sound.range_db) if sound.noise else a

    def phases(self, stage: int) -> list[Phase]:
        schedule = named_schedule(self.settings.optim.schedule)
        ema = EMA(self.model.generators, self.generators, self.settings.optim.ema)
        return [
            Phase(
                "generator", self._optimizer(self.generators), self.generator_loss, schedule=schedule, ema=ema
            ),
            Phase("critic", self._optimizer(self.critic), self.critic_loss, schedule=schedule),
        ]

    def preview(self) -> dict[str, Tensor]:
        return self.model.preview(self.shown)

    def scores(self) -> dict[str, float]:
        return self._quick_scores.of(self.model) if self.data.split else {}

    @cached_property
    def _quick_scores(self) -> QuickScores:
        return QuickScores(self.data)

    def diagnostics(self, stage: int) -> Diagnostics:
        """With the noise and the label held still, results should vary with their inputs as real ones do."""
        model, nets = self.model, self.model.generators
        v, a = (content.to(model.device) for content in self.shown[:2])
        kinds, noise = torch.zeros(len(v), dtype=torch.long), torch.zeros(len(v), self.settings.model.latent)
        shares = (
            variety(model.translate(net, inputs, kinds, noise), real)
            for net, inputs, real in ((nets.to_picture, a, v), (nets.to_sound, v, a))
        )
        return Diagnostics(response=min((share for share in shares if share is not None), default=None))

    def _optimizer(self, network: nn.Module) -> torch.optim.Optimizer:
        optim = self.settings.optim
        return adam_or_muon(
            network.parameters(),
            optim.lr,
            (optim.beta1, 0.99),
            optim.muon_lr,
            optim.beta1,
            optim.weight_decay,
        )

    @classmethod
    def settings_to_match(cls, model: Model, state: Mapping[str, Tensor] | None) -> dict[str, Any]:
        assert isinstance(model, CMCGAN)
        (channels, height, width), form = model.spec.picture, model.spec.spectrogram
        return {
            "size": max(height, width),
            "pairs": {"aspect": width / height, "channels": channels}
            | model.spec.pairs.model_dump(include={"hold_out", "hold_out_ends"}),
            "sound": form.model_dump(exclude={"samples", "rate"})
            | {"sample_rate": form.rate, "seconds": form.samples / form.rate},
            "model": model.spec.networks.model_dump(),
        }

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        assert isinstance(model, CMCGAN)
        if model.label_count:
            model.require_classes(self.data.classes, self.data.layout.source.path)
        layout, unseen = self.data.layout, recalled(model.spec, self.data)
        if unseen and not all(
            map(unseen.holds, filter(self.data.split.holds, layout.pictures + layout.sounds))
        ):
            raise InputError(
                "it trained on recordings that this run would hold out. Use its --pairs.hold-out options"
            )
        for generators in (self.generators, self.model.generators):
            load_strict(generators, model.generators.state_dict())
        if state:
            # Only a critic with --loss.match has embedders, so either side may lack them.
            theirs = {
                name: value
                for name, value in strip_prefix("critic.", state).items()
                if self.critic.embedders or "embedders" not in name
            }
            load_strict(self.critic, self.critic.embedders.state_dict(prefix="embedders.") | theirs)


def _examples(data: PairSet) -> Examples:
    """From all over the held-out part or else the training part."""
    pairs = data.part(held_out=True)
    pairs = pairs if len(pairs) else data.part(held_out=False)
    v, a, kinds = default_collate([pairs.matched(len(pairs) * n // EXAMPLES) for n in range(EXAMPLES)])
    return v / 127.5 - 1, a / 127.5 - 1, kinds
