"""The image generator that the first stages train or that --image-generator names, and its clips."""

from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
import torch.nn.functional as F

from ganloom.base.errors import InputError
from ganloom.data.scales import span_of
from ganloom.engine.recipe import class_to_train
from ganloom.media.resize import scaled_to
from ganloom.recipes.mocogan_hd.clip_files import slicing_of
from ganloom.recipes.mocogan_hd.clips import ClipSet
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.mocogan_hd.reading import read_clips, with_some_held_out
from ganloom.recipes.mocogan_hd.settings import SteeredSettings
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe
from ganloom.storage.loading import build_model, read_model

ALIKE = 0.15  # the mean difference, in −1..1, up to which two average pictures pass as one subject


def read_training_clips(path: Path, settings: Any) -> ClipSet:
    options, size = settings.clips, settings.size or 64
    read = partial(
        read_clips,
        path,
        frames=options.frames,
        stride=options.stride,
        rate=options.fps,
        animations=not options.skips_animations,
        literal_layout=bool(options.literal_layout),
        cache_bytes=options.cache_mb << 20,
        slicing=slicing_of(options),
        is_pixel_art=bool(options.pixel_art),
        keeps_short=not isinstance(settings, SteeredSettings),
    )
    if not settings.given_generator:
        clips = read(size, aspect=options.aspect, channels=options.channels, value_range=settings.value_range)
        return with_some_held_out(clips, options.hold_out)
    image = open_image_generator(settings.given_generator)
    arch = image.spec.arch
    size = min(size, max(arch.height, arch.width))
    clips = read(
        scaled_to((arch.height, arch.width), size),
        channels=min(3, arch.channels),
        value_range=span_of(image.value_scale),
    )
    if settings.domain == "in" and not has_similar_mean_picture(image, clips):
        clips.warnings.append(
            "The image generator's pictures look unlike these clips. If their subject differs, "
            "train with --method adversarial --domain cross."
        )
    return with_some_held_out(clips, options.hold_out)


def image_recipe_cls(settings: SteeredSettings) -> type[StyleGAN2Recipe]:
    return cast(type[StyleGAN2Recipe], class_to_train(StyleGAN2Recipe, settings.for_images()))


def open_image_generator(path: Path) -> StyleGAN2:
    archive = read_model(path)
    if archive.config["recipe"] == "stylegan2" or "arch" in archive.config["spec"]:  # as a subclass's has
        return build_model(StyleGAN2, archive, path)
    if archive.config["recipe"] == "mocogan-hd":
        return build_model(MoCoGAN, archive, path).image
    raise InputError(
        f"{path} is a {archive.config['recipe']} model. --image-generator needs a stylegan2 or a mocogan-hd."
    )


def has_similar_mean_picture(image: StyleGAN2, clips: ClipSet) -> bool:
    """A rough check that the two have one subject."""
    drawn = next(image.batches(16, seed=0))[:, :3]
    real = torch.stack([window[0] for window in clips.spread(16)])
    ours, theirs = (F.adaptive_avg_pool2d(pictures.mean(0), 4) for pictures in (drawn, real))
    return bool((ours - theirs).abs().mean() < ALIKE)
