"""What StyleGAN2's methods share: the data, the generator and its average, scores and fine-tuning."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ganloom.base.errors import InputError
from ganloom.data.changes import batch_warnings
from ganloom.data.labels import Labelling
from ganloom.data.pictures import PictureSet, read_pictures
from ganloom.data.scales import results_summary, span_of
from ganloom.data.sprites import alpha_margin, pair_of
from ganloom.engine.recipe import Batch, Progress, Recipe, Stage, method_hook
from ganloom.losses.adversarial import LOGISTIC, AdversarialLoss
from ganloom.media.kinds import medium_by_name
from ganloom.metrics.picture_sets import PictureEvaluator, evaluator_for
from ganloom.nets.backbones import RESTORING
from ganloom.nets.stylegan2.architecture import Architecture, level_widths
from ganloom.nets.stylegan2.generator import Generator
from ganloom.nets.stylegan2.layers import ToPicture
from ganloom.nets.stylegan2.plain import PlainGenerator
from ganloom.optim.ema import EMA
from ganloom.recipes.stylegan2.importing import import_stylegan2
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.settings import StyleGAN2Settings
from ganloom.recipes.stylegan2.spec import Spec
from ganloom.recipes.stylegan2.transfer import (
    adapted_critic,
    adapted_generator,
    load_what_fits,
    matching_settings,
    what_is_new,
)
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict, strip_prefix

FEW_PICTURES = 5
HOLD_OUT = 0.1  # of each class, by default
LARGEST_TILE = 64  # pixels; larger ones train at this size unless --size says otherwise
SHEET_HINT = "For sprite sheets, give the size of a cell, such as --pictures.tile 32x32."


class StyleGAN2Recipe(Recipe):
    """A subclass trains the method `adversarial`, or `published` if that is asked for."""

    settings_type = StyleGAN2Settings
    model_type = StyleGAN2
    import_model = staticmethod(import_stylegan2)
    best_score = "frechet_distance"
    adversarial: AdversarialLoss = LOGISTIC
    """The loss of the critic's scores. A subclass's overrules --loss.kind."""
    settings: StyleGAN2Settings
    data: PictureSet
    model: StyleGAN2
    critic: Any
    mean_path_length: Tensor  # a, in the path-length penalty

    @classmethod
    def defaults_here(cls, settings: StyleGAN2Settings) -> dict[str, Any]:
        options = settings.pictures
        here: dict[str, Any] = {}
        if options.hold_out is None:
            here["pictures.hold_out"] = HOLD_OUT if options.labels else 0
        if tile := pair_of(options.tile):
            here["size"] = max(settings.smallest_size, min(LARGEST_TILE, max(tile)))
        return here

    @classmethod
    def read_data(cls, path: Path, settings: StyleGAN2Settings) -> PictureSet:
        options, slicing = settings.pictures, settings.pictures.slicing()
        if not options.tile and path.is_file() and medium_by_name(path.name) == "picture":
            raise InputError(f"{path} is one picture. Give a folder or zip of many. {SHEET_HINT}")
        whole = read_pictures(
            path,
            settings.size or 32,
            aspect=None if options.tile and settings.init_from else options.aspect,  # not the source's
            channels=cls._channels(settings),
            labelled=None if options.labels and settings.init_from else options.labels,  # the source had some
            keep_depth=True,
            cache_bytes=options.cache_mb << 20,
            value_range=settings.value_range,
            tile=pair_of(slicing["tile"]),
            margin=pair_of(slicing["margin"]),
            gap=pair_of(slicing["gap"]),
            labelling=Labelling(**options.labelling()),
        )
        whole.summary += results_summary(whole.value_scale)
        if len(whole) < FEW_PICTURES and not options.tile:
            whole.warnings.append(f"There are very few pictures. {SHEET_HINT}")
        training, held_out = whole.split(0 if options.labels and not whole.classes else options.hold_out or 0)
        if len(held_out):
            training.summary += f"; {len(held_out):,} are held out"
            training.summary += ", as the data's own split says" if whole.held_out else ""
        if whole.held_out and options.hold_out not in (None, 0, HOLD_OUT):
            training.warnings.append("--pictures.hold-out is not used, since the data has a held-out part.")
        if whole.tables and not options.labels:
            training.summary += "; its table is read for classes only with --pictures.labels"
        training.warnings += batch_warnings(len(training), "picture", settings.train.batch)
        return training

    @classmethod
    def require_downloads(cls, options: Any, prefix: str = "") -> None:
        """`prefix` is that of these options' flags, where another recipe has them in a section."""

    @classmethod
    def _channels(cls, settings: Any) -> int | None:
        return settings.pictures.channels

    def __init__(self, settings: StyleGAN2Settings, data: PictureSet) -> None:
        super().__init__(settings, data)
        spec = Spec(
            arch=self._architecture(),
            class_names=data.classes,
            class_counts=torch.tensor(data.labels).bincount().tolist() if data.classes else [],
            alpha_margin=alpha_margin(data.pictures(data.spread(16))),
            value_scale=data.value_scale,
            hold_out=settings.pictures.hold_out or 0,
            fingerprint=data.fingerprint,
            **settings.pictures.slicing(),
            **settings.pictures.labelling(),
        )
        self.model = self.model_from_spec(spec)
        self.critic = self.build_critic(spec.arch)
        self.generator = copy.deepcopy(self.model.generator)  # is trained; the model's is its average
        self.register_buffer("mean_path_length", torch.zeros(()))
        if settings.log.score_every and not RESTORING.get():
            _ = self.evaluator  # fails now, not an hour in, if the backbone cannot be had

    def _architecture(self) -> Architecture:
        networks, (channels, height, width) = self.settings.model, self.data.shape
        return Architecture(
            height=height,
            width=width,
            channels=channels,
            widths=level_widths(max(height, width), networks.channel_base, networks.channel_max),
            latent=networks.latent,
            mapping_layers=networks.mapping_layers,
            classes=len(self.data.classes),
            clamp=networks.clamp,
        )

    def _scale_outputs(self, factor: float) -> None:
        for layer in (*self.model.generator.modules(), *self.generator.modules()):
            if isinstance(layer, ToPicture):
                layer.weight.data *= factor

    @classmethod
    def model_from_spec(cls, spec: Spec) -> StyleGAN2:
        network = cls.build_generator(spec.arch)
        return StyleGAN2(
            spec, network if isinstance(network, Generator) else PlainGenerator(network, spec.arch)
        )

    @classmethod
    def build_generator(cls, arch: Architecture) -> nn.Module:
        """Any module from (batch, arch.latent + arch.classes) to pictures in −1..1 will do."""
        return Generator(arch)

    @method_hook
    def build_critic(self, arch: Architecture) -> nn.Module:
        """Any module from pictures, and labels if there are classes, to scores will do."""
        raise NotImplementedError

    @method_hook
    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Named terms. A replacement must call `batch.stash("fake", ...)`, for the critic to reuse."""
        raise NotImplementedError

    @method_hook
    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Named terms."""
        raise NotImplementedError

    @method_hook
    def real(self, batch: Batch) -> Tensor:
        """The batch's real pictures, in −1..1."""
        raise NotImplementedError

    @method_hook
    def generate(self, batch: Batch) -> Tensor:
        """New pictures, each with the label of the real example beside it."""
        raise NotImplementedError

    @method_hook
    def score(self, batch: Batch, pictures: Tensor) -> Tensor:
        """The critic's scores (batch, any) of the pictures, once they are augmented."""
        raise NotImplementedError

    @method_hook
    def stages(self) -> list[Stage]:
        """One of a subclass that carries no phases trains as the method's last stage does."""
        raise NotImplementedError

    @cached_property
    def _stages(self) -> list[Stage]:
        def completed(stage: Stage) -> Stage:
            last = StyleGAN2Recipe.stages(self)[-1]
            return replace(
                stage, phases=last.phases, after_step=last.after_step, diagnostics=last.diagnostics
            )

        return [stage if stage.phases else completed(stage) for stage in self.stages()]

    @property
    def _default_steps(self) -> int:
        return math.ceil(self.settings.optim.examples / self.settings.train.batch)

    def _ema(self) -> EMA:
        return EMA(self.model.generator, self.generator, self._ema_decay, warmup=False)

    def _ema_decay(self, step: int) -> float:
        optim, batch = self.settings.optim, self.settings.train.batch
        half_life = optim.ema_examples or 312.5 * batch
        if optim.ema_ramp and not self.settings.init_from:
            half_life = min(half_life, optim.ema_ramp * batch * (step + 1))
        return 0.5 ** (batch / half_life)

    def _track_mean_style(self, progress: Progress, styles: Tensor) -> None:
        """For truncation: the plain mean at first, and later a moving average with decay 0.995."""
        self.generator.mean_style.lerp_(styles.mean(0), max(0.005, 1 / (progress.step + 1)))

    def _real_and_fake(self, chosen: range) -> tuple[Tensor, Tensor]:
        """For diagnostics: these training pictures, and as many samples."""
        real = self.data.pictures(chosen).to(self.model.device)
        return real, next(self.model.batches(len(chosen), seed=0))

    @cached_property
    def evaluator(self) -> PictureEvaluator:
        return evaluator_for(
            self.data,
            self.settings.metrics.backbone,
            self.settings.metrics.backbone_weights,
            self.model.device,
        )

    def scores(self) -> dict[str, float]:
        if not self.settings.log.score_every:
            return {}
        self.evaluator.embedder.to(self.model.device)
        return self.evaluator.scores(
            self.evaluator.embed(self.model.batches(self.settings.metrics.count, seed=0))
        )

    @classmethod
    def settings_to_match(cls, model: Model, state: Mapping[str, Tensor] | None) -> dict[str, Any]:
        assert isinstance(model, StyleGAN2)
        span = span_of(model.value_scale)
        return matching_settings(model.spec.arch, state) | ({"value_range": span} if span else {})

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> str:
        assert isinstance(model, StyleGAN2)
        specs, ours = (model.spec, self.model.spec), self.generator.state_dict()
        weights = adapted_generator(model.generator.state_dict(), ours, *specs)
        fresh = {"generator": load_what_fits(self.generator, weights)}
        if fresh["generator"] == load_what_fits(copy.deepcopy(self.generator), {}):
            raise InputError("no layer of its generator fits this one")
        load_strict(self.model.generator, self.generator.state_dict())
        if state:
            weights = adapted_critic(strip_prefix("critic.", state), self.critic.state_dict(), *specs)
            fresh["critic"] = load_what_fits(self.critic, weights)
        return what_is_new(fresh, *specs)
