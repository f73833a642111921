"""What CMCGAN's methods share: the pairs, the model, scores and fine-tuning. The losses are in methods/."""

import copy
import math
import zlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import default_collate

from ganloom.base.errors import InputError
from ganloom.data.changes import batch_warnings
from ganloom.engine.health import Advice, Diagnostics, variety
from ganloom.engine.recipe import Batch, Recipe, Stage, method_hook
from ganloom.media.pictures import contact_sheet
from ganloom.recipes.cmcgan.data.held_out import choose_held_out
from ganloom.recipes.cmcgan.data.pairs import PairSet, Split, read_pairs
from ganloom.recipes.cmcgan.evaluation import QuickScores
from ganloom.recipes.cmcgan.importing import import_cmcgan
from ganloom.recipes.cmcgan.model import CMCGAN, EXAMPLES, Examples, as_picture
from ganloom.recipes.cmcgan.networks import PairCritic
from ganloom.recipes.cmcgan.settings import CMCGANSettings, Networks, PairOptions
from ganloom.recipes.cmcgan.spec import Spec
from ganloom.recipes.cmcgan.splits import ends_of_videos, split_for_spec, split_from_spec
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict, strip_prefix


class CMCGANRecipe(Recipe):
    settings_type = CMCGANSettings
    model_type = CMCGAN
    import_model = staticmethod(import_cmcgan)
    learns_from = "files"
    advice = Advice(
        divergence="a lower --optim.lr and, with --method matching, --optim.muon-lr",
        critic_won="a smaller --model.width, or more pairs",
        response="a larger --loss.paired and, with --method matching, --loss.match, without --model.labels",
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
            literal_layout=pairs.literal_layout,
            cache_bytes=pairs.cache_mb << 20,
        )
        if settings.model.labels and not data.classes:
            raise InputError(
                f"{path} has no classes. Leave --model.labels out, or sort the pairs into folders."
            )
        data.split = Split(choose_held_out(data, pairs.hold_out, pairs.hold_out_pattern))
        if data.layout.held_out and pairs.hold_out and not (data.split or pairs.literal_layout):
            raise InputError(
                f"{path} holds out fewer than two pairs, or leaves a class too little to train on. "
                "Divide it otherwise, or give --pairs.hold-out 0 to train on all of it."
            )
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
        data.warnings += batch_warnings(len(data.part(held_out=False)), "pair", settings.train.batch)
        pictures, sounds, _ = _examples(data)
        data.preview = contact_sheet(torch.cat([pictures, as_picture(sounds, data.shape)]), EXAMPLES)
        return data

    def __init__(self, settings: CMCGANSettings, data: PairSet) -> None:
        super().__init__(settings, data)
        networks, pairs = self.architecture(), PairOptions(**dict(settings.pairs))
        is_in_model = bool(pairs.in_model or settings.keeps_real_pairs)
        self.model = CMCGAN(
            Spec(
                picture=data.shape,
                value_scale=data.value_scale,
                spectrogram=data.spectrogram,
                networks=networks,
                classes=data.classes if is_in_model or networks.labels else [],  # for --label
                pairs=pairs.model_copy(update={"in_model": is_in_model, "hold_out_pattern": None}),
                **split_for_spec(data),
            )
        )
        self.preview_pairs = _examples(data)  # no buffers, so that checkpoints do not hold them either
        if is_in_model:
            self.model.example_pictures, self.model.example_sounds, self.model.example_kinds = (
                self.preview_pairs
            )
        self.training_pairs = data.part(held_out=False)
        self.generators = copy.deepcopy(self.model.generators)
        self.critic = self.build_critic(networks)

    def architecture(self) -> Networks:
        raise NotImplementedError

    def build_critic(self, networks: Networks) -> PairCritic:
        raise NotImplementedError

    def stages(self) -> list[Stage]:
        steps = math.ceil(self.settings.optim.examples / self.settings.train.batch)
        return [Stage("training", steps, self.training_pairs)]

    @method_hook
    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        """The generators' terms. A replacement must stash "v", "a", "v_hat" and "a_hat" for the critic."""
        raise NotImplementedError

    @method_hook
    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        """The pair critic's terms."""
        raise NotImplementedError

    def real(self, batch: Batch, picture: str, sound: str) -> tuple[Tensor, Tensor]:
        """The batch's pictures and spectrograms of those names, in −1..1, mirrored and shifted as set."""
        v, a = (batch.examples[name] / 127.5 - 1 for name in (picture, sound))
        if self.settings.pairs.mirror:
            v = torch.where(batch.rand(1, 1, 1) < 0.5, v.flip(3), v)
        steps = a.shape[3]
        shifts = ((2 * batch.rand(1, 1, 1) - 1) * self.settings.sound.jitter * steps).round().long()
        sources = (torch.arange(steps, device=a.device) + shifts).clamp(0, steps - 1)
        return v, a.gather(3, sources.expand_as(a))

    def preview(self) -> dict[str, Tensor]:
        return self.model.preview(self.preview_pairs)

    def scores(self) -> dict[str, float]:
        return self._quick_scores.of(self.model) if self.data.split else {}

    @cached_property
    def _quick_scores(self) -> QuickScores:
        return QuickScores(self.data)

    def diagnostics(self, stage: int) -> Diagnostics:
        """With the noise and the label held still, results should vary with their inputs as real ones do."""
        model, nets = self.model, self.model.generators
        v, a = (content.to(model.device) for content in self.preview_pairs[:2])
        kinds, noise = torch.zeros(len(v), dtype=torch.long), torch.zeros(len(v), self.settings.model.latent)
        shares = (
            variety(model.translate(net, inputs, kinds, noise), real)
            for net, inputs, real in ((nets.to_picture, a, v), (nets.to_sound, v, a))
        )
        return Diagnostics(response=min((share for share in shares if share is not None), default=None))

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
        kinds = {"norm", "sound_encoder"}
        if model.spec.networks.model_dump(include=kinds) != self.model.spec.networks.model_dump(
            include=kinds
        ):
            raise InputError("its networks have another kind of norm or sound encoder")
        if model.label_count:
            model.require_classes(self.data.classes, self.data.layout.source.path)
        layout, unseen = self.data.layout, split_from_spec(model.spec, self.data)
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
