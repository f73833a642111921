"""Weights from NVIDIA's stylegan2-ada-pytorch and from rosinality's port. Stored values map one to one."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.nets.stylegan2.discriminator import Discriminator
from ganloom.nets.stylegan2.layers import MAPPING_LR_MULTIPLIER
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.spec import Spec
from ganloom.weights.pickles import module_weights, read_pickle, unwrapped
from ganloom.weights.state_dicts import load_strict, strip_prefix

Weights = dict[str, Tensor]
Rules = list[tuple[str, str | Callable[[re.Match[str]], str]]]

# NVIDIA's modules unpickle through a function that runs the file's source code. Here it only keeps state.
_NVIDIA_CLASSES = ("torch_utils.persistence._reconstruct_persistent_obj", "dnnlib.tflib.network.Network")
_RECOMPUTED = re.compile(r".*\.(kernel|resample_filter)")

_PORT_GENERATOR: Rules = [
    (r"^style\.(\d+)", lambda match: f"mapping.layers.{int(match[1]) - 1}"),
    (r"^convs\.(\d+)", lambda match: f"convs.{int(match[1]) + 1}"),
    (r"^to_rgbs\.(\d+)", lambda match: f"to_pictures.{int(match[1]) + 1}"),
    (r"^conv1", "convs.0"),
    (r"^to_rgb1", "to_pictures.0"),
    (r"^input\.input", "constant"),
    (r"^noises\.", ""),
    (r"\.conv\.modulation", ".affine"),
    (r"\.(conv|activate)\.", "."),
    (r"\.noise\.weight", ".noise_strength"),
]
_PORT_CRITIC: Rules = [
    (r"^convs\.0\.\d", "from_picture"),
    (r"^convs\.(\d+)", lambda match: f"blocks.{int(match[1]) - 1}"),
    (r"conv1\.\d", "first"),
    (r"conv2\.\d", "second"),
    (r"skip\.1\.weight", "skip"),
    (r"^final_conv\.\d", "last_conv"),
    (r"^final_linear\.0", "hidden"),
    (r"^final_linear\.1", "score"),
]
_NVIDIA_MAPPING: Rules = [(r"^mapping\.fc", "mapping.layers."), (r"^mapping\.embed", "mapping.embedding")]


def _level(side: str) -> int:
    return int(side).bit_length() - 3


_NVIDIA_GENERATOR: Rules = [
    *_NVIDIA_MAPPING,
    (r"^mapping\.w_avg", "mean_style"),
    (r"^synthesis\.b4\.const", "constant"),
    (r"^synthesis\.b(\d+)\.conv(\d)", lambda match: f"convs.{2 * _level(match[1]) - 1 + int(match[2])}"),
    (r"^synthesis\.b(\d+)\.torgb", lambda match: f"to_pictures.{_level(match[1])}"),
    (r"^convs\.(\d+)\.noise_const", r"noise_\1"),
]


def _nvidia_critic(levels: int) -> Rules:
    return [
        *_NVIDIA_MAPPING,
        (r"^b\d+\.fromrgb", "from_picture"),
        (r"^b4\.conv", "last_conv"),
        (r"^b4\.fc", "hidden"),
        (r"^b4\.out", "score"),
        (r"^b(\d+)", lambda match: f"blocks.{levels - 1 - _level(match[1])}"),
        (r"conv0", "first"),
        (r"conv1", "second"),
        (r"skip\.weight", "skip"),
    ]


def import_stylegan2(path: Path) -> tuple[StyleGAN2, Weights]:
    """The averaged generator, and the critic's weights if the file has them."""
    content = read_pickle(path, _NVIDIA_CLASSES)
    if isinstance(content, tuple):
        raise InputError(f"{path} is a TensorFlow pickle. Convert it with NVIDIA's legacy.py first.")
    try:
        return _convert(content)
    except InputError as error:
        raise InputError(f"{path} is not a standard StyleGAN2: {error}. Only that can be imported.") from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{path} does not hold a StyleGAN2 ({type(error).__name__}: {error}). "
            "Give NVIDIA's network .pkl, or a rosinality .pt with g_ema in it."
        ) from None


def _convert(content: Mapping[str, Any]) -> tuple[StyleGAN2, Weights]:
    is_nvidia = "G_ema" in content
    if is_nvidia:
        found = module_weights(state := content["G_ema"].arguments[0]["state"])
        if any(name.startswith("synthesis.input.") for name in found):
            raise InputError("it is a StyleGAN3, whose layers ganloom lacks")
        weights, clamp = _renamed(_with_usual_mapping(found, state), _NVIDIA_GENERATOR), _clamp_of(state)
    else:
        weights, clamp = _renamed(unwrapped(content["g_ema"]), _PORT_GENERATOR), None
        if content.get("latent_avg") is not None:
            weights["mean_style"] = content["latent_avg"]

    arch = _architecture_of(weights, clamp)
    names = [str(number) for number in range(arch.classes)]
    model = StyleGAN2(Spec(arch=arch, class_names=names, class_counts=[1] * arch.classes))
    generator = model.generator
    _load(generator, dict(generator.named_buffers()) | weights)  # older files lack the stored noise
    if "mean_style" not in weights:
        with torch.no_grad():
            latents = torch.randn(4096, arch.latent, generator=generator_for("mean style"))
            generator.mean_style.copy_(generator.mapping(latents, None).mean(0))

    if is_nvidia and content.get("D") is not None:
        found = _renamed(
            _with_usual_mapping(module_weights(state := content["D"].arguments[0]["state"]), state),
            _nvidia_critic(len(arch.widths)),
        )
    elif content.get("d") is not None:
        found = _renamed(unwrapped(content["d"]), _PORT_CRITIC)
    else:
        return model, {}
    critic = Discriminator(
        arch, skips="blocks.0.skip" in found, label_layers=len(strip_prefix("mapping.layers.", found)) // 2
    )
    _load(critic, found)
    return model, critic.state_dict(prefix="critic.")


def _part(state: Mapping[str, Any], path: str) -> Mapping[str, Any]:
    """The attributes of a module within another; none if there is no such module."""
    for name in path.split("."):
        if (child := state.get("_modules", {}).get(name)) is None:
            return {}
        state = child.state or child.arguments[0]["state"]
    return state


def _clamp_of(state: Mapping[str, Any]) -> float | None:
    """A layer knows the value in force, which the constructor's arguments leave out if it is the default."""
    given = state["_init_kwargs"].get("synthesis_kwargs", state["_init_kwargs"]).get("conv_clamp")
    return _part(state, "synthesis.b4.conv1").get("conv_clamp", given)


def _with_usual_mapping(weights: Weights, state: Mapping[str, Any]) -> Weights:
    """Another lr_multiplier is a factor on the stored values, so it can be moved into them."""
    given = state["_init_kwargs"].get("mapping_kwargs", {}).get("lr_multiplier", MAPPING_LR_MULTIPLIER)
    factor = _part(state, "mapping.fc0").get("bias_gain", given) / MAPPING_LR_MULTIPLIER
    return {
        name: value * factor if name.startswith("mapping.fc") else value for name, value in weights.items()
    }


def _renamed(weights: Mapping[str, Tensor], rules: Rules) -> Weights:
    renamed, row = {}, torch.tensor([1.0, 3, 3, 1]) / 8
    for name, value in weights.items():
        if _RECOMPUTED.fullmatch(name):
            if value.shape != (4, 4) or not torch.allclose(
                value.float() / value.sum(), row.outer(row), atol=1e-3
            ):
                raise InputError(f"its {name} is another filter than [1, 3, 3, 1]")
        else:
            for pattern, replacement in rules:
                name = re.sub(pattern, replacement, name)
            renamed[name] = value
    return renamed


def _architecture_of(weights: Weights, clamp: float | None) -> Architecture:
    levels = sum(bool(re.fullmatch(r"to_pictures\.\d+\.weight", name)) for name in weights)
    embedding = weights.get("mapping.embedding.weight")
    return Architecture(
        height=4 * 2 ** (levels - 1),
        width=4 * 2 ** (levels - 1),
        channels=weights["to_pictures.0.bias"].numel(),
        widths=[weights[f"convs.{2 * level}.bias"].numel() for level in range(levels)],
        latent=weights["convs.0.affine.weight"].shape[1],
        mapping_layers=len(strip_prefix("mapping.layers.", weights)) // 2,
        classes=0 if embedding is None else embedding.shape[1],
        clamp=clamp,
    )


def _load(network: nn.Module, weights: Weights) -> None:
    """The formats differ in axes of length one, and in nothing else."""
    wanted = network.state_dict()
    fitted = {
        name: value.reshape(wanted[name].shape)
        if name in wanted and value.squeeze().shape == wanted[name].squeeze().shape
        else value
        for name, value in weights.items()
    }
    load_strict(network, fitted)
