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
from ganloom.data.sprites import alpha_margin, tile_of
from ganloom.engine.health import Advice, Diagnostics, variety
from ganloom.engine.recipe import Batch, Phase, Progress, Recipe, Stage
from ganloom.engine.schedules import every, named_schedule
from ganloom.errors import InputError
from ganloom.losses.adversarial import HINGE, LOGISTIC, RELATIVISTIC, AdversarialLoss
from ganloom.losses.penalties import input_gradient, zero_centred_penalty
from ganloom.media.kinds import medium_by_name
from ganloom.metrics.picture_sets import PictureEvaluator, evaluator_for
from ganloom.model import Model
from ganloom.nets.projected import ProjectedDiscriminator
from ganloom.nets.spectral import iterate_spectral_norms
from ganloom.nets.stylegan2.architecture import Architecture, level_widths
from ganloom.nets.stylegan2.discriminator import Discriminator
from ganloom.nets.stylegan2.generator import Generator
from ganloom.nets.stylegan2.layers import ToPicture
from ganloom.nets.stylegan2.plain import PlainGenerator
from ganloom.nets.stylegan2.prior import JITTER
from ganloom.optim.ema import EMA
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.stylegan2.fitting import MOST_CODES, Numbered, first_codes, pyramid_distance
from ganloom.recipes.stylegan2.importing import import_stylegan2
from ganloom.recipes.stylegan2.model import Spec, StyleGAN2
from ganloom.recipes.stylegan2.settings import StyleGAN2Settings
from ganloom.recipes.stylegan2.transfer import fitted_critic, fitted_generator, load_what_fits
from ganloom.weights import load_strict, strip_prefix

ADVERSARIAL = {"logistic": LOGISTIC, "r3gan": RELATIVISTIC, "hinge": HINGE}
PLAIN_LR_SCALE = 1 / 20  # about 1/√fan-in, by which equalised weights are scaled and plain ones are not
FITTING_LR_SCALE, FITTED_LR_SCALE = 2, 0.4  # on the generator, while codes are fitted and after
FITTING_COST = 0.35  # of an adversarial step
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
            aspect=options.aspect,
            channels=options.channels or (3 if settings.critic.kind == "projected" else None),
            labelled=None if options.labels and settings.init_from else options.labels,  # the source had some
            cache_bytes=options.cache_mb << 20,
            tile=tile_of(options.tile),
        )
        if len(whole) < FEW_PICTURES and not options.tile:
            whole.warnings.append(f"There are very few pictures. {SHEET_HINT}")
        training, held_out = whole.split(options.hold_out)
        training.summary += f"; {len(held_out):,} are held out" * bool(len(held_out))
        if settings.fit.share and len(training) > MOST_CODES:
            training.summary += f"; no codes are fitted to more than {MOST_CODES:,}"
        return training

    def __init__(self, settings: StyleGAN2Settings, data: PictureSet) -> None:
        super().__init__(settings, data)
        networks, critic, (channels, height, width) = settings.model, settings.critic, data.shape
        arch = Architecture(
            height=height,
            width=width,
            channels=channels,
            widths=level_widths(max(height, width), networks.channel_base, networks.channel_max),
            latent=networks.latent,
            mapping_layers=networks.mapping_layers,
            classes=len(data.classes),
            clamp=networks.clamp,
            codes=len(data) if settings.fit.share and len(data) <= MOST_CODES else 0,
        )
        counts = torch.tensor(data.labels).bincount().tolist() if data.classes else []
        source = {
            "fingerprint": data.fingerprint,
            "alpha_margin": alpha_margin(data.pictures(range(0, len(data), -(-len(data) // 16)))),
            **settings.pictures.model_dump(include={"tile", "hold_out"}),
        }
        self.model = self.model_from_spec(
            Spec(arch=arch, class_names=data.classes, class_counts=counts, **source)
        )
        for layer in self.model.generator.modules():
            if isinstance(layer, ToPicture):
                layer.weight.data *= networks.output_scale
        if (prior := self.model.generator.prior) is not None:
            prior.directions.data = first_codes(data, arch.latent).flatten()
            prior.labels.copy_(torch.tensor(data.labels))
        self.generator, self.critic = copy.deepcopy(self.model.generator), self.build_critic(arch)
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
        options = self.settings.critic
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
        if not self.generator.prior:
            return [Stage("training", steps, self.data)]
        share, examples = self.settings.fit.share, Numbered(self.data)
        return [
            Stage("fitting", math.ceil(steps * share / FITTING_COST), examples, FITTING_COST),
            Stage("training", math.ceil(steps * (1 - share)), examples),
        ]

    def fitting_loss(self, batch: Batch) -> dict[str, Tensor]:
        pictures, labels, numbers = batch.examples
        codes = self.generator.prior.codes[numbers] + JITTER * batch.randn(self.generator.arch.latent)
        styles = self.generator.styles_of_codes(codes, labels)
        batch.gather("fitted_styles", styles[:, 0])
        return {"redrawing": pyramid_distance(self._draw(batch, styles), pictures / 127.5 - 1)}

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        fake = self.generate(batch)
        batch.stash("fake", fake)
        scores = self.score(batch, fake)
        if self.adversarial.is_relative:
            scores = scores - self.score(batch, self.real(batch))
        terms = {"adversarial": self.adversarial.generator(scores)}
        if self.generator.prior and (weight := self.settings.fit.weight):
            terms["redrawing"] = weight * self.fitting_loss(batch)["redrawing"]
        return terms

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
        return self._draw(batch, self._styles(batch))

    def _draw(self, batch: Batch, styles: Tensor) -> Tensor:
        fake = self.generator(styles, self.generator.draw_noise(batch.randn))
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
        if self.generator.prior and stage == 0:
            trained = (p for p in self.generator.parameters() if p not in self.frozen)
            optimizer = adam_or_muon(trained, FITTING_LR_SCALE * optim.lr, (0.9, 0.99), optim.muon_lr, 0.9)
            return [phase("fitting", optimizer, self.fitting_loss, ema=ema)]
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
        fixed = self.frozen
        if network is self.generator and self.generator.prior:
            scale, fixed = scale * FITTED_LR_SCALE, fixed | {self.generator.prior.directions}
        trained = (p for p in network.parameters() if p not in fixed)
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
        if self.ada and "critic/real_sign" in results:
            self.ada.adjust(progress.step, results["critic/real_sign"], self.settings.train.batch)
        iterate_spectral_norms(self.critic)
        styles = results["generator/styles" if "generator/styles" in results else "fitting/fitted_styles"]
        self.generator.mean_style.lerp_(styles.mean(0), max(0.005, 1 / (progress.step + 1)))

    def diagnostics(self, stage: int) -> Diagnostics:
        chosen = range(0, len(self.data), -(-len(self.data) // 16))
        real, fake = (
            self.data.pictures(chosen).to(self.model.device),
            next(self.model.batches(len(chosen), seed=0)),
        )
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
        arch = model.spec.arch
        matched = {
            "size": max(arch.height, arch.width),
            "pictures": {
                "aspect": arch.width / arch.height,
                "channels": arch.channels,
                "labels": arch.classes > 0,
            },
            "fit": {"share": 0.5 if arch.codes else 0},
            "model": arch.model_dump(include={"latent", "mapping_layers", "clamp"})
            | {
                "channel_max": arch.widths[0],
                "channel_base": arch.widths[-1] * 2 ** (len(arch.widths) + 1),
            },
        }
        if state and "critic.score.weight" in state:
            layers = len(strip_prefix("critic.mapping.layers.", state)) // 2
            matched["critic"] = {
                "kind": "residual",
                "skips": "critic.blocks.0.skip" in state,
                "label_layers": layers,
            }
        elif state and strip_prefix("critic.heads.", state):
            matched["critic"] = {"kind": "projected"}
        return matched

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> str:
        assert isinstance(model, StyleGAN2)
        specs, ours = (model.spec, self.model.spec), self.generator.state_dict()
        weights = fitted_generator(model.generator.state_dict(), ours, *specs)
        fresh = {"generator": load_what_fits(self.generator, weights)}
        if fresh["generator"] == load_what_fits(copy.deepcopy(self.generator), {}):
            raise InputError("no layer of its generator fits this one")
        load_strict(self.model.generator, self.generator.state_dict())
        if state:
            weights = fitted_critic(strip_prefix("critic.", state), self.critic.state_dict(), *specs)
            fresh["critic"] = load_what_fits(self.critic, weights)
        notes = [
            f"The {name} is taken except for {', '.join(layers)}, which start afresh."
            for name, layers in fresh.items()
            if layers
        ]
        if new := [name for name in self.data.classes if name not in model.spec.class_names]:
            notes.append(f"{len(new)} of its classes are new: {', '.join(new[:10])}.")
        if model.spec.arch.channels != self.data.shape[0]:
            notes.append(
                f"Its outer layers go from {model.spec.arch.channels} channels to {self.data.shape[0]}."
            )
        return " ".join(notes)
