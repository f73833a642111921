"""Any subject in any learned motion, with nothing kept for any frame. It has no critic.

The generator G draws a frame x from the content code C(y) of another frame y of its clip, and from its own
narrow pose code P(x), both with noise added. Then G stays as it is, and three flows learn how contents,
first poses and next poses are distributed. With c and p from different clips, and sg for no gradient:

    layers   20 ‖G(C(y), P(x)) − x‖² + 0.2 Lap₁(G(C(y), P(x)), x)
             + swapping × (‖C(sg G(c, p)) − sg c‖² + ‖P(sg G(c, p)) − sg p‖²)
             + independence × ½ ‖Cov(C(y), sg P(x))‖²
    motion   flow matching of C(x), of P(x), and of P(xₜ) given P(xₜ₋₁) … P(xₜ₋₄)

Swapping shows the encoders every subject in every pose, although a clip shows its own in only a few.
Independence keeps the action, which all frames of a clip share too, out of the content. Some pairs (x, y) are
repainted first. Otherwise, with few subjects, the pose code could tell them apart, and so learn their looks.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.data.changes import batch_warnings
from ganloom.data.sprites import alpha_margin
from ganloom.engine.health import Advice
from ganloom.engine.recipe import Batch, Phase, Progress, Stage
from ganloom.engine.schedules import named_schedule
from ganloom.losses.reconstruction import laplacian_l1
from ganloom.nets.layered import LayeredGenerator
from ganloom.nets.stylegan2.architecture import Architecture, Layered
from ganloom.nets.stylegan2.flow import with_noise
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.mocogan_hd.clips import ClipSet
from ganloom.recipes.mocogan_hd.frames import FramePairs
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.mocogan_hd.pose_motion import HISTORY
from ganloom.recipes.mocogan_hd.recipe import MoCoGANRecipe
from ganloom.recipes.mocogan_hd.settings import LayersSettings, MoCoGANSettings
from ganloom.recipes.stylegan2.spec import Spec as ImageSpec
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict

SQUARES, EDGES = 20, 0.2  # the weights of the two reconstruction terms
SWAPPED = 1 / 3  # of a microbatch
ENOUGH_CLIPS = 20  # the more there are past these, the fewer are repainted
DRAWS = 8  # frames for each example of the motion stage, since the flows are cheap
HISTORY_NOISE = 0.15  # the most on the earlier poses, so that the motion recovers from its own errors
MOTION_COST = 0.25  # of a step, beside one of the layers


class Layers(MoCoGANRecipe):
    advice = Advice(
        divergence="a lower --optim.lr and --optim.muon-lr",
        response="a larger --model.pose or a lower --fit.pose-noise, so that the clips move",
    )
    settings: LayersSettings
    ramp: Tensor  # of swapping, from 0 to 1. At first it would reward encoders that see nothing.
    covariance: Tensor  # of contents and poses, as a moving average, since one batch's is mostly noise

    @classmethod
    def read_data(cls, path: Path, settings: MoCoGANSettings) -> ClipSet:
        clips = super().read_data(path, settings)
        clips.warnings += batch_warnings(sum(clips.lengths), "frame", settings.train.batch)
        return clips

    def __init__(self, settings: LayersSettings, data: ClipSet) -> None:
        super().__init__(settings, data)
        self.frames, options, (channels, height, width) = FramePairs(data), settings.model, data.shape
        cell = math.ceil(max(height, width) / options.cells)
        arch = Architecture(
            height=height,
            width=width,
            channels=channels,
            widths=[options.bases],
            latent=options.content + options.pose,
            encoded=options.content,
            layered=Layered(
                cell=cell, **options.model_dump(include={"pose", "layers", "hidden", "code_steps"})
            ),
        )
        examples = self.frames.pictures(self.frames.spread(256))
        image = ImageSpec(arch=arch, alpha_margin=alpha_margin(examples), value_scale=data.value_scale)
        self.model = MoCoGAN(self.spec_with(image, state=options.state, pose_steps=options.pose_steps))
        self.generator.standardise_on(examples)
        usual = min(0.75, ENOUGH_CLIPS / len(data.clips))
        self.repainted_share = usual if settings.fit.repainting is None else settings.fit.repainting
        self.register_buffer("ramp", torch.zeros(()))
        self.register_buffer("covariance", torch.zeros(options.content, options.pose))

    @property
    def generator(self) -> LayeredGenerator:
        return self.model.image.generator

    def layers_loss(self, batch: Batch) -> dict[str, Tensor]:
        generator, fit = self.generator, self.settings.fit
        pairs = torch.stack(batch.examples, dim=1) / 127.5 - 1
        frames, others = _repainted(pairs, self.repainted_share, batch).unbind(1)
        content, pose = generator.content_of(others), generator.pose_of(_channels_mixed(frames, batch))
        fake = generator.draw(
            with_noise(content, fit.content_noise, batch.randn(content.shape[1])),
            with_noise(pose, fit.pose_noise, batch.randn(pose.shape[1])),
        )
        errors = fake.lerp(fake.clamp(-1, 1), 0.9) - frames  # saving a frame hides what exceeds white
        batch.gather("codes", torch.cat([content, pose], dim=1))
        dependence = (_covariance(content, pose.detach()) * self.covariance).sum(1).mean()
        return {
            "reconstruction": SQUARES * errors.square().mean() + EDGES * laplacian_l1(errors).mean(),
            "swapping": fit.swapping * self.ramp * self._swapping(content.detach(), pose.detach()),
            "independence": fit.independence * dependence,
        }

    def _swapping(self, content: Tensor, pose: Tensor) -> Tensor:
        generator, count = self.generator, math.ceil(SWAPPED * len(content))
        content, pose = content[:count], pose[-count:]
        with torch.no_grad():
            swapped = generator.draw(content, pose).clamp(-1, 1)
        return F.mse_loss(generator.content_of(swapped), content) + F.mse_loss(
            generator.pose_of(swapped), pose
        )

    def flows_loss(self, batch: Batch) -> dict[str, Tensor]:
        generator, (contents, poses, positions) = self.generator, self.encoded
        chosen = (batch.rand(DRAWS) * len(poses)).long().flatten()
        # Some histories are cut short, as at the start of a sample.
        ages = torch.arange(1, HISTORY + 1, device=chosen.device)
        known = 1 + (batch.rand(DRAWS) * 2 * HISTORY).long().reshape(-1, 1)
        is_known = ages <= torch.minimum(known, positions[chosen, None] // self.data.stride)
        history = poses[(chosen[:, None] - ages * self.data.stride).clamp(min=0)]
        errors = batch.rand(DRAWS, 1, 1) * batch.randn(DRAWS, *history.shape[1:])
        history = (history + HISTORY_NOISE * errors.flatten(0, 1)) * is_known[..., None]
        return {
            "content": generator.content_flow.loss(contents[chosen], batch),
            "first_pose": generator.pose_flow.loss(poses[chosen], batch),
            "next_pose": self.model.motion.flow.loss(poses[chosen], batch, history.flatten(1)),
        }

    @cached_property
    @torch.no_grad()
    def encoded(self) -> tuple[Tensor, Tensor, Tensor]:
        """Every frame's content, its pose, and its position in its clip. They are not saved."""
        styles = torch.empty(len(self.frames), self.generator.arch.latent, device=self.model.device)
        for start, frames in self.frames.in_order():
            styles[start : start + len(frames)] = self.generator.encode(frames.to(styles.device))[:, 0]
        contents, poses = styles.split(self.generator.sizes, dim=1)
        return contents, poses, torch.cat([torch.arange(n) for n in self.data.lengths]).to(styles.device)

    def stages(self) -> list[Stage]:
        layers = Stage(
            "layers",
            self.settings.fit.steps,
            self.frames,
            phases=self._layers_phases,
            after_step=self._after_step,
        )
        motion = Stage(
            "motion",
            self.settings.optim.steps,
            range(len(self.frames)),  # which only gives --epochs a length
            MOTION_COST,
            phases=self._motion_phases,
            begin=self._find_mean_style,
            diagnostics=self._diagnostics,
        )
        return [layers, motion]

    def _layers_phases(self) -> list[Phase]:
        weights = [weight for name, weight in self.generator.named_parameters() if "_flow." not in name]
        return [Phase("layers", self._optimizer(weights), self.layers_loss, schedule=_SCHEDULE)]

    def _motion_phases(self) -> list[Phase]:
        _ = self.encoded  # now, since within a step autocast would round it
        weights = [weight for name, weight in self.model.named_parameters() if "flow." in name]
        return [Phase("motion", self._optimizer(weights), self.flows_loss, schedule=_SCHEDULE)]

    def _optimizer(self, weights: list[torch.nn.Parameter]) -> torch.optim.Optimizer:
        return adam_or_muon(weights, self.settings.optim.lr, (0.9, 0.99), self.settings.optim.muon_lr, 0.9)

    def _after_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        self.ramp.fill_(progress.fraction)
        self.covariance.lerp_(_covariance(*results["layers/codes"].split(self.generator.sizes, dim=1)), 0.05)

    def _find_mean_style(self) -> None:
        vars(self).pop("encoded", None)  # a rollback may have changed the encoders since
        self.generator.mean_style.copy_(torch.cat(self.encoded[:2], dim=1).mean(0))

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        assert isinstance(model, MoCoGAN)
        if not model.spec.is_posed:
            raise InputError("another method trained it")
        load_strict(self.model, model.state_dict())


_SCHEDULE = named_schedule("linear", start=2 / 3, floor=0)


def _covariance(content: Tensor, pose: Tensor) -> Tensor:
    return (content.T @ (pose - pose.mean(0))).float() / len(content)


def _repainted(pairs: Tensor, share: float, batch: Batch) -> Tensor:
    """For (batch, 2, channels, height, width): a share get other colours, by one smooth random map each."""
    colours = pairs[:, :, :3].flatten(3)
    angles = 4 * batch.randn(1, 4, 3) @ colours + 2 * math.pi * batch.rand(1, 4, 1)
    change = (batch.rand(1, 1, 1) < share) * 0.3 * batch.randn(1, 3, 4) @ angles.sin()
    opacity = (pairs[:, :, 3:] + 1) / 2 if pairs.shape[2] == 4 else 1
    repainted = pairs[:, :, :3] + opacity * change.unflatten(3, pairs.shape[3:])
    return torch.cat([repainted.clamp(-1, 1), pairs[:, :, 3:]], dim=2)


def _channels_mixed(frames: Tensor, batch: Batch) -> Tensor:
    """Each colour channel becomes a random mix of all, so that the pose code cannot rely on colours."""
    colours = frames[:, :3]
    mixes = (2 * batch.randn(colours.shape[1], colours.shape[1])).softmax(2)
    return torch.cat([(mixes @ colours.flatten(2)).view_as(colours).to(frames.dtype), frames[:, 3:]], dim=1)
