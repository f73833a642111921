"""The image generator that --image-generator names."""

from pathlib import Path

import torch
import torch.nn.functional as F

from ganloom.data.clips import ClipSet
from ganloom.errors import InputError
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.storage.loading import build_model, read_model

ALIKE = 0.15  # the mean difference, in −1..1, up to which two average pictures pass as one subject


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
