"""What StyleGAN2's methods share: the data, the generator and its average, scores and fine-tuning."""

import copy
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ganloom.base.errors import InputError
from ganloom.data.changes import batch_warnings
from ganloom.data.holding_out import (
    MOST_HELD_OUT,
    USUAL_SHARE,
    choose_held_out,
    count_to_hold_out,
    without_duplicates,
)
from ganloom.data.labels import Labelling
from ganloom.data.pictures import PictureSet, read_pictures
from ganloom.data.pixel_art import pixel_art_defaults
from ganloom.data.scales import results_summary, span_of
from ganloom.data.sprites import alpha_margin, pair_of, share_their_parts, size_for_tiles
from ganloom.data.thumbnails import Thumbnails
from ganloom.engine.recipe import Batch, Progress, Recipe, Stage, method_hook
from ganloom.losses.adversarial import LOGISTIC, AdversarialLoss
from ganloom.media.kinds import medium_by_name
from ganloom.media.pixel_art import palette_of
from ganloom.metrics.picture_sets import FEWEST_REAL, PictureEvaluator, evaluator_for, set_scores
from ganloom.nets.backbones import RESTORING
from ganloom.nets.embedders import Embedder
from ganloom.nets.stylegan2.architecture import Architecture, level_widths
from ganloom.nets.stylegan2.generator import Generator
from ganloom.nets.stylegan2.layers import ToPicture
from ganloom.nets.stylegan2.plain import PlainGenerator
from ganloom.optim.ema import EMA
from ganloom.recipes.stylegan2.drawing import generator_type
from ganloom.recipes.stylegan2.importing import import_stylegan2
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.settings import Pictures, StyleGAN2Settings
from ganloom.recipes.stylegan2.spec import Spec
from ganloom.recipes.stylegan2.transfer import (
    adapted_critic,
    adapted_generator,
    load_what_fits,
    matching_settings,
    what_is_new,
)
from ganloom.recipes.stylegan2.validation import Memorisation
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict, strip_prefix

FEW_PICTURES = 5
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
        return size_for_tiles(settings.pictures.tile, settings.smallest_size)

    @classmethod
    def defaults_for(cls, data: Path, settings: StyleGAN2Settings) -> dict[str, Any]:
        """Sprites that share their parts get the method for that, unless the options lead elsewhere."""
        defaults = pixel_art_defaults(data, settings, "pictures")
        is_open = not (
            settings.init_from or any(map(settings.was_given, ("method", "model", "fit", "optim")))
        )
        if defaults and is_open and settings.method == settings.methods[0].name:
            options = settings.pictures.model_copy(update={"pixel_art": True})
            size = defaults.get("size", settings.size)
            with suppress(InputError):  # reading it for training will say why
                found = cls.read_data(data, settings.model_copy(update={"size": size, "pictures": options}))
                defaults |= (
                    {"method": "parts"} if share_their_parts(found.pictures(found.spread(256))) else {}
                )
        return defaults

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
            is_pixel_art=bool(options.pixel_art),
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
        training = _without_held_out(whole, options)
        if settings.log.score_every and len(training.unseen or ()) < FEWEST_REAL:
            training.summary += "; scores are against the training set"
        if whole.tables and not options.labels:
            training.summary += "; its table is read for classes only with --pictures.labels"
        training.warnings += batch_warnings(len(training), "picture", settings.train.batch)
        return training

    @classmethod
    def require_learnable(cls, data: PictureSet, settings: Any) -> None:
        fewest = settings.pictures.smallest_class
        if small := [f"{name} ({count})" for name, count in data.class_counts().items() if count < fewest]:
            listed = ", ".join(small[:10]) + (f" and {len(small) - 10:,} more" if small[10:] else "")
            raise InputError(
                f"{data.path} has classes with fewer than {fewest} pictures to train on, whose samples would "
                f"be copies: {listed}. Add pictures, drop those classes, or lower --pictures.smallest-class."
            )

    @classmethod
    def require_downloads(cls, options: Any, prefix: str = "") -> None:
        """`prefix` is that of these options' flags, where another recipe has them in a section."""

    @classmethod
    def _channels(cls, settings: Any) -> int | None:
        return settings.pictures.channels

    def __init__(self, settings: StyleGAN2Settings, data: PictureSet) -> None:
        super().__init__(settings, data)
        options, held_out = settings.pictures, data.unseen.indices if data.unseen else []
        spec = Spec(
            arch=self._architecture(),
            class_names=data.classes,
            class_counts=torch.tensor(data.labels).bincount().tolist() if data.classes else [],
            alpha_margin=alpha_margin(data.pictures(data.spread(16))),
            palette=palette_of(p for batch in data.batches() for p in batch) if options.pixel_art else [],
            value_scale=data.value_scale,
            hold_out=(options.plain_split and options.hold_out) or 0,
            # A larger part is the data's own, which is found again without the record.
            held_out=[] if options.plain_split or len(held_out) > MOST_HELD_OUT else list(held_out),
            fingerprint=data.fingerprint,
            **options.slicing(),
            **options.labelling(),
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
            widths=level_widths(
                max(height, width), networks.channel_base, networks.channel_max, networks.channel_min
            ),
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
        if generator_type(spec.arch) is not Generator:
            return StyleGAN2(spec)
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
        return real, torch.cat(list(self.model.batches(len(chosen), seed=0)))

    @cached_property
    def evaluator(self) -> PictureEvaluator:
        metrics, unseen = self.settings.metrics, self.data.unseen
        embedder = Embedder(metrics.backbone, metrics.backbone_weights, max(self.data.shape[1:]))
        return evaluator_for(self.data, unseen, embedder.to(self.model.device), metrics.count)

    def validation(self) -> Memorisation:
        options = self.settings.pictures
        may_choose = options.early_stopping and not (options.plain_split or self.model.held_data())
        return Memorisation(self.model, self.data, self.settings.train.batch, may_choose)

    def scores(self) -> dict[str, float]:
        if not self.settings.log.score_every:
            return {}
        self.evaluator.embedder.to(self.model.device)
        fake = self.evaluator.embed(self.model.batches(self.settings.metrics.count, seed=0))
        return set_scores(self.evaluator.real, fake)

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


def _without_held_out(whole: PictureSet, options: Pictures) -> PictureSet:
    """The part to train on, which has the rest as its `unseen`."""
    share, origin = 0.0, ""
    if whole.held_out:
        origin = ", as the data's own split says"
        if options.hold_out not in (None, USUAL_SHARE) and not options.plain_split:
            whole.warnings.append("--pictures.hold-out is not used, since the data has a held-out part.")
    elif options.plain_split:
        share = 0 if options.labels and not whole.classes else options.hold_out or 0
    elif count := count_to_hold_out(len(whole), options.hold_out):
        whole.held_out = choose_held_out(whole, count, options.smallest_class if whole.classes else 1)
        if 2 * len(whole.held_out) < count:
            whole.warnings.append(
                f"Only {len(whole.held_out):,} pictures can be held out, not {count:,}: the others have many "
                "near duplicates, or their classes cannot spare them. Give `evaluate` others as --unseen."
            )
    training, held_out = whole.split(share)
    if len(held_out):
        training.unseen = without_duplicates(held_out, Thumbnails(training)) if origin else held_out
        training.summary += f"; {len(held_out):,} are held out{origin}"
    return training
