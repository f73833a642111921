"""StyleGAN2 as a recipe: adversarial phases in every step, and lazy penalties in some."""

import copy
import math
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.augment.ada import ADA
from ganloom.augment.diffaugment import diffaugment
from ganloom.data.pictures import PictureSet, read_pictures
from ganloom.engine.health import Remedies, Vitals, variety
from ganloom.engine.model import Model, load_whole, under
from ganloom.engine.recipe import Batch, Phase, Progress, Recipe, Stage
from ganloom.engine.schedules import Decay, every
from ganloom.errors import InputError
from ganloom.losses.adversarial import HINGE, LOGISTIC, RELATIVISTIC
from ganloom.losses.penalties import input_gradient, zero_centred_penalty
from ganloom.metrics.picture_sets import Judge
from ganloom.nets.ema import update_average
from ganloom.nets.muon import adam_or_muon
from ganloom.nets.projected import ProjectedDiscriminator
from ganloom.nets.spectral import iterate_spectral_norms
from ganloom.nets.stylegan2.discriminator import Discriminator
from ganloom.nets.stylegan2.shape import Shape, level_widths
from ganloom.recipes.stylegan2.importing import import_stylegan2
from ganloom.recipes.stylegan2.model import Spec, StyleGAN2
from ganloom.recipes.stylegan2.settings import StyleGAN2Settings

ADVERSARIAL = {"logistic": LOGISTIC, "r3gan": RELATIVISTIC, "hinge": HINGE}
SCHEDULES = {"constant": Decay("constant"), "linear": Decay("linear", start=2 / 3, floor=0.1)}


class StyleGAN2Recipe(Recipe):
    settings_type = StyleGAN2Settings
    model_type = StyleGAN2
    remedies = Remedies(
        divergence="a lower --optim.rate and --optim.muon-rate",
        critic_won="a larger --loss.gamma, or --augment.kind diffaugment",
        memory="--augment.kind diffaugment or ada, or more pictures",
        variety="a lower --optim.rate, a larger --loss.gamma, or a larger --train.batch",
    )
    best_score = "frechet_distance"
    settings: StyleGAN2Settings
    data: PictureSet
    model: StyleGAN2
    mean_path_length: Tensor  # a

    @classmethod
    def read_data(cls, path: Path, settings: StyleGAN2Settings) -> PictureSet:
        options = settings.pictures
        return read_pictures(
            path,
            settings.size or 32,
            aspect=options.aspect,
            channels=options.channels or (3 if settings.critic.kind == "projected" else None),
            labelled=options.labels,
            cache_bytes=options.cache_mb << 20,
        )

    def __init__(self, settings: StyleGAN2Settings, data: PictureSet) -> None:
        super().__init__(settings, data)
        networks, critic, (channels, height, width) = settings.model, settings.critic, data.shape
        shape = Shape(
            height=height,
            width=width,
            channels=channels,
            widths=level_widths(max(height, width), networks.channel_base, networks.channel_max),
            latent=networks.latent,
            mapping_layers=networks.mapping_layers,
            classes=len(data.classes),
            clamp=networks.clamp,
        )
        counts = torch.tensor(data.labels).bincount().tolist() if data.classes else []
        self.model = StyleGAN2(Spec(shape=shape, class_names=data.classes, class_counts=counts))
        for layer in self.model.generator.to_pictures:
            layer.get_parameter("weight").data *= networks.output_scale
        self.generator = copy.deepcopy(self.model.generator)
        self.critic: Discriminator | ProjectedDiscriminator
        if critic.kind == "projected":
            self.critic = ProjectedDiscriminator(
                (height, width), critic.backbone, critic.backbone_weights, critic.head_width, shape.classes
            )
        else:
            self.critic = Discriminator(shape, critic.group, critic.skips, critic.label_layers)
        ramp_examples = settings.augment.ramp_examples or (100_000 if settings.init_from else 500_000)
        self.ada = ADA(settings.augment.target, ramp_examples) if settings.augment.kind == "ada" else None
        self.register_buffer("mean_path_length", torch.zeros(()))
        self.adversarial = ADVERSARIAL[settings.loss.kind]
        usual_gamma = (
            settings.loss.gamma_scale * height * width / settings.train.batch * (critic.kind == "residual")
        )
        self.gamma = usual_gamma if settings.loss.gamma is None else settings.loss.gamma
        if settings.log.score_every:
            _ = self.judge  # fails now, not an hour in, if the backbone cannot be had

    def stages(self) -> list[Stage]:
        return [
            Stage("training", math.ceil(self.settings.optim.examples / self.settings.train.batch), self.data)
        ]

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        fake = self._generate(batch)
        batch.leave("fake", fake)
        scores = self._score(batch, fake)
        if self.adversarial.is_relative:
            scores = scores - self._score(batch, self._real(batch))
        return {"adversarial": self.adversarial.generator(scores)}

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        real = self._real(batch)
        fake = batch.take("fake") if self.settings.optim.reuse_fakes else self._generate(batch)
        real_scores, fake_scores = self._score(batch, real), self._score(batch, fake)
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
        return {
            "penalty": self.settings.loss.penalty_every * self._gradient_penalty(batch, self._real(batch))
        }

    def path_length_loss(self, batch: Batch) -> dict[str, Tensor]:
        """A step in w should change the picture by the same amount everywhere. Half the batch is enough."""
        channels, height, width = self.data.shape
        styles = self._styles(batch)[::2]
        noise = [maps[::2] for maps in self.generator.draw_noise(batch.randn)]
        direction = batch.randn(channels, height, width)[::2] / math.sqrt(height * width)
        gradient = input_gradient(lambda styles: self.generator(styles, noise) * direction, styles)
        lengths = gradient.square().sum(2).mean(1).sqrt()
        batch.report("length", lengths)
        weight = self.settings.loss.path_length * self.settings.loss.path_every
        return {"penalty": weight * (lengths - self.mean_path_length).square().mean()}

    def _gradient_penalty(self, batch: Batch, pictures: Tensor) -> Tensor:
        return self.gamma / 2 * zero_centred_penalty(lambda x: self._score(batch, x), pictures)

    def _real(self, batch: Batch) -> Tensor:
        real = batch.examples[0] / 127.5 - 1
        return (
            torch.where(batch.rand(1, 1, 1) < 0.5, real.flip(3), real)
            if self.settings.pictures.mirror
            else real
        )

    def _styles(self, batch: Batch) -> Tensor:
        """Each fake has the label of the real example beside it."""
        generator, labels, mixing = self.generator, batch.examples[1], self.settings.loss.mixing
        styles = generator.styles(batch.randn(generator.shape.latent), labels)
        batch.gather("styles", styles[:, 0])
        if not mixing:
            return styles
        cut = (1 + batch.rand(1, 1) * (generator.slots - 1)).floor()
        is_second = (torch.arange(generator.slots, device=cut.device)[:, None] >= cut) & (
            batch.rand(1, 1) < mixing
        )
        return torch.where(is_second, generator.styles(batch.randn(generator.shape.latent), labels), styles)

    def _generate(self, batch: Batch) -> Tensor:
        fake = self.generator(self._styles(batch), self.generator.draw_noise(batch.randn))
        share = self.settings.optim.clip_fakes
        return fake.lerp(fake.clamp(-1, 1), share) if share else fake

    def _score(self, batch: Batch, pictures: Tensor) -> Tensor:
        if self.ada:
            pictures = self.ada(pictures, batch)
        elif self.settings.augment.kind == "diffaugment":
            pictures = diffaugment(pictures, batch, self.settings.augment.colour)
        return self.critic(pictures, batch.examples[1])

    def phases(self, stage: int) -> list[Phase]:
        loss, phase = self.settings.loss, partial(Phase, schedule=SCHEDULES[self.settings.optim.schedule])
        path_every = loss.path_every if loss.path_length else None
        penalty_every = loss.penalty_every if self.gamma and not self.adversarial.is_relative else None
        generator = [phase("generator", self._optimizer(self.generator, path_every), self.generator_loss)]
        critic = [phase("critic", self._optimizer(self.critic, penalty_every), self.critic_loss)]
        if path_every:
            generator.append(phase("path", generator[0].optimizer, self.path_length_loss, every(path_every)))
        if penalty_every:
            critic.append(phase("r1", critic[0].optimizer, self.r1_loss, every(penalty_every)))
        is_critic_first = self.adversarial.is_relative and not self.settings.optim.reuse_fakes
        return critic + generator if is_critic_first else generator + critic

    def _optimizer(self, network: nn.Module, penalty_every: int | None) -> torch.optim.Optimizer:
        """A lazy penalty takes extra steps on the network's optimiser, so that is slowed to match."""
        optim, pace = self.settings.optim, penalty_every / (penalty_every + 1) if penalty_every else 1
        betas = (0.0, 0.99**pace)
        if isinstance(network, ProjectedDiscriminator):  # whose weights are not equalised
            return torch.optim.Adam(
                network.trainable(), self.settings.critic.head_rate * pace, betas, fused=True
            )
        return adam_or_muon(network.parameters(), optim.rate * pace, betas, optim.muon_rate * pace)

    def after_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        optim, batch = self.settings.optim, self.settings.train.batch
        if "path/length" in results:
            self.mean_path_length.lerp_(results["path/length"], 0.01)
        if self.ada:
            self.ada.adjust(progress.step, results["critic/real_sign"], batch)
        iterate_spectral_norms(self.critic)
        self.generator.mean_style.lerp_(
            results["generator/styles"].mean(0), max(0.005, 1 / (progress.step + 1))
        )
        half_life = optim.ema_examples or 312.5 * batch
        if optim.ema_ramp and not self.settings.init_from:
            half_life = min(half_life, optim.ema_ramp * batch * (progress.step + 1))
        update_average(self.model.generator, self.generator, 0.5 ** (batch / half_life))

    def vitals(self, stage: int) -> Vitals:
        chosen = range(0, len(self.data), -(-len(self.data) // 16))
        real, fake = (
            self.data.pictures(chosen).to(self.model.device),
            next(self.model.batches(len(chosen), seed=0)),
        )
        labels = torch.tensor([self.data[index][1] for index in chosen], device=real.device)
        shift = max(1, min(real.shape[2:]) // 16)
        moved = F.pad(real, (shift, 0, shift, 0), "replicate")[..., :-shift, :-shift]
        seen, unseen, made = (self.critic(x.to(real.device), labels).mean() for x in (real, moved, fake))
        memory = float((seen - unseen) / (seen - made)) if seen - made > 4 else None  # logits
        return Vitals(variety=variety(fake, real), memory=memory)

    @cached_property
    def judge(self) -> Judge:
        return self.model.judge(
            self.data, self.settings.metrics.backbone, self.settings.metrics.backbone_weights
        )

    def scores(self) -> dict[str, float]:
        if not self.settings.log.score_every:
            return {}
        self.judge.embedder.to(self.model.device)
        return self.judge.scores(self.judge.embed(self.model.batches(self.settings.metrics.count, seed=0)))

    @classmethod
    def settings_to_match(cls, model: Model, state: Mapping[str, Tensor] | None) -> dict[str, Any]:
        assert isinstance(model, StyleGAN2)
        shape = model.spec.shape
        matched = {
            "size": max(shape.height, shape.width),
            "pictures": {
                "aspect": shape.width / shape.height,
                "channels": shape.channels,
                "labels": shape.classes > 0,
            },
            "model": shape.model_dump(include={"latent", "mapping_layers", "clamp"})
            | {
                "channel_max": shape.widths[0],
                "channel_base": shape.widths[-1] * 2 ** (len(shape.widths) + 1),
            },
        }
        if state and "critic.score.weight" in state:
            layers = len(under("critic.mapping.layers.", state)) // 2
            matched["critic"] = {
                "kind": "residual",
                "skips": "critic.blocks.0.skip" in state,
                "label_layers": layers,
            }
        elif state and under("critic.heads.", state):
            matched["critic"] = {"kind": "projected"}
        return matched

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        assert isinstance(model, StyleGAN2)
        if model.spec.shape.classes != len(self.data.classes):
            raise InputError(
                f"it has {model.spec.shape.classes} classes, and the data {len(self.data.classes)}"
            )
        for generator in (self.generator, self.model.generator):
            load_whole(generator, model.generator.state_dict())
        if state:
            load_whole(self.critic, under("critic.", state))

    @classmethod
    def import_model(cls, path: Path) -> tuple[StyleGAN2, dict[str, Tensor]]:
        return import_stylegan2(path)
