"""SinGAN as a recipe: one stage per level, coarsest first."""

import copy
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.data.base import Data
from ganloom.data.changes import conversion_warnings, conversions, facts_of
from ganloom.engine.health import Advice, Diagnostics
from ganloom.engine.recipe import Batch, Phase, Progress, Recipe, Stage
from ganloom.engine.schedules import named_schedule
from ganloom.media.pictures import opaque, read_picture, to_bytes
from ganloom.media.resize import resize
from ganloom.optim.ema import EMA
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.singan.importing import import_singan
from ganloom.recipes.singan.level import NoiseTraining, SplicedTraining
from ganloom.recipes.singan.model import MOST_PIXELS, SinGAN
from ganloom.recipes.singan.networks import Critic, width_at
from ganloom.recipes.singan.pyramid import Levels
from ganloom.recipes.singan.scores import PATCH, diversity, rmse
from ganloom.recipes.singan.settings import SinGANSettings
from ganloom.recipes.singan.spliced import SplicedStack
from ganloom.recipes.singan.stack import Spec
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict, strip_prefix

CRITIC_WIDTHS = {"spliced": 0.5, "fast": 1.5}  # over the generator's
LEAST_STEPS = 100  # with fewer, a level adds more clutter than detail. Whole pictures teach more per step.


@dataclass(kw_only=True)
class Photo(Data):
    picture: Tensor  # (channels, height, width), at the finest level's size
    levels: Levels


class SinGANRecipe(Recipe):
    """`generators` are trained; the model's own are their running averages, always in eval mode."""

    settings_type = SinGANSettings
    model_type = SinGAN
    import_model = staticmethod(import_singan)
    learns_from = "picture"
    advice = Advice(
        divergence="a lower --optim.lr",
        critic_won="a larger --loss.penalty",
        response="a larger --model.noise and --model.variety, or a lower --loss.reconstruction",
    )
    settings: SinGANSettings
    model: SinGAN
    inherited: Tensor  # per level: whether --init-from supplied (its generator, its critic)

    @classmethod
    def read_data(cls, path: Path, settings: SinGANSettings) -> Photo:
        original = opaque(read_picture(path))
        channels, height, width = original.shape
        levels = Levels.plan((height, width), settings)
        rows, columns = levels.sizes[-1]
        if min(rows, columns) < PATCH:
            raise InputError(
                f"{path} is {width}×{height} and would train at {columns}×{rows}, but SinGAN needs {PATCH} "
                "pixels each way. Use a larger picture or a larger --size."
            )
        if rows * columns > MOST_PIXELS // 2:
            raise InputError(
                f"size {max(rows, columns)} is past the limit of {MOST_PIXELS // 2:,} pixels. Lower it."
            )
        file = {path.name: facts_of(path.read_bytes())}
        warnings = conversion_warnings(file, channels)
        if max(rows, columns) > max(height, width):
            warnings.append(f"{path.name} is smaller than the training size, so results will be soft.")
        if len(levels.sizes) == 1:
            warnings.append(
                "The picture is so small that there is one level, and nothing to harmonize or paint with."
            )
        picture = resize(original, (rows, columns)).clamp(-1, 1)
        return Photo(
            summary=f"1 {'grey' if channels == 1 else 'colour'} picture, {width}×{height}, "
            f"trained at {columns}×{rows} in {len(levels.sizes)} levels{conversions(file, channels)}",
            fingerprint=hashlib.sha256(to_bytes(original).contiguous().numpy().data).hexdigest(),
            preview=picture,
            warnings=warnings,
            picture=picture,
            levels=levels,
        )

    def __init__(self, settings: SinGANSettings, data: Photo) -> None:
        super().__init__(settings, data)
        options, channels, count = settings.model, len(data.picture), len(data.levels.sizes)
        spec = Spec(
            levels=data.levels,
            channels=channels,
            width=options.width,
            variety=options.variety,
            noisy_border=options.noisy_border,
        )
        self.model = SinGAN(spec).eval()
        self.model.stack.learn_from(data.picture)
        self.generators = copy.deepcopy(self.model.stack.generators).train()
        critic_width = settings.critic.width or max(
            1, int(options.width * CRITIC_WIDTHS.get(options.design, 1))
        )
        self.critics = nn.ModuleList(
            Critic(channels, width_at(level, critic_width, options.design), options.design)
            for level in range(count)
        )
        self.register_buffer("inherited", torch.zeros(count, 2, dtype=torch.bool))

    def stages(self) -> list[Stage]:
        optim = self.settings.optim
        shares = [optim.growth ** (n - 1) if n else optim.first_level for n in range(len(self.critics))]
        least = LEAST_STEPS if optim.crop else LEAST_STEPS // 5
        return [
            Stage(f"level {n}", max(1, round(share * optim.level_steps)), least_steps=least, optional=n > 1)
            for n, share in enumerate(shares)
        ]

    def begin_stage(self, stage: int) -> None:
        stack = self.model.stack
        if stage == 0:
            return
        has_generator, has_critic = self.inherited[stage].tolist()
        design, width = self.settings.model.design, self.settings.model.width
        if width_at(stage, width, design) == width_at(stage - 1, width, design):
            if not has_generator:
                load_strict(stack.generator(stage), stack.generator(stage - 1).state_dict())
                if stage == 1 and design in ("spliced", "fast"):  # level 0 has another job than adding detail
                    stack.generator(stage).quieten(0.1)
                load_strict(self.generators[stage], stack.generator(stage).state_dict())
            if not has_critic:
                load_strict(self.critics[stage], self.critics[stage - 1].state_dict())
        error = F.mse_loss(
            stack.input_to(stage, stack.reconstruction_noise), stack.levels.shrink(stack.photo, stage)
        )
        stack.noise_scales[stage] = self.settings.model.noise * error.sqrt()
        stack.levels_begun.clamp_(min=stage + 1)

    def phases(self, stage: int) -> list[Phase]:
        critic = self.critics[stage]
        assert isinstance(critic, Critic)
        stack, parts = self.model.stack, (stage, self.generators[stage], critic, self.settings)
        self.level = (
            SplicedTraining(stack, *parts)
            if isinstance(stack, SplicedStack)
            else NoiseTraining(stack, *parts)
        )
        optim, has_penalty = self.settings.optim, self.level.has_penalty
        betas, schedule = (
            (optim.beta1, optim.beta2),
            named_schedule(optim.schedule, floor=0.02, warmup_steps=20),
        )
        # Without a bank, each step draws its layouts on the CPU.
        phase = partial(
            Phase, repeats=optim.repeats, schedule=schedule, eager=not optim.bank, variant=has_penalty
        )
        optimizer = adam_or_muon(self.generators[stage].parameters(), optim.lr, betas, optim.muon_lr, 0.8)
        ema = EMA(stack.generator(stage), self.generators[stage], optim.ema)
        phases = [
            phase("generator", optimizer, self.generator_loss, ema=ema),
            phase("critic", adam_or_muon(critic.parameters(), optim.lr, betas, 0), self.critic_loss),
        ]
        return phases[::-1] if self.settings.model.design == "official" else phases

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        return self.level.generator_loss(batch)

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        return self.level.critic_loss(batch)

    def after_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        if "generator/noise_scale" in results:
            self.model.stack.noise_scales[progress.stage] = results["generator/noise_scale"]

    def diagnostics(self, stage: int) -> Diagnostics:
        """Its input is noise. A healthy run's diversity is 0.25 or more."""
        stack = self.model.stack
        noise = stack.fresh_noise(stack.sizes, stack.spec.variety, generator_for("vitals"), count=4)
        samples = stack.climb(noise, stack.sizes[: min(stage, 3) + 1]).clamp(-1, 1).cpu()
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
        is_fast = model.spec.levels.design == "fast"
        return {"model.width": model.spec.width} | ({"model.design": "fast"} if is_fast else {})

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        """Levels are matched from the coarsest, so the photo and its size may be new."""
        assert isinstance(model, SinGAN)
        source, stack = model.stack, self.model.stack
        if source.levels.design != stack.levels.design:
            raise InputError(f"its model.design is {source.levels.design}, not {stack.levels.design}")
        shared = min(int(source.levels_begun), len(stack.sizes))
        for level in range(shared):
            for generator in (stack.generator(level), self.generators[level]):
                load_strict(generator, source.generator(level).state_dict())
            if state is not None:
                load_strict(self.critics[level], strip_prefix(f"critics.{level}.", state))
        self.inherited[:shared] = torch.tensor([True, state is not None])
        stack.noise_scales[:shared] = source.noise_scales[:shared]
        stack.levels_begun.fill_(shared)
        if source.fixed_noise.shape == stack.fixed_noise.shape and not isinstance(stack, SplicedStack):
            stack.fixed_noise.copy_(stack.bordered(source.fixed_noise))
