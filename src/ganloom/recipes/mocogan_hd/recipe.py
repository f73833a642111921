"""What MoCoGAN-HD's methods share: the clips, the hooks, scores and the settings for fine-tuning."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ganloom.data.holding_out import MOST_HELD_OUT
from ganloom.data.pixel_art import pixel_art_defaults
from ganloom.data.sprites import size_for_tiles
from ganloom.engine.health import Diagnostics
from ganloom.engine.recipe import Batch, Recipe, method_hook
from ganloom.media.pixel_art import palette_of
from ganloom.recipes.mocogan_hd.clip_scores import motion_statistics
from ganloom.recipes.mocogan_hd.clips import ClipSet
from ganloom.recipes.mocogan_hd.image_generator import (
    read_training_clips,
)
from ganloom.recipes.mocogan_hd.importing import import_mocogan
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.mocogan_hd.settings import MoCoGANSettings
from ganloom.recipes.mocogan_hd.spec import Spec
from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe
from ganloom.recipes.stylegan2.spec import Spec as ImageSpec
from ganloom.storage.model import Model
from ganloom.weights.state_dicts import strip_prefix

PALETTE_CLIPS = 300


class MoCoGANRecipe(Recipe):
    settings_type = MoCoGANSettings
    model_type = MoCoGAN
    import_model = staticmethod(import_mocogan)
    learns_from = "files"
    settings: MoCoGANSettings
    data: ClipSet
    model: MoCoGAN

    @classmethod
    def defaults_here(cls, settings: Any) -> dict[str, Any]:
        return size_for_tiles(settings.clips.tile, settings.smallest_size)

    @classmethod
    def defaults_for(cls, data: Path, settings: Any) -> dict[str, Any]:
        return {} if settings.given_generator else pixel_art_defaults(data, settings, "clips")

    @classmethod
    def read_data(cls, path: Path, settings: MoCoGANSettings) -> ClipSet:
        return read_training_clips(path, settings)

    def spec_with(self, image: ImageSpec, **motion: Any) -> Spec:
        data, options = self.data, self.settings.clips
        palette = []
        if options.pixel_art:
            palette = palette_of(frame for clip in data.spread(PALETTE_CLIPS) for frame in clip)
            image = image.model_copy(update={"palette": palette})  # for StyleGAN2's tools
        return Spec(
            image=image,
            frames=data.frames,
            stride=data.stride,
            rate=data.rate,
            size=data.shape[1:],
            value_scale=data.value_scale,
            has_alpha=image.arch.channels == 4 and options.channels != 3,
            palette=palette,
            held_out=[clip.checksum for clip in data.held_out[:MOST_HELD_OUT]],
            **options.model_dump(include={"tile", "margin", "gap", "literal_layout"}),
            **motion,
        )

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

    def _diagnostics(self) -> Diagnostics:
        """How much pixels vary over time, beside the real clips'."""
        ours, real = (
            torch.stack([clip[:, :3].std(0).mean() for clip in clips]).mean()
            for clips in (self.model.clips_to_score(4, seed=0), self.data.spread(4))
        )
        return Diagnostics(response=float(ours / real) if real > 1e-3 else None)

    def scores(self) -> dict[str, float]:
        real = motion_statistics(clip[:, :3] for clip in self.data.spread(32))
        ours = motion_statistics(self.model.clips_to_score(32, seed=0))
        return ours | {f"real_{name}": value for name, value in real.items()}

    @classmethod
    def settings_to_match(cls, model: Model, state: Mapping[str, Tensor] | None) -> dict[str, Any]:
        assert isinstance(model, MoCoGAN)
        spec, arch = model.spec, model.spec.image.arch
        window = {"frames": spec.frames, "stride": spec.stride, "channels": 4 if spec.has_alpha else 3}
        image = StyleGAN2Recipe.settings_to_match(
            model.image, state and strip_prefix("image_training.", state)
        )
        networks = spec.model_dump(include={"directions", "state", "step_size", "feedback"})
        if spec.is_posed and arch.layered:
            networks = arch.layered.model_dump(include={"pose", "layers", "hidden", "code_steps"}) | {
                "content": arch.encoded,
                "bases": arch.widths[0],
                "cells": math.ceil(max(spec.size) / arch.layered.cell),
                "state": spec.state,
                "pose_steps": spec.pose_steps,
            }
        return {
            "size": max(spec.size),
            "clips": window | {"aspect": image["pictures"]["aspect"]},
            "image": {section: image[section] for section in image.keys() & {"model", "critic"}},
            "model": networks,
        } | {name: image[name] for name in image.keys() & {"value_range"}}
