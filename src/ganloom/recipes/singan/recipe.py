"""What SinGAN's methods share: the photo, one stage per level from the coarsest, warm starts and scores."""

import copy
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.data.base import Data
from ganloom.data.changes import conversion_summary, conversion_warnings, facts_of
from ganloom.data.scales import results_summary, scale_of, scale_summary, scale_warnings, span_of
from ganloom.data.variety import require_content
from ganloom.engine.health import Advice, Diagnostics
from ganloom.engine.recipe import Batch, Phase, Progress, Recipe, Stage, class_to_train, method_hook
from ganloom.engine.schedules import named_schedule
from ganloom.media.pictures import opaque, opened, read_picture, to_bytes
from ganloom.media.resize import resize
from ganloom.media.scales import Scale
from ganloom.optim.ema import EMA
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.singan.arguments import MOST_PIXELS
from ganloom.recipes.singan.crops import Cropper
from ganloom.recipes.singan.importing import import_singan
from ganloom.recipes.singan.level import Level
from ganloom.recipes.singan.losses import Objective
from ganloom.recipes.singan.model import SinGAN
from ganloom.recipes.singan.pyramid import Pyramid
from ganloom.recipes.singan.scores import PATCH, diversity, rmse
from ganloom.recipes.singan.settings import LossKind, SinGANSettings
from ganloom.recipes.singan.stacks import STACKS
from ganloom.recipes.singan.stacks.base import Architecture, Spec
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict, strip_prefix

LEAST_STEPS = 100  # with fewer, a level adds more clutter than detail. Whole pictures teach more per step.


@dataclass(kw_only=True)
class Photo(Data):
    picture: Tensor  # (channels, height, width), at the finest level's size
    pyramid: Pyramid
    value_scale: Scale | None = None

    def require_variety(self, name: object) -> None:
        require_content(name, to_bytes(self.picture))


class SinGANRecipe(Recipe):
    """`generators` are trained; the model's own are their running averages, always in eval mode."""

    settings_type = SinGANSettings
    model_type = SinGAN
    import_model = staticmethod(import_singan)
    learns_from = "picture"
    advice = Advice(
        divergence="a lower --optim.lr",
        critic_won="a larger --loss.penalty",
        response="a larger --model.noise, or a lower --loss.reconstruction",
    )
    settings: SinGANSettings
    model: SinGAN
    inherited: Tensor  # per level: whether --init-from supplied (its generator, its critic)
    level: Level  # the one in training

    # A method supplies these, and the two losses.
    architecture: ClassVar[Architecture]
    critic_type: ClassVar[type[nn.Module]]  # built from the picture's channels and its own width
    source_type: ClassVar[type[Cropper]]
    objectives: ClassVar[Mapping[LossKind, Objective]]
    critic_width_ratio = 1.0  # over the generator's width
    reconstruction_share = 1.0  # of the objective's usual weight
    first_warm_start_gain = 1.0  # on the output layer that level 1 takes over from level 0

    @classmethod
    def read_data(cls, path: Path, settings: SinGANSettings) -> Photo:
        with opened(path):  # which names the file if it cannot be read
            file = {path.name: facts_of(path.read_bytes())}
        scale = scale_of(path, file, settings.value_range)
        original = opaque(read_picture(path, scale))
        channels, height, width = original.shape
        method_cls = class_to_train(cls, settings)  # an override may call SinGANRecipe.read_data by name
        assert issubclass(method_cls, SinGANRecipe)
        pyramid_type = STACKS[method_cls.architecture].pyramid_type
        pyramid = pyramid_type.plan((height, width), settings.size, settings.pyramid)
        rows, columns = pyramid.sizes[-1]
        if min(rows, columns) < PATCH:
            raise InputError(
                f"{path} is {width}×{height} and would train at {columns}×{rows}, but SinGAN needs {PATCH} "
                "pixels each way. Use a larger picture or a larger --size."
            )
        if rows * columns > MOST_PIXELS // 2:
            raise InputError(
                f"size {max(rows, columns)} is past the limit of {MOST_PIXELS // 2:,} pixels. Lower it."
            )
        warnings = conversion_warnings(file, channels) + scale_warnings(file, scale)
        if max(rows, columns) > max(height, width):
            warnings.append(f"{path.name} is smaller than the training size, so results will be soft.")
        if len(pyramid.sizes) == 1:
            warnings.append(
                "The picture is so small that there is one level, and nothing to harmonize or paint with."
            )
        picture = resize(original, (rows, columns)).clamp(-1, 1)
        return Photo(
            summary=f"1 {'grey' if channels == 1 else 'colour'} picture, {width}×{height}, "
            f"trained at {columns}×{rows} in {len(pyramid.sizes)} levels"
            + conversion_summary(file, channels)
            + scale_summary(file, scale)
            + results_summary(scale),
            fingerprint=hashlib.sha256(to_bytes(original).contiguous().numpy().data).hexdigest(),
            preview=picture,
            warnings=warnings,
            picture=picture,
            pyramid=pyramid,
            value_scale=scale,
        )

    def __init__(self, settings: SinGANSettings, data: Photo) -> None:
        super().__init__(settings, data)
        channels, count = len(data.picture), len(data.pyramid.sizes)
        spec = Spec(
            architecture=self.architecture,
            sizes=data.pyramid.sizes,
            ratio=data.pyramid.ratio,
            channels=channels,
            width=settings.model.width,
            variety=settings.variety,
            noisy_border=settings.model.noisy_border,
            value_scale=data.value_scale,
        )
        self.model = SinGAN(spec).eval()
        stack = self.model.stack
        stack.learn_from(data.picture)
        self.generators = copy.deepcopy(stack.generators).train()
        critic_width = settings.critic.width or max(1, int(spec.width * self.critic_width_ratio))
        self.critics = nn.ModuleList(
            self.critic_type(channels, critic_width * stack.widening(level)) for level in range(count)
        )
        self.register_buffer("inherited", torch.zeros(count, 2, dtype=torch.bool))

        loss = settings.loss
        self.objective = self.objectives[settings.loss_kind]
        usual = self.reconstruction_share * self.objective.reconstruction_weight
        self.reconstruction_weight = usual if loss.reconstruction is None else loss.reconstruction
        # Lazy regularisation: a penalty that is applied less often is as much stronger.
        penalty = self.objective.penalty_weight if loss.penalty is None else loss.penalty
        self.penalty_weight = loss.penalty_every * penalty

    @method_hook
    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        """The terms "adversarial" and "reconstruction" of the level in training."""
        raise NotImplementedError

    @method_hook
    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        """The term "adversarial" of the level in training, and "penalty" in the steps that have it."""
        raise NotImplementedError

    def update_order(self, generator: Phase, critic: Phase) -> list[Phase]:
        return [generator, critic]

    def has_penalty(self, progress: Progress) -> bool:
        return self.penalty_weight > 0 and progress.step % self.settings.loss.penalty_every == 0

    def critic_terms(
        self, batch: Batch, real: Tensor, fake: Tensor, real_scores: Tensor, fake_scores: Tensor
    ) -> dict[str, Tensor]:
        batch.report_scores(real_scores, fake_scores)
        terms = {"adversarial": self.objective.critic(real_scores, fake_scores)}
        if self.has_penalty(batch.progress):
            penalty = self.objective.penalty(self.level.critic, real, fake.lerp(real, batch.rand(1, 1, 1)))
            terms["penalty"] = self.penalty_weight * penalty
        return terms

    def stages(self) -> list[Stage]:
        optim = self.settings.optim
        shares = [optim.growth ** (n - 1) if n else optim.first_level for n in range(len(self.critics))]
        return [
            Stage(
                f"level {level}",
                max(1, round(share * optim.level_steps)),
                least_steps=LEAST_STEPS if optim.crop else LEAST_STEPS // 5,
                optional=level > 1,
                begin=partial(self._begin_level, level) if level else None,
                phases=partial(self._level_phases, level),
                diagnostics=partial(self._level_diagnostics, level),
            )
            for level, share in enumerate(shares)
        ]

    def _begin_level(self, level: int) -> None:
        """Warm-starts both networks from the level below, and sets σ_n by the reconstruction's RMSE."""
        stack = self.model.stack
        has_generator, has_critic = self.inherited[level].tolist()
        if stack.widening(level) == stack.widening(level - 1):
            if not has_generator:
                load_strict(stack.generator(level), stack.generator(level - 1).state_dict())
                if level == 1:
                    stack.generator(level).scale_output(self.first_warm_start_gain)
                load_strict(self.generators[level], stack.generator(level).state_dict())
            if not has_critic:
                load_strict(self.critics[level], self.critics[level - 1].state_dict())
        error = F.mse_loss(
            stack.input_to(level, stack.reconstruction_noise), stack.pyramid.shrink(stack.photo, level)
        )
        stack.noise_scales[level] = self.settings.model.noise * error.sqrt()
        stack.levels_begun.clamp_(min=level + 1)

    def _level_phases(self, level: int) -> list[Phase]:
        stack, generator, critic = self.model.stack, self.generators[level], self.critics[level]
        self.level = Level(level, generator, critic, stack.noise_scales[level], stack.border)
        self.source = self.source_type(stack, level, self.settings)
        optim = self.settings.optim
        phase = partial(
            Phase,
            repeats=optim.repeats,
            schedule=named_schedule(optim.schedule, floor=0.02, warmup_steps=20),
            eager=not optim.bank,  # since each step then draws noise and layouts on the CPU
            variant=self.has_penalty,
        )
        betas = optim.beta1, optim.beta2
        optimizer = adam_or_muon(generator.parameters(), optim.lr, betas, optim.muon_lr, 0.8)
        ema = EMA(stack.generator(level), generator, optim.ema)
        return self.update_order(
            phase("generator", optimizer, self.generator_loss, ema=ema),
            phase("critic", adam_or_muon(critic.parameters(), optim.lr, betas, 0), self.critic_loss),
        )

    def _level_diagnostics(self, level: int) -> Diagnostics:
        """The response to the noise, against the diversity of 0.25 that a healthy run has at least."""
        stack = self.model.stack
        noise = stack.fresh_noise(stack.sizes, stack.spec.variety, generator_for("vitals"), count=4)
        samples = stack.forward_pyramid(noise, stack.sizes[: min(level, 3) + 1]).clamp(-1, 1).cpu()
        return Diagnostics(
            response=float(samples.std(0).mean() / self.data.picture.std().clamp(min=1e-3)) / 0.25
        )

    def scores(self) -> dict[str, float]:
        photo = self.data.picture
        count = 16 if photo[0].numel() <= 300**2 else 3  # keeps this to a few seconds
        return {
            "reconstruction_rmse": rmse(self.model.reconstruction(), photo),
            "diversity": diversity(photo, list(self.model.stream(count))),
        }

    @classmethod
    def settings_to_match(cls, model: Model, state: Mapping[str, Tensor] | None) -> dict[str, Any]:
        span = span_of(model.spec.value_scale)
        return {"model.width": model.spec.width} | ({"value_range": span} if span else {})

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        """Levels are matched from the coarsest, so the photo and its size may be new."""
        assert isinstance(model, SinGAN)
        source, stack = model.stack, self.model.stack
        if (theirs := source.spec.architecture) != self.architecture:
            raise InputError(f"its networks are those of --method {theirs}")
        shared = min(int(source.levels_begun), len(stack.sizes))
        for level in range(shared):
            for generator in (stack.generator(level), self.generators[level]):
                load_strict(generator, source.generator(level).state_dict())
            if state is not None:
                load_strict(self.critics[level], strip_prefix(f"critics.{level}.", state))
        self.inherited[:shared] = torch.tensor([True, state is not None])
        stack.noise_scales[:shared] = source.noise_scales[:shared]
        stack.levels_begun.fill_(shared)
        stack.inherit_fixed_noise(source)
