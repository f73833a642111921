"""Weights from the official repository (tamarott/SinGAN) and the reference trainer (FriedRonaldo/SinGAN)."""

import re
from collections.abc import Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.base.warnings import warn
from ganloom.media.pictures import PictureLike, opaque, read_picture
from ganloom.media.resize import resize, size_of
from ganloom.recipes.singan.model import SinGAN
from ganloom.recipes.singan.networks import pad, unpad
from ganloom.recipes.singan.pyramid import PublishedPyramid, Size
from ganloom.recipes.singan.stacks.base import Spec
from ganloom.weights.pickles import module_weights, read_pickle, unwrapped
from ganloom.weights.state_dicts import load_strict, strip_prefix

_OFFICIAL_NAMES = {"head": "0", "body.block1": "1", "body.block2": "2", "body.block3": "3", "tail": "4"}
_OFFICIAL_CLASSES = (
    "SinGAN.models.GeneratorConcatSkip2CleanAdd",
    "SinGAN.models.ConvBlock",
    "torch.nn.modules.container.Sequential",
    "torch.nn.modules.conv.Conv2d",
    "torch.nn.modules.batchnorm.BatchNorm2d",
    "torch.nn.modules.activation.LeakyReLU",
    "torch.nn.modules.activation.Tanh",
)
ASSUMED_NOISE_SCALE = 0.05  # for a reference checkpoint without its photo


def import_singan(path: Path, data: PictureLike | None = None) -> tuple[SinGAN, dict[str, Tensor]]:
    """`path` is an official model folder or a reference checkpoint; `data` is the latter's photo."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give an official model's folder, or a model_<k>.ckpt.")
    if path.is_file() and path.with_name("Zs.pth").exists():
        raise InputError(f"{path} is one part of an official model. Give its folder, {path.parent}.")
    if path.is_dir() and data is not None:
        raise InputError(f"{path} is an official folder, which holds its own photo. Drop --data.")
    try:
        return _from_official(path) if path.is_dir() else _from_reference(path, data), {}
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"{path} does not hold what a SinGAN saves ({type(error).__name__}: {error}). "
            "Give the official folder with Zs.pth in it, or the reference trainer's model_<k>.ckpt."
        ) from None


def _from_official(folder: Path) -> SinGAN:
    if not (folder / "Zs.pth").exists():
        found = next(folder.glob("*/Zs.pth"), None)
        remedy = f"Did you mean {found.parent}?" if found else "Give the folder that holds it."
        raise InputError(f"{folder} is not an official SinGAN model: it has no Zs.pth. {remedy}")
    reals, noises, scales = (read_pickle(folder / f"{name}.pth") for name in ("reals", "Zs", "NoiseAmp"))
    files = [folder / str(level) / "netG.pth" for level in range(len(noises))]
    if all(file.exists() for file in files) or not (folder / "Gs.pth").exists():
        generators = [unwrapped(read_pickle(file)) for file in files]
    else:
        generators = [
            module_weights(module.state) for module in read_pickle(folder / "Gs.pth", _OFFICIAL_CLASSES)
        ]
    if len(generators) < len(reals):
        warn(f"{folder} has trained {len(generators)} of {len(reals)} levels, so samples are soft.")

    fixed_noise = noises[0].float()[:, :1]
    width, channels = generators[0]["head.conv.weight"].shape[:2]
    noisy_border = not torch.equal(fixed_noise, pad(unpad(fixed_noise)))  # as when trained for animation
    sizes = [size_of(real) for real in reals]
    spec = Spec(
        architecture="published",
        sizes=sizes,
        ratio=_official_ratio(sizes),
        channels=channels,
        width=width,
        noisy_border=noisy_border,
    )
    model = SinGAN(spec)
    _load_generators(model, [_renamed(weights) for weights in generators], folder)
    model.stack.photo.copy_(reals[-1])
    model.stack.fixed_noise.copy_(fixed_noise)
    model.stack.noise_scales[: len(scales)] = torch.tensor([float(scale) for scale in scales])
    return model


def _official_ratio(sizes: list[Size]) -> float:
    """The ratio is not stored. It follows from the minimum side, which rounding up may have raised by one."""
    plans = [
        PublishedPyramid.between(min(sizes[0]) - slack, sizes[-1], max(1, len(sizes) - 1)) for slack in (0, 1)
    ]
    nearest = min(plans, key=lambda plan: int((torch.tensor(plan.sizes) - torch.tensor(sizes)).abs().sum()))
    return nearest.ratio


def _renamed(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for name, value in weights.items():
        block, layer, tensor = name.rsplit(".", 2)
        renamed[f"{_OFFICIAL_NAMES[block]}.{int(layer == 'norm')}.{tensor}"] = value
    return renamed


def _from_reference(file: Path, data: PictureLike | None) -> SinGAN:
    checkpoint = read_pickle(file)
    weights = unwrapped(checkpoint["G_state_dict"])
    stored = {match[1] for name in weights if (match := re.match(r"sub_generators\.(\d+)\.", name))}
    count = min(int(checkpoint["stage"]), len(stored))  # level `stage` was added but never trained
    if count == 0:
        raise InputError(f"{file} was saved before any level had trained. Give a later checkpoint.")
    generators = [strip_prefix(f"sub_generators.{level}.", weights) for level in range(count)]
    sides = [int(25 * (4 / 3) ** level) for level in range(count)]
    spec = Spec(
        architecture="reference",
        sizes=[(side, side) for side in sides],
        ratio=0.75,
        channels=3,
        width=len(generators[0]["0.0.weight"]),
        has_photo=data is not None,
        has_reconstruction=False,
    )
    model = SinGAN(spec).eval()
    _load_generators(model, generators, file)
    stack = model.stack
    if data is None:
        stack.noise_scales[1:] = ASSUMED_NOISE_SCALE
        warn(f"{file} stores no noise levels, so they are guessed. Give --data PHOTO to estimate them.")
        return model
    stack.photo.copy_(resize(opaque(read_picture(data), 3), stack.sizes[-1]).clamp(-1, 1))
    for level in range(1, count):  # σ_n as in training, with the photo's level standing in for ŷ_(n−1)
        coarse = stack.pyramid.enlarge(stack.pyramid.shrink(stack.photo, level - 1), stack.sizes[level])
        error = F.mse_loss(stack.refine(level, coarse, None), stack.pyramid.shrink(stack.photo, level))
        stack.noise_scales[level] = error.sqrt()
    return model


def _load_generators(model: SinGAN, generators: list[dict[str, Tensor]], source: Path) -> None:
    for level, weights in enumerate(generators):
        try:
            load_strict(model.stack.generator(level), weights)
        except InputError as error:
            raise InputError(
                f"Level {level} of {source} is not the published network: {error}. "
                "Only models with the default layers can be imported."
            ) from None
    model.stack.levels_begun.fill_(len(generators))
