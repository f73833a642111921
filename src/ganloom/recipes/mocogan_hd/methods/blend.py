"""The losses of adversarial.py, on frames that StyleGAN2's method blend has fitted a code to.

The critics take the generator's reconstructions of the clips for real, so only motion gives a fake away.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.engine.recipe import Batch, Examples
from ganloom.recipes.mocogan_hd.clips import ClipSet
from ganloom.recipes.mocogan_hd.coded import CodedClips, smooth_codes
from ganloom.recipes.mocogan_hd.frames import Frames
from ganloom.recipes.mocogan_hd.methods.adversarial import Adversarial
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.mocogan_hd.settings import BlendSettings
from ganloom.recipes.mocogan_hd.steered import Generated
from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe
from ganloom.storage.model import Model


class Blend(Adversarial):
    settings: BlendSettings  # type: ignore[assignment]
    advice = replace(
        Adversarial.advice,
        critic_won="a smaller --critic.width or, while it learns the images, a larger --image.fit.share",
        variety="a lower --image.optim.lr, or a larger --image.fit.weight",
    )

    @classmethod
    def read_data(cls, path: Path, settings: Any) -> ClipSet:
        clips, most = super().read_data(path, settings), settings.image.fit.pictures
        if most < clips.span:
            raise InputError(f"image.fit.pictures is {most}, but a window spans {clips.span}. Raise it.")
        if len(frames := Frames(clips, most)) < sum(clips.lengths):
            clips.warnings.append(
                f"Only {len(frames):,} frames, from {len(dict(frames.runs)):,} of the clips, get a code "
                "and are trained on. For more, raise --image.fit.pictures. For all, leave --method out."
            )
        return clips

    @cached_property
    def frames(self) -> Frames:
        return Frames(self.data, self.settings.image.fit.pictures)

    def build_image_training(self) -> StyleGAN2Recipe:
        recipe = super().build_image_training()
        for prior in (recipe.generator.prior, recipe.model.generator.prior):
            prior.directions.data = smooth_codes(prior.codes.detach(), self.frames.lengths).flatten()
        return recipe

    @cached_property
    def coded(self) -> CodedClips:
        return CodedClips(self.model, self.frames)

    def build_caches(self) -> None:
        _ = self.coded

    def motion_examples(self) -> Examples:
        return self.frames.window_starts()

    def real_windows(self, batch: Batch) -> Tensor:
        return self.coded.reconstructions(batch.examples)

    def noise_maps(self, batch: Batch) -> list[Tensor]:
        """The stored ones, which the reconstructions have too."""
        stored = self.model.image.generator.stored_noise
        return [maps.expand_as(drawn) for maps, drawn in zip(stored, super().noise_maps(batch), strict=True)]

    def generate(self, batch: Batch) -> Generated:
        fake = super().generate(batch)
        return fake._replace(clips=fake.clips.clamp(-1, 1))  # as the reconstructions are

    def init_from(self, model: Model, state: Mapping[str, Tensor] | None) -> None:
        assert isinstance(model, MoCoGAN)
        if not (model.spec.image.arch.codes or model.spec.is_generator_given):
            raise InputError("its image generator has no fitted codes")
        super().init_from(model, state)
