"""What MoCoGAN-HD's methods share: the clips, the image stages, drawing clips, scores and fine-tuning."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.base.warnings import warn
from ganloom.data.changes import batch_warnings
from ganloom.engine.health import Advice, Diagnostics
from ganloom.engine.recipe import Batch, Examples, Phase, Recipe, Stage, method_hook
from ganloom.recipes.mocogan_hd.clip_scores import motion_statistics
from ganloom.recipes.mocogan_hd.clips import ClipSet, Frames
from ganloom.recipes.mocogan_hd.image_generator import (
    image_recipe_cls,
    open_image_generator,
    read_training_clips,
)
from ganloom.recipes.mocogan_hd.importing import import_mocogan
from ganloom.recipes.mocogan_hd.model import MoCoGAN, Spec
from ganloom.recipes.mocogan_hd.motion import Motion
from ganloom.recipes.mocogan_hd.settings import MoCoGANSettings
from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict, strip_prefix

BASIS_CHUNK = 10_000  # styles


class Generated(NamedTuple):
    clips: Tensor
    path: Tensor  # of styles w
    noise: Tensor  # ε, which moved them
    recovered: Tensor  # ε̂, the motion network's estimate of it


class MoCoGANRecipe(Recipe):
    """Clips are (batch, frames, channels, height, width): the first frame, and then a run of later ones."""

    settings_type = MoCoGANSettings
    model_type = MoCoGAN
    import_model = staticmethod(import_mocogan)
    learns_from = "files"
    advice = Advice(
        divergence="a lower --optim.lr or, while it learns the images, --image.optim.lr",
        critic_won="a smaller --critic.width or, while it learns the images, a larger --image.loss.gamma",
        memory="--image.augment.kind ada with a lower --image.augment.target, or more clips",
        variety="a lower --image.optim.lr, or a larger --image.loss.gamma",
        response="a larger --model.step-size, so that the clips move",
    )
    settings: MoCoGANSettings
    data: ClipSet
    model: MoCoGAN

    @classmethod
    def require_downloads(cls, settings: MoCoGANSettings) -> None:
        if not settings.given_generator:
            image_recipe_cls(settings).require_downloads(settings.image, "image.")

    @classmethod
    def read_data(cls, path: Path, settings: MoCoGANSettings) -> ClipSet:
        clips = read_training_clips(path, settings)
        clips.warnings += batch_warnings(len(clips), "window", settings.train.batch)
        return clips

    def __init__(self, settings: MoCoGANSettings, data: ClipSet) -> None:
        super().__init__(settings, data)
        self.image_training = None
        if settings.given_generator:
            image = open_image_generator(settings.given_generator)
        else:
            self.image_training = self.build_image_training()
            image = self.image_training.model
        self.model = MoCoGAN(
            Spec(
                image=image.spec,
                directions=min(settings.model.directions, image.spec.arch.latent),
                frames=data.frames,
                stride=data.stride,
                rate=data.rate,
                size=data.shape[1:],
                value_scale=data.value_scale,
                literal_layout=settings.clips.literal_layout,
                is_generator_given=self.image_training is None,
                **settings.model.model_dump(include={"state", "step_size", "feedback"}),
            )
        )
        self.model.image = image
        self.critics: Any = self.build_critics()

    @cached_property
    def frames(self) -> Frames:
        """What the image generator is trained on."""
        return Frames(self.data)

    def build_image_training(self) -> StyleGAN2Recipe:
        return image_recipe_cls(self.settings)(self.settings.for_images(), self.frames)

    def build_critics(self) -> nn.Module:
        """Those of the domain, with the terms that depend on it."""
        raise NotImplementedError

    @method_hook
    def tracing_loss(self, batch: Batch) -> dict[str, Tensor]:
        """The motion network's terms in the tracing stage, which the methods replay and trace have."""
        raise NotImplementedError

    @method_hook
    def motion_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Its terms once the critics join. A replacement must call `batch.stash("fake", clips)`."""
        raise NotImplementedError

    @method_hook
    def video_critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        """The terms of the critic of whole clips."""
        raise NotImplementedError

    @method_hook
    def pair_critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        """The image critic's terms, within a domain."""
        raise NotImplementedError

    @method_hook
    def content_critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        """The image critic's terms, with --domain cross."""
        raise NotImplementedError

    @property
    def motion(self) -> Motion:
        """The one that is trained."""
        return self.model.motion

    @property
    def window(self) -> int:
        """How many later frames of a clip the critics see."""
        return self.data.frames - 1

    def generate(self, batch: Batch) -> Generated:
        image, latent = self.model.image, self.model.spec.image.arch.latent
        first = image.generator.styles(batch.randn(latent), image.labels_at(batch.rand()))[:, 0]
        noise, maps = batch.randn(self.data.frames - 1, latent), self.noise_maps(batch)
        path, recovered = self.motion(first, noise)
        # Drawn apart, since the first frame needs no backward pass.
        parts = [self.model.render(styles, maps) for styles in (first[:, None], self._later(batch, path))]
        return Generated(self.model.at_clip_size(torch.cat(parts, dim=1)), path, noise, recovered)

    def noise_maps(self, batch: Batch) -> list[Tensor]:
        """The image generator's spatial noise, which a clip's frames share."""
        return self.model.image.generator.draw_noise(batch.randn)

    def real(self, batch: Batch) -> Tensor:
        """The batch's real clips, in −1..1."""
        clips = self.real_windows(batch)
        return torch.cat([clips[:, :1], self._later(batch, clips)], dim=1) / 127.5 - 1

    def real_windows(self, batch: Batch) -> Tensor:
        """As bytes, from a batch of `motion_examples`."""
        return batch.examples

    def motion_examples(self) -> Examples:
        return self.data

    def _later(self, batch: Batch, sequences: Tensor) -> Tensor:
        """`window` steps in a row from each of `sequences`, anywhere after the first."""
        starts = 1 + (batch.rand(1) * (sequences.shape[1] - self.window)).long()
        rows, offsets = (torch.arange(n, device=starts.device) for n in (batch.size, self.window))
        return sequences[rows[:, None], starts + offsets]

    def stages(self) -> list[Stage]:
        if self.image_training is None:
            return self.motion_stages()
        *fitting, images = self.image_training.stages()
        return [*fitting, replace(images, name="images"), *self.motion_stages()]

    def motion_stages(self) -> list[Stage]:
        optim = self.settings.optim
        stage = self.stage_of_motion("motion", optim.steps, self.motion_phases, optim.repeats * self.window)
        return [replace(stage, examples=self.motion_examples(), after_step=self.critics.after_step)]

    def stage_of_motion(self, name: str, steps: int, phases: Callable[[], list[Phase]], cost: float) -> Stage:
        """A `cost` of 1 is that of an image step, or of drawing one frame per clip."""

        def with_caches() -> list[Phase]:
            self.build_caches()
            return phases()

        return Stage(
            name, steps, cost=cost, phases=with_caches, begin=self._fit_basis, diagnostics=self._diagnostics
        )

    def motion_phases(self) -> list[Phase]:
        raise NotImplementedError

    def build_caches(self) -> None:
        """What the losses need of the trained image generator. Within a step, autocast would round it."""

    def _fit_basis(self) -> None:
        if self.model.motion.deviations.any():  # trained weights refer to the basis that they have
            return
        count, rng = self.settings.model.basis_samples, generator_for(self.settings.seed, "basis")
        sizes = (min(BASIS_CHUNK, count - start) for start in range(0, count, BASIS_CHUNK))
        self.model.motion.fit_basis(self.model.image.styles(rng, size)[:, 0] for size in sizes)
        self.motion.load_state_dict(self.model.motion.state_dict())

    def _diagnostics(self) -> Diagnostics:
        """How much pixels vary over time, beside the real clips'."""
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
            "image": {section: image[section] for section in image.keys() & {"model", "critic"}},
            "model": spec.model_dump(include={"directions", "state", "step_size", "feedback"}),
        } | {name: image[name] for name in image.keys() & {"value_range"}}

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        assert isinstance(model, MoCoGAN)
        if self.image_training and model.spec.is_generator_given:
            raise InputError(
                "it did not train its own image generator, so name it as --image-generator too, "
                "with --method trace, adversarial or published"
            )
        if self.image_training:
            self.image_training.init_from(model.image, state and strip_prefix("image_training.", state))
        elif not torch.equal(self.model.image.generator.mean_style, model.image.generator.mean_style):
            raise InputError("its motion belongs to another image generator than --image-generator")
        for motion in (self.model.motion, self.motion):
            load_strict(motion, model.motion.state_dict())
        for name, critic in self.critics.named_children():
            if state:
                try:
                    load_strict(critic, strip_prefix(f"critics.{name}.", state))
                except InputError:
                    warn(f"The source has no {name} of this shape, so it starts anew.")
