"""What the methods share in which an LSTM steers a StyleGAN2: the image stages, and drawing clips."""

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
from ganloom.engine.health import Advice
from ganloom.engine.recipe import Batch, Examples, Phase, Stage
from ganloom.recipes.mocogan_hd.clips import ClipSet
from ganloom.recipes.mocogan_hd.frames import Frames
from ganloom.recipes.mocogan_hd.image_generator import (
    image_recipe_cls,
    open_image_generator,
)
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.mocogan_hd.motion import Motion
from ganloom.recipes.mocogan_hd.recipe import MoCoGANRecipe
from ganloom.recipes.mocogan_hd.settings import SteeredSettings
from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import load_strict, strip_prefix

BASIS_CHUNK = 10_000  # styles


class Generated(NamedTuple):
    clips: Tensor
    path: Tensor  # of styles w
    noise: Tensor  # ε, which moved them
    recovered: Tensor  # ε̂, the motion network's estimate of it


class Steered(MoCoGANRecipe):
    """Clips are (batch, frames, channels, height, width): the first frame, and then a run of later ones."""

    advice = Advice(
        divergence="a lower --optim.lr or, while it learns the images, --image.optim.lr",
        critic_won="a smaller --critic.width or, while it learns the images, a larger --image.loss.gamma",
        memory="--image.augment.kind ada with a lower --image.augment.target, or more clips",
        variety="a lower --image.optim.lr, or a larger --image.loss.gamma",
        response="a larger --model.step-size, so that the clips move",
    )
    settings: SteeredSettings

    @classmethod
    def require_downloads(cls, settings: SteeredSettings) -> None:
        if not settings.given_generator:
            image_recipe_cls(settings).require_downloads(settings.image, "image.")

    @classmethod
    def read_data(cls, path: Path, settings: Any) -> ClipSet:
        clips = super().read_data(path, settings)
        clips.warnings += batch_warnings(len(clips), "window", settings.train.batch)
        return clips

    def __init__(self, settings: SteeredSettings, data: ClipSet) -> None:
        super().__init__(settings, data)
        self.image_training = None
        if settings.given_generator:
            image = open_image_generator(settings.given_generator)
        else:
            self.image_training = self.build_image_training()
            image = self.image_training.model
        arch = image.spec.arch
        spec = self.spec_with(
            image.spec,
            directions=min(settings.model.directions, arch.layered.pose if arch.layered else arch.latent),
            is_generator_given=self.image_training is None,
            **settings.model.model_dump(include={"state", "step_size", "feedback"}),
        )
        self.model = MoCoGAN(spec)
        self.model.image, image.spec = image, spec.image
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
        clips = self.model.at_clip_size(torch.cat(parts, dim=1)[:, :, : self.data.shape[0]])
        return Generated(clips, path, noise, recovered)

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
        if self.model.motion.is_trained:  # trained weights refer to the basis that they have
            return
        count, rng = self.settings.model.basis_samples, generator_for(self.settings.seed, "basis")
        sizes = (min(BASIS_CHUNK, count - start) for start in range(0, count, BASIS_CHUNK))
        arch = self.model.spec.image.arch
        # A layered generator moves only along its poses, so that its subject cannot change.
        moving = torch.arange(arch.latent, device=self.model.device) >= (arch.encoded if arch.layered else 0)
        self.model.motion.fit_basis(self.model.image.styles(rng, size)[:, 0] * moving for size in sizes)
        self.motion.load_state_dict(self.model.motion.state_dict())

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        assert isinstance(model, MoCoGAN)
        if model.spec.is_posed:
            raise InputError(
                "the method layers trained it. Name that method, or give it as --image-generator"
            )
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
