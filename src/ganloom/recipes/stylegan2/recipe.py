"""StyleGAN2 as a recipe: adversarial phases in every step, and lazy penalties in some."""

import copy
import math
import warnings
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.augment.ada import ADA
from ganloom.augment.diffaugment import diffaugment
from ganloom.base.errors import InputError
from ganloom.data.changes import repeats
from ganloom.data.pictures import PictureSet, read_pictures
from ganloom.data.sprites import alpha_margin, tile_of
from ganloom.engine.health import Advice, Diagnostics, variety
from ganloom.engine.recipe import Batch, Phase, Progress, Recipe, Stage
from ganloom.engine.schedules import every, named_schedule
from ganloom.losses.adversarial import HINGE, LOGISTIC, RELATIVISTIC, AdversarialLoss
from ganloom.losses.penalties import input_gradient, zero_centred_penalty
from ganloom.media.kinds import medium_by_name
from ganloom.metrics.picture_sets import PictureEvaluator, evaluator_for
from ganloom.nets.backbones import frozen_maps
from ganloom.nets.feature_critic import FeatureCritic
from ganloom.nets.projected import ProjectedDiscriminator
from ganloom.nets.spectral import iterate_spectral_norms
from ganloom.nets.stylegan2.architecture import Architecture, level_widths
from ganloom.nets.stylegan2.discriminator import Discriminator
from ganloom.nets.stylegan2.generator import Generator
from ganloom.nets.stylegan2.layers import ToPicture
from ganloom.nets.stylegan2.plain import PlainGenerator
from ganloom.optim.ema import EMA
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.stylegan2.codes import CodedPictures, first_codes
from ganloom.recipes.stylegan2.fitting import Fitting
from ganloom.recipes.stylegan2.importing import import_stylegan2
from ganloom.recipes.stylegan2.model import Spec, StyleGAN2
from ganloom.recipes.stylegan2.settings import StyleGAN2Settings
from ganloom.recipes.stylegan2.transfer import (
    adapted_critic,
    adapted_generator,
    load_what_fits,
    matching_settings,
    what_is_new,
)
from ganloom.storage.model import Model
from ganloom.weights.hub import DEFAULT_MAPS
from ganloom.weights.state_dicts import load_strict, strip_prefix

ADVERSARIAL = {"logistic": LOGISTIC, "r3gan": RELATIVISTIC, "hinge": HINGE}
PLAIN_LR_SCALE = 1 / 20  # about 1/√fan-in, by which equalised weights are scaled and plain ones are not
FEW_PICTURES = 5
SHEET_HINT = "For sprite sheets, give the size of a cell, such as --pictures.tile 32x32."


class StyleGAN2Recipe(Recipe):
    settings_type = StyleGAN2Settings
    model_type = StyleGAN2
    import_model = staticmethod(import_stylegan2)
    advice = Advice(
        divergence="a lower --optim.lr and --optim.muon-lr",
        critic_won="a larger --loss.gamma, or --augment.kind diffaugment",
        memory="--augment.kind diffaugment or ada, or more pictures",
        variety="a lower --optim.lr, a larger --loss.gamma, or a larger --train.batch",
    )
    best_score = "frechet_distance"
    settings: StyleGAN2Settings
    data: PictureSet
    model: StyleGAN2
    mean_path_length: Tensor  # a

    @classmethod
    def read_data(cls, path: Path, settings: StyleGAN2Settings) -> PictureSet:
        options = settings.pictures
        if not options.tile and path.is_file() and medium_by_name(path.name) == "picture":
            raise InputError(f"{path} is one picture. Give a folder or zip of many. {SHEET_HINT}")
        whole = read_pictures(
            path,
            settings.size or 32,
            aspect=None if options.tile and settings.init_from else options.aspect,  # not the source's
            channels=options.channels or (3 if settings.critic.kind == "projected" else None),
            labelled=None if options.labels and settings.init_from else options.labels,  # the source had some
            label_tables=options.label_tables,
            merge_labels=options.merge_labels,
            keep_depth=True,
            cache_bytes=options.cache_mb << 20,
            tile=tile_of(options.tile),
        )
        if len(whole) < FEW_PICTURES and not options.tile:
            whole.warnings.append(f"There are very few pictures. {SHEET_HINT}")
        training, held_out = whole.split(0 if options.labels and not whole.classes else options.hold_out)
        training.summary += f"; {len(held_out):,} are held out" * bool(len(held_out))
        if settings.fit.share and len(training) > settings.fit.pictures:
            training.warnings.append(
                f"Only {settings.fit.pictures:,} of the pictures get a code and are trained on. "
                "For all, raise --fit.pictures or give --fit.share 0."
            )
        training.warnings += repeats(len(training), "picture", settings.train.batch)
        return training

    @classmethod
    def defaults_here(cls, settings: StyleGAN2Settings) -> dict[str, Any]:
        if not settings.fit.share:
            return {}
        # A subclass changes the published method, and one step cannot make two stages.
        if cls is not StyleGAN2Recipe or settings.steps == 1:
            return {"fit.share": 0}
        try:
            if not settings.fit.backbone_weights and settings.fit.backbone == DEFAULT_MAPS:
                frozen_maps(DEFAULT_MAPS, None, stages=1)
        except InputError as error:
            warnings.warn(
                f"{error} Without it no codes are fitted, and pictures come far later.", stacklevel=2
            )
            return {"fit.share": 0}
        return {}

    def __init__(self, settings: StyleGAN2Settings, data: PictureSet) -> None:
        super().__init__(settings, data)
        networks, critic, (channels, height, width) = settings.model, settings.critic, data.shape
        if settings.fit.share and type(self) is not StyleGAN2Recipe:
            raise InputError(
                f"Fitted codes would bypass {type(self).__name__}'s methods. Give --fit.share 0."
            )
        coded = (
            CodedPictures(data, settings.fit.pictures, settings.pictures.mirror)
            if settings.fit.share
            else None
        )
        arch = Architecture(
            height=height,
            width=width,
            channels=channels,
            widths=level_widths(max(height, width), networks.channel_base, networks.channel_max),
            latent=networks.latent,
            mapping_layers=networks.mapping_layers,
            classes=len(data.classes),
            clamp=networks.clamp,
            codes=len(coded) if coded else 0,
        )
        counts = torch.tensor(data.labels).bincount().tolist() if data.classes else []
        source = {
            "fingerprint": data.fingerprint,
            "alpha_margin": alpha_margin(data.pictures(data.spread(16))),
            **settings.pictures.model_dump(include={"tile", "hold_out", "label_tables", "merge_labels"}),
        }
        self.model = self.model_from_spec(
            Spec(arch=arch, class_names=data.classes, class_counts=counts, **source)
        )
        for layer in self.model.generator.modules():
            if isinstance(layer, ToPicture):
                layer.weight.data *= networks.output_scale
        self.critic = cast(Any, self.build_critic(arch))
        if coded:
            self.model.generator.prior.start_at(first_codes(coded, self.critic, arch.latent), coded.labels)
        self.generator = copy.deepcopy(self.model.generator)
        self.fitting = coded and Fitting(settings, coded, self.generator, self.generator.prior, self.critic)
        self.frozen = {parameter for parameter in self.parameters() if not parameter.requires_grad}
        ramp_examples = settings.augment.ramp_examples or (100_000 if settings.init_from else 500_000)
        self.ada = ADA(settings.augment.target, ramp_examples) if settings.augment.kind == "ada" else None
        self.register_buffer("mean_path_length", torch.zeros(()))
        usual_gamma = (
            settings.loss.gamma_scale * height * width / settings.train.batch * (critic.kind == "residual")
        )
        self.gamma = usual_gamma if settings.loss.gamma is None else settings.loss.gamma
        if settings.log.score_every:
            _ = self.evaluator  # fails now, not an hour in, if the backbone cannot be had

    @classmethod
    def build_generator(cls, arch: Architecture) -> nn.Module:
        """Any module from (batch, arch.latent + arch.classes) to pictures in −1..1 will do."""
        return Generator(arch)

    def build_critic(self, arch: Architecture) -> nn.Module:
        """Any module from pictures, and labels if there are classes, to scores will do."""
        options, fit = self.settings.critic, self.settings.fit
        if arch.codes:
            return FeatureCritic(
                fit.backbone, fit.backbone_weights, self.data.pictures(self.data.spread(128))
            )
        if options.kind == "residual":
            return Discriminator(arch, options.group, options.skips, options.label_layers)
        return ProjectedDiscriminator(
            (arch.height, arch.width),
            options.backbone,
            options.backbone_weights,
            options.head_width,
            arch.classes,
        )

    @classmethod
    def model_from_spec(cls, spec: Spec) -> StyleGAN2:
        network = cls.build_generator(spec.arch)
        return StyleGAN2(
            spec, network if isinstance(network, Generator) else PlainGenerator(network, spec.arch)
        )

    @cached_property
    def adversarial(self) -> AdversarialLoss:
        return ADVERSARIAL[self.settings.loss.kind]

    def stages(self) -> list[Stage]:
        steps = math.ceil(self.settings.optim.examples / self.settings.train.batch)
        return self.fitting.stages(steps) if self.fitting else [Stage("training", steps, self.data)]

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        fake = self.generate(batch)
        batch.stash("fake", fake)
        scores = self.score(batch, fake)
        if self.adversarial.is_relative:
            scores = scores - self.score(batch, self.real(batch))
        return {"adversarial": self.adversarial.generator(scores)}

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        real = self.real(batch)
        fake = batch.stashed("fake") if self.settings.optim.reuse_fakes else self.generate(batch)
        real_scores, fake_scores = self.score(batch, real), self.score(batch, fake)
        batch.report_scores(real_scores, fake_scores)
        # A relative loss leaves the scores' level free, so there the fakes stand for zero.
        batch.report("real_sign", (real_scores - fake_scores * self.adversarial.is_relative).sign())
        if self.ada:
            batch.report("augment_probability", self.ada.probability.clone())
        terms = {"adversarial": self.adversarial.critic(real_scores, fake_scores)}
        if self.adversarial.is_relative and self.gamma:
            terms |= {"r1": self._gradient_penalty(batch, real), "r2": self._gradient_penalty(batch, fake)}
        return terms

    def r1_loss(self, batch: Batch) -> dict[str, Tensor]:
        return {"penalty": self.settings.loss.penalty_every * self._gradient_penalty(batch, self.real(batch))}

    def path_length_loss(self, batch: Batch) -> dict[str, Tensor]:
        """A step in w should change the picture by the same amount everywhere. Half the batch is enough."""
        channels, height, width = self.data.shape
        stride = 2 if isinstance(self.generator, Generator) else 1  # another may need its whole batch
        styles = self._styles(batch)[::stride]
        noise = [maps[::stride] for maps in self.generator.draw_noise(batch.randn)]
        direction = batch.randn(channels, height, width)[::stride] / math.sqrt(height * width)
        gradient = input_gradient(lambda styles: self.generator(styles, noise) * direction, styles)
        lengths = gradient.square().sum(2).mean(1).sqrt()
        batch.report("length", lengths)
        weight = self.settings.loss.path_length * self.settings.loss.path_every
        return {"penalty": weight * (lengths - self.mean_path_length).square().mean()}

    def _gradient_penalty(self, batch: Batch, pictures: Tensor) -> Tensor:
        return self.gamma / 2 * zero_centred_penalty(lambda x: self.score(batch, x), pictures)

    def real(self, batch: Batch) -> Tensor:
        """The batch's real pictures, in −1..1."""
        real = batch.examples[0] / 127.5 - 1
        return (
            torch.where(batch.rand(1, 1, 1) < 0.5, real.flip(3), real)
            if self.settings.pictures.mirror
            else real
        )

    def _styles(self, batch: Batch) -> Tensor:
        """Each fake has the label of the real example beside it."""
        generator, labels, mixing = self.generator, batch.examples[1], self.settings.loss.mixing
        styles = generator.styles(batch.randn(generator.arch.latent), labels)
        batch.gather("styles", styles[:, 0])
        if not mixing:
            return styles
        cut = (1 + batch.rand(1, 1) * (generator.num_styles - 1)).floor()
        is_second = (torch.arange(generator.num_styles, device=cut.device)[:, None] >= cut) & (
            batch.rand(1, 1) < mixing
        )
        return torch.where(is_second, generator.styles(batch.randn(generator.arch.latent), labels), styles)

    def generate(self, batch: Batch) -> Tensor:
        fake = self.generator(self._styles(batch), self.generator.draw_noise(batch.randn))
        share = self.settings.optim.clip_fakes
        return fake.lerp(fake.clamp(-1, 1), share) if share else fake

    def score(self, batch: Batch, pictures: Tensor) -> Tensor:
        """The critic's scores (batch, any) of the pictures, once they are augmented."""
        if self.ada:
            pictures = self.ada(pictures, batch)
        elif self.settings.augment.kind == "diffaugment":
            pictures = diffaugment(pictures, batch, self.settings.augment.colour)
        return self._criticise(pictures, batch.examples[1])

    def _criticise(self, pictures: Tensor, labels: Tensor) -> Tensor:
        scores = self.critic(pictures, labels) if self.data.classes else self.critic(pictures)
        return scores.float().reshape(len(pictures), -1)

    def phases(self, stage: int) -> list[Phase]:
        loss, optim = self.settings.loss, self.settings.optim
        phase = partial(Phase, schedule=named_schedule(optim.schedule, start=2 / 3))
        ema = EMA(self.model.generator, self.generator, self._ema_decay, warmup=False)
        if self.fitting:
            return self.fitting.phases(stage, ema)
        path_every = loss.path_every if loss.path_length else None
        penalty_every = loss.penalty_every if self.gamma and not self.adversarial.is_relative else None
        generator = [
            phase("generator", self._optimizer(self.generator, path_every), self.generator_loss, ema=ema)
        ]
        critic = [phase("critic", self._optimizer(self.critic, penalty_every), self.critic_loss)]
        if path_every:
            generator.append(phase("path", generator[0].optimizer, self.path_length_loss, every(path_every)))
        if penalty_every:
            critic.append(phase("r1", critic[0].optimizer, self.r1_loss, every(penalty_every)))
        is_critic_first = self.adversarial.is_relative and not self.settings.optim.reuse_fakes
        return critic + generator if is_critic_first else generator + critic

    def _optimizer(self, network: nn.Module, penalty_every: int | None) -> torch.optim.Optimizer:
        """A lazy penalty takes extra steps on the network's optimiser, so that is slowed to match."""
        optim, ratio = self.settings.optim, penalty_every / (penalty_every + 1) if penalty_every else 1
        betas = (0.0, 0.99**ratio)
        if isinstance(network, ProjectedDiscriminator):  # whose weights are not equalised
            return torch.optim.Adam(
                network.trainable(), self.settings.critic.head_lr * ratio, betas, fused=True
            )
        scale = ratio if isinstance(network, Generator | Discriminator) else ratio * PLAIN_LR_SCALE
        trained = (p for p in network.parameters() if p not in self.frozen)
        return adam_or_muon(trained, optim.lr * scale, betas, optim.muon_lr * scale)

    def _ema_decay(self, step: int) -> float:
        optim, batch = self.settings.optim, self.settings.train.batch
        half_life = optim.ema_examples or 312.5 * batch
        if optim.ema_ramp and not self.settings.init_from:
            half_life = min(half_life, optim.ema_ramp * batch * (step + 1))
        return 0.5 ** (batch / half_life)

    def after_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        if "path/length" in results:
            self.mean_path_length.lerp_(results["path/length"], 0.01)
        if self.ada:
            self.ada.adjust(progress.step, results["critic/real_sign"], self.settings.train.batch)
        iterate_spectral_norms(self.critic)
        styles = results["fitting/styles" if "fitting/styles" in results else "generator/styles"]
        self.generator.mean_style.lerp_(styles.mean(0), max(0.005, 1 / (progress.step + 1)))

    def diagnostics(self, stage: int) -> Diagnostics:
        chosen = self.data.spread(16)
        real, fake = (
            self.data.pictures(chosen).to(self.model.device),
            next(self.model.batches(len(chosen), seed=0)),
        )
        if self.fitting:  # which is meant to remember its pictures
            return Diagnostics(variety=variety(fake, real))
        labels = torch.tensor([self.data[index][1] for index in chosen], device=real.device)
        shift = max(1, min(real.shape[2:]) // 16)
        moved = F.pad(real, (shift, 0, shift, 0), "replicate")[..., :-shift, :-shift]
        seen, unseen, made = (self._criticise(x.to(real.device), labels).mean() for x in (real, moved, fake))
        memory = float((seen - unseen) / (seen - made)) if seen - made > 4 else None  # logits
        return Diagnostics(variety=variety(fake, real), memory=memory)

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
        return matching_settings(model.spec.arch, state)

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
