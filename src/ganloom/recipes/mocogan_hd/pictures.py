"""The image generator that the first stage trains, or that --image-generator names."""

from pathlib import Path

import torch
import torch.nn.functional as F

from ganloom.data.clips import ClipSet, Frames
from ganloom.errors import InputError
from ganloom.recipes.mocogan_hd.coded import smooth_codes
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.mocogan_hd.settings import MoCoGANSettings
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe
from ganloom.storage.loading import build_model, read_model

ALIKE = 0.15  # the mean difference, in −1..1, up to which two average pictures pass as one subject


def image_recipe(settings: MoCoGANSettings, clips: ClipSet) -> StyleGAN2Recipe:
    fit = settings.image.fit
    recipe = StyleGAN2Recipe(
        settings.for_images(), frames := Frames(clips, fit.pictures if fit.share else None)
    )
    if fit.share:
        for prior in (recipe.generator.prior, recipe.model.generator.prior):
            prior.directions.data = smooth_codes(prior.codes.detach(), frames.lengths).flatten()
    return recipe


def first_frames(frames: Frames) -> torch.Tensor:
    """The numbers of those from which a whole window follows."""
    runs = zip(frames.first_frames, frames.lengths, strict=False)
    return torch.cat([first + torch.arange(max(1, length - frames.clips.span + 1)) for first, length in runs])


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
