"""The image generator that the first stages train or that --image-generator names, and its clips."""

from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F

from ganloom.base.errors import InputError
from ganloom.media.resize import scaled_to
from ganloom.recipes.mocogan_hd.clips import ClipSet, Frames, read_clips
from ganloom.recipes.mocogan_hd.coded import smooth_codes
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.mocogan_hd.settings import MoCoGANSettings
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe
from ganloom.storage.loading import build_model, read_model

ALIKE = 0.15  # the mean difference, in −1..1, up to which two average pictures pass as one subject


def read_training_clips(path: Path, settings: MoCoGANSettings) -> ClipSet:
    options, size = settings.clips, settings.size or 64
    read = partial(
        read_clips,
        path,
        frames=options.frames,
        stride=options.stride,
        rate=options.fps,
        animations=options.animations,
        cache_bytes=options.cache_mb << 20,
    )
    if not settings.image_generator:
        clips, fit = read(size, aspect=options.aspect), settings.image.fit
        if fit.share and fit.pictures < clips.span:
            raise InputError(
                f"image.fit.pictures is {fit.pictures}, but a window spans {clips.span}. Raise it."
            )
        if fit.share and len(frames := Frames(clips, fit.pictures)) < sum(clips.lengths):
            clips.warnings.append(
                f"Only {len(frames):,} frames, from {len(dict(frames.runs)):,} of the clips, get a code "
                "and are trained on. For more, raise --image.fit.pictures. For all, give --image.fit.share 0."
            )
        return clips
    image = open_image_generator(Path(settings.image_generator))
    arch = image.spec.arch
    size = min(size, max(arch.height, arch.width))
    clips = read(scaled_to((arch.height, arch.width), size), channels=min(3, arch.channels))
    if settings.domain == "in" and not draws_the_like_of(image, clips):
        clips.warnings.append(
            "The image generator's pictures look unlike these clips. If their subject differs, "
            "train with --domain cross."
        )
    return clips


def image_recipe(settings: MoCoGANSettings, frames: Frames) -> StyleGAN2Recipe:
    recipe = StyleGAN2Recipe(settings.for_images(), frames)
    if recipe.fitting:
        for prior in (recipe.generator.prior, recipe.model.generator.prior):
            prior.directions.data = smooth_codes(prior.codes.detach(), frames.lengths).flatten()
    return recipe


def first_frames(frames: Frames) -> torch.Tensor:
    """The numbers of those from which a whole window follows."""
    runs = zip(frames.first_frames, frames.lengths, strict=False)
    return torch.cat([first + torch.arange(length - frames.clips.span + 1) for first, length in runs])


def open_image_generator(path: Path) -> StyleGAN2:
    archive = read_model(path)
    if archive.config["recipe"] == "stylegan2" or "arch" in archive.config["spec"]:  # as a subclass's has
        return build_model(StyleGAN2, archive, path)
    if archive.config["recipe"] == "mocogan-hd":
        return build_model(MoCoGAN, archive, path).image
    raise InputError(
        f"{path} is a {archive.config['recipe']} model. --image-generator needs a stylegan2 or a mocogan-hd."
    )


def draws_the_like_of(image: StyleGAN2, clips: ClipSet) -> bool:
    """A rough check, on the average picture of each."""
    drawn = next(image.batches(16, seed=0))[:, :3]
    real = torch.stack([window[0] for window in clips.spread(16)])
    ours, theirs = (F.adaptive_avg_pool2d(pictures.mean(0), 4) for pictures in (drawn, real))
    return bool((ours - theirs).abs().mean() < ALIKE)
