"""MoCoGAN-HD as a recipe: StyleGAN2 on the frames, and then motion through the frozen generator."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.data.changes import repeats
from ganloom.engine.health import Advice, Diagnostics
from ganloom.engine.recipe import Batch, Phase, Progress, Recipe, Stage
from ganloom.engine.schedules import named_schedule
from ganloom.losses.adversarial import HINGE, relativistic_least_squares
from ganloom.losses.penalties import input_gradient
from ganloom.nets.spectral import iterate_spectral_norms
from ganloom.optim.ema import EMA
from ganloom.optim.muon import Muon
from ganloom.recipes.mocogan_hd.clip_scores import motion_statistics
from ganloom.recipes.mocogan_hd.clips import ClipSet, Frames
from ganloom.recipes.mocogan_hd.coded import CodedTraces
from ganloom.recipes.mocogan_hd.contrastive import ContrastiveCritic, augment, contrastive_loss
from ganloom.recipes.mocogan_hd.critics import PatchCritic, blurred
from ganloom.recipes.mocogan_hd.importing import import_mocogan
from ganloom.recipes.mocogan_hd.model import MoCoGAN, Spec
from ganloom.recipes.mocogan_hd.motion import Motion
from ganloom.recipes.mocogan_hd.pictures import (
    first_frames,
    image_recipe,
    open_image_generator,
    read_training_clips,
)
from ganloom.recipes.mocogan_hd.settings import MoCoGANSettings
from ganloom.recipes.mocogan_hd.tracing import Traces
from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict, strip_prefix

BASIS_CHUNK = 10_000  # styles
STAGES = 4  # with fitted codes
# Without codes and with, beside a step of the image stage, which costs as much as one drawn frame per clip.
TRACING_COSTS = 0.4, 1.2


class MoCoGANRecipe(Recipe):
    """Clips are (batch, frames, channels, height, width): the first frame, and then a run of later ones."""

    settings_type = MoCoGANSettings
    model_type = MoCoGAN
    import_model = staticmethod(import_mocogan)
    learns_from = "files"
    advice = Advice(
        divergence="a lower --optim.lr and --optim.muon-lr or, while it learns the images, --image.optim.lr",
        critic_won="a smaller --critic.width or, while it learns the images, a larger --image.loss.gamma",
        memory="--image.augment.kind diffaugment or ada, or more clips",
        variety="a lower --image.optim.lr, or a larger --image.loss.gamma",
        response="a larger --model.step-size, so that the clips move",
    )
    settings: MoCoGANSettings
    data: ClipSet
    model: MoCoGAN

    @classmethod
    def read_data(cls, path: Path, settings: MoCoGANSettings) -> ClipSet:
        clips = read_training_clips(path, settings)
        clips.warnings += repeats(len(clips), "window", settings.train.batch)
        return clips

    @classmethod
    def defaults_here(cls, settings: MoCoGANSettings) -> dict[str, Any]:
        if settings.image.fit.share and (settings.steps or STAGES) < STAGES:
            return {"image.fit.share": 0}
        here = {} if settings.image_generator else StyleGAN2Recipe.defaults_here(settings.for_images())
        return {f"image.{name}" if name.startswith("fit.") else name: value for name, value in here.items()}

    def __init__(self, settings: MoCoGANSettings, data: ClipSet) -> None:
        super().__init__(settings, data)
        critic, (channels, height, width) = settings.critic, data.shape
        self.image_training = None
        if settings.image_generator:
            image = open_image_generator(Path(settings.image_generator))
        else:
            fit = settings.image.fit
            self._frames = Frames(data, fit.pictures if fit.share else None)
            self.image_training = image_recipe(settings, self._frames)
            image = self.image_training.model
        self.model = MoCoGAN(
            Spec(
                image=image.spec,
                directions=min(settings.model.directions, image.spec.arch.latent),
                state=settings.model.state,
                step_size=settings.model.step_size,
                frames=data.frames,
                stride=data.stride,
                rate=data.rate,
                size=(height, width),
                is_generator_given=self.image_training is None,
                feedback=settings.model.feedback,
            )
        )
        self.model.image = image
        self.unaveraged = copy.deepcopy(self.model.motion) if settings.optim.ema else None
        self.is_coded = bool(self.image_training and self.image_training.fitting)
        self.is_cross = settings.domain == "cross"
        self.window = min(settings.optim.window or data.frames, data.frames - 1)
        self.critic_video = PatchCritic(
            3, channels * (1 if self.is_cross else 2), critic.width, critic.kernel, critic.output_scale
        )
        if self.is_cross:
            self.critic_content = ContrastiveCritic(
                channels, max(height, width), critic.contrastive_width, critic.queue, critic.ema
            )
        else:
            self.critic_pairs = PatchCritic(2, 2 * channels, critic.width, critic.kernel, critic.output_scale)

    def stages(self) -> list[Stage]:
        optim, stages = self.settings.optim, []
        if self.image_training:
            *fitting, images = self.image_training.stages()
            stages += [*fitting, replace(images, name="images")]
        places = first_frames(self._frames) if self.is_coded else None
        if self.settings.is_traced:
            stages.append(Stage("tracing", self.settings.trace.steps, places, TRACING_COSTS[self.is_coded]))
        examples = self.data if places is None else places
        return [*stages, Stage("motion", optim.steps, examples, cost=optim.repeats * self.window)]

    def _is_motion(self, stage: int) -> bool:
        return stage > self.is_coded or self.image_training is None

    @property
    def motion(self) -> Motion:
        """The one that is trained."""
        return self.unaveraged or self.model.motion

    def begin_stage(self, stage: int) -> None:
        # Motion that is being fine-tuned keeps the basis that its weights refer to.
        if self._is_motion(stage) and not self.model.motion.deviations.any():
            count, rng = self.settings.model.basis_samples, generator_for(self.settings.seed, "basis")
            sizes = (min(BASIS_CHUNK, count - start) for start in range(0, count, BASIS_CHUNK))
            self.model.motion.fit_basis(self.model.image.styles(rng, size)[:, 0] for size in sizes)
            self.motion.load_state_dict(self.model.motion.state_dict())

    @cached_property
    def traces(self) -> Traces | CodedTraces:
        samples, seed = self.settings.trace.samples, self.settings.seed
        if self.is_coded:
            return CodedTraces(self.model, self._frames, samples, seed)
        return Traces(self.model, self.data, samples, seed)

    def tracing_loss(self, batch: Batch) -> dict[str, Tensor]:
        distance, noise, recovered = self.traces.loss(self.motion, batch)
        return {
            "trace": self.settings.trace.weight * distance,
            "mutual_information": self._information(noise, recovered),
        }

    def _information(self, noise: Tensor, recovered: Tensor) -> Tensor:
        return -self.settings.loss.mutual_information * F.cosine_similarity(recovered, noise, dim=2).mean()

    def motion_loss(self, batch: Batch) -> dict[str, Tensor]:
        weights, real = self.settings.loss, self._real(batch)
        fake, path, noise, recovered = self._generate(batch)
        batch.stash("fake", fake)
        terms = {
            "video": self._outscore(self.critic_video, self._video(batch, fake), self._video(batch, real)),
            "mutual_information": self._information(noise, recovered),
        }
        if weights.sparsity:
            terms["sparsity"] = weights.sparsity * self.motion.spread_of(path)
        if self.settings.is_traced:
            terms["trace"] = self.settings.trace.weight * self.traces.loss(self.motion, batch)[0]
        if not self.is_cross:
            ours, theirs = (torch.cat(self._two_frames(batch, clips), dim=1) for clips in (fake, real))
            return terms | {"image": self._outscore(self.critic_pairs, ours, theirs)}
        critic = self.critic_content
        first, later = (augment(frame, batch) for frame in self._two_frames(batch, fake))
        with torch.no_grad():
            _, first_embedding = critic.encoder(first)
            for_queues = [critic.slow_encoder(frame)[1] for frame in (first, later)]
        batch.gather("embeddings", torch.stack(for_queues, dim=1))
        later_score, later_embedding = critic.encoder(later)
        return terms | {
            "image": HINGE.generator(later_score),
            "matching": -weights.matching * (first_embedding * later_embedding).sum(1).mean(),
        }

    def video_critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        if not self.settings.optim.reuse_fakes:
            batch.stash("fake", self._generate(batch)[0])
        real, fake = self._video(batch, self._real(batch)), self._video(batch, batch.stashed("fake"))
        terms = {"adversarial": self._outscore(self.critic_video, real, fake, reported_to=batch)}
        if self.settings.loss.penalty:
            blend = torch.lerp(real, fake, batch.rand(1, 1, 1, 1))
            gradients = [
                input_gradient(partial(self.critic_video.at_scale, scale), blend) for scale in (0, 1)
            ]
            norms = (torch.cat(gradients).square().sum(1) + 1e-12).sqrt()  # over channels alone
            terms["penalty"] = self.settings.loss.penalty * (norms - 1).square().mean()
        return terms

    def pair_critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        clips = self._real(batch), batch.stashed("fake")
        real, fake = (torch.cat(self._two_frames(batch, kind), dim=1) for kind in clips)
        return {"adversarial": self._outscore(self.critic_pairs, real, fake)}

    def content_critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Generated first frames play the real ones. This critic never sees the footage."""
        critic, weight, scores, terms = self.critic_content, self.settings.loss.contrastive, [], {}
        frames = self._two_frames(batch, batch.stashed("fake"))
        for name, frame, queue in zip(("first", "later"), frames, critic.queues.unbind(1), strict=True):
            score, embedding = critic.encoder(augment(frame, batch))
            scores.append(score)
            if weight:
                _, sibling = critic.encoder(augment(frame, batch))
                terms[f"contrastive_{name}"] = weight * contrastive_loss(embedding, sibling, queue)
        return {"adversarial": HINGE.critic(*scores)} | terms

    def _outscore(
        self, critic: PatchCritic, higher: Tensor, lower: Tensor, reported_to: Batch | None = None
    ) -> Tensor:
        """R(higher, lower), summed over the critic's sizes."""
        pairs, group = list(zip(critic(higher), critic(lower), strict=True)), self.settings.critic.group
        if reported_to:
            reported_to.report_scores(*pairs[0])
        return torch.stack([relativistic_least_squares(*pair, group) for pair in pairs]).sum()

    def _generate(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Clips, their paths, the noise ε that moved them, and ε as the motion network recovers it."""
        image, latent = self.model.image, self.model.spec.image.arch.latent
        first = image.generator.styles(batch.randn(latent), image.labels_at(batch.rand()))[:, 0]
        noise, maps = batch.randn(self.data.frames - 1, latent), image.generator.draw_noise(batch.randn)
        if self.is_coded:  # as the real clips are redrawn
            maps = [stored.expand(batch.size, -1, -1, -1) for stored in image.generator.stored_noise]
        path, recovered = self.motion(first, noise)
        # Drawn apart, since the first frame needs no backward pass.
        parts = [self.model.render(styles, maps) for styles in (first[:, None], self._later(batch, path))]
        clips = self.model.at_clip_size(torch.cat(parts, dim=1))
        return clips.clamp(-1, 1) if self.is_coded else clips, path, noise, recovered

    def _real(self, batch: Batch) -> Tensor:
        """With fitted codes, as the generator redraws them, so that only motion gives the fakes away."""
        clips = cast(CodedTraces, self.traces).redrawn(batch.examples) if self.is_coded else batch.examples
        return torch.cat([clips[:, :1], self._later(batch, clips)], dim=1) / 127.5 - 1

    def _later(self, batch: Batch, sequences: Tensor) -> Tensor:
        """`window` steps in a row from each of `sequences`, anywhere after the first."""
        starts = 1 + (batch.rand(1) * (sequences.shape[1] - self.window)).long()
        rows, offsets = (torch.arange(n, device=starts.device) for n in (batch.size, self.window))
        return sequences[rows[:, None], starts + offsets]

    def _two_frames(self, batch: Batch, clips: Tensor) -> tuple[Tensor, Tensor]:
        later = 1 + (batch.rand() * self.window).long()
        return clips[:, 0].detach(), clips[torch.arange(batch.size, device=later.device), later]

    def _video(self, batch: Batch, clips: Tensor) -> Tensor:
        """What the video critic sees, (batch, channels, frames, height, width), half of it backwards."""
        if self.is_cross and self.settings.critic.blur:
            clips = blurred(clips, self.settings.critic.blur)
        if not self.is_cross:
            clips = torch.cat([clips[:, :1].expand_as(clips[:, 1:]), clips[:, 1:]], dim=2)
        elif clips.shape[1] < self.data.frames:  # the later frames do not follow on from the first
            clips = clips[:, 1:]
        return torch.where(batch.rand(1, 1, 1, 1) < 0.5, clips.flip(1), clips).transpose(1, 2)

    def phases(self, stage: int) -> list[Phase]:
        if self.image_training and not self._is_motion(stage):
            return self.image_training.phases(stage)
        optim = self.settings.optim
        phase = partial(Phase, schedule=named_schedule(optim.schedule))
        ema = EMA(self.model.motion, self.motion, optim.ema) if optim.ema else None
        if self.settings.is_traced or self.is_coded:
            _ = self.traces  # made here, outside a step's reduced precision
        if self.stages()[stage].name == "tracing":
            lr = self.settings.trace.lr
            muon = Muon(self.motion.parameters(), lr, (0.9, 0.99), matrix_lr=lr, momentum=0.9)
            return [phase("tracing", muon, self.tracing_loss, ema=ema)]

        def optimizer(network: nn.Module, momentum: float = 0.5, eps: float = 1e-8) -> torch.optim.Optimizer:
            if optim.muon_lr:
                return Muon(network.parameters(), optim.lr, (momentum, 0.99), optim.muon_lr)
            return torch.optim.Adam(network.parameters(), optim.lr, (momentum, 0.999), eps, fused=True)

        return [
            phase("motion", optimizer(self.motion), self.motion_loss, repeats=optim.repeats, ema=ema),
            phase("video_critic", optimizer(self.critic_video), self.video_critic_loss),
            phase(
                "image_critic",
                optimizer(self.critic_content.encoder, 0.0, 1e-6),
                self.content_critic_loss,
                ema=self.critic_content.ema,
            )
            if self.is_cross
            else phase("image_critic", optimizer(self.critic_pairs), self.pair_critic_loss),
        ]

    def after_step(self, progress: Progress, results: Mapping[str, Tensor]) -> None:
        if self.image_training and not self._is_motion(progress.stage):
            self.image_training.after_step(progress, results)
        elif self.is_cross:
            iterate_spectral_norms(self.critic_content.encoder)
            self.critic_content.enqueue(results["motion/embeddings"])

    def diagnostics(self, stage: int) -> Diagnostics:
        if self.image_training and not self._is_motion(stage):
            return self.image_training.diagnostics(stage)
        ours, real = (
            torch.stack([clip.std(0).mean() for clip in clips]).mean()
            for clips in (self.model.clips_to_score(4, seed=0), self.data.spread(4))
        )
        return Diagnostics(response=float(ours / real) if real > 1e-3 else None)

    def scores(self) -> dict[str, float]:
        real = motion_statistics(self.data.spread(32))
        ours = motion_statistics(self.model.clips_to_score(32, seed=0))
        return ours | {f"real_{name}": value for name, value in real.items()}

    @classmethod
    def settings_to_match(cls, model: Model, state: Mapping[str, Tensor] | None) -> dict[str, Any]:
        assert isinstance(model, MoCoGAN)
        spec = model.spec
        image = StyleGAN2Recipe.settings_to_match(
            model.image, state and strip_prefix("image_training.", state)
        )
        return {
            "size": max(spec.size),
            "clips": {"aspect": image["pictures"]["aspect"], "frames": spec.frames, "stride": spec.stride},
            "image": {section: image[section] for section in image.keys() & {"model", "critic", "fit"}},
            "model": spec.model_dump(include={"directions", "state", "step_size", "feedback"}),
        }

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        assert isinstance(model, MoCoGAN)
        if self.image_training and model.spec.is_generator_given:
            raise InputError("it did not train its own image generator, so name it as --image-generator too")
        if self.image_training:
            self.image_training.init_from(model.image, state and strip_prefix("image_training.", state))
        elif not torch.equal(self.model.image.generator.mean_style, model.image.generator.mean_style):
            raise InputError("its motion belongs to another image generator than --image-generator")
        for motion in (self.model.motion, self.motion):
            load_strict(motion, model.motion.state_dict())
        for name, critic in self.named_children():
            if state and name.startswith("critic"):
                try:
                    load_strict(critic, strip_prefix(f"{name}.", state))
                except InputError:
                    warnings.warn(f"The source has no {name} of this shape, so it starts anew.", stacklevel=1)
