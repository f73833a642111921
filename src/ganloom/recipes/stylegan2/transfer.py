"""Fine-tuning across classes, sizes, shapes and channels: what fits is taken, and the rest starts afresh."""

import math
import re
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.base.errors import composed, printable
from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.recipes.stylegan2.options import USABLE_WIDTH
from ganloom.recipes.stylegan2.spec import Spec
from ganloom.weights.state_dicts import strip_prefix

Weights = dict[str, Tensor]


def matching_settings(arch: Architecture, state: Mapping[str, Tensor] | None) -> dict[str, Any]:
    matched = {
        "size": max(arch.height, arch.width),
        "pictures": {
            "aspect": arch.width / arch.height,
            "channels": arch.channels,
            "labels": arch.classes > 0,
        },
        "model": arch.model_dump(include={"latent", "mapping_layers", "clamp"})
        | _matching_widths(arch.widths),
    }
    if arch.settling is not None:
        matched["method"] = "parts"  # which the source's data chose, not the user
        matched["model"] = {"latent": arch.latent, "bases": arch.widths[0], "settling": arch.settling}
    elif arch.encoded:
        matched["model.code"] = arch.encoded
    if state and "critic.score.weight" in state:
        layers = len(strip_prefix("critic.mapping.layers.", state)) // 2
        matched["critic"] = {
            "kind": "residual",
            "skips": "critic.blocks.0.skip" in state,
            "label_layers": layers,
        }
    elif state and strip_prefix("critic.across_scales.", state):
        matched["critic"] = {"kind": "projected"}
    return matched


def _matching_widths(widths: list[int]) -> dict[str, int]:
    """The options from which `level_widths` gives these."""
    reached = widths.index(widths[-1]) if widths[-1] < widths[0] else len(widths) - 1  # the narrowest width
    matched = {"channel_max": widths[0], "channel_base": widths[-1] * 4 * 2**reached}
    is_floor = reached < len(widths) - 1 or widths[-1] < USABLE_WIDTH
    return matched | ({"channel_min": widths[-1]} if is_floor else {})


def adapted_generator(source: Weights, wanted: Weights, theirs: Spec, ours: Spec) -> Weights:
    """Levels are matched from the coarsest, as their names already are."""
    weights = with_our_classes(source, wanted, theirs, ours)
    if (theirs.fingerprint, theirs.class_names) != (ours.fingerprint, ours.class_names):
        weights = {name: value for name, value in weights.items() if not name.startswith("prior.")}
    if "constant" in source and "constant" in wanted:
        weights["constant"] = F.interpolate(
            source["constant"][None], wanted["constant"].shape[1:], mode="nearest-exact"
        )[0]
    for name in wanted.keys() & source.keys():
        if re.fullmatch(r"to_pictures\.\d+\.(weight|bias)", name):
            weights[name] = _with_channels(source[name], wanted[name], axis=0)
    if (name := "encoder.convs.0.weight") in source and name in wanted:
        weights[name] = _with_channels(source[name], wanted[name], axis=1)
    return weights


def adapted_critic(source: Weights, wanted: Weights, theirs: Spec, ours: Spec) -> Weights:
    """Its blocks are numbered from the finest level, so their names shift with the size."""
    shift = len(ours.arch.widths) - len(theirs.arch.widths)
    shifted = {
        re.sub(r"(?<=^blocks\.)\d+", lambda n: str(int(n[0]) + shift), name): value
        for name, value in source.items()
    }
    weights = with_our_classes(shifted, wanted, theirs, ours)
    if strip_prefix("backbone.", source).keys() != strip_prefix("backbone.", wanted).keys():
        return {}  # it judged other features
    if (name := "from_picture.weight") in source and name in wanted:
        weights[name] = _with_channels(source[name], wanted[name], axis=1)
    return weights


def load_what_fits(network: nn.Module, weights: Weights) -> list[str]:
    """Returns the layers that start afresh."""
    wanted = network.state_dict()
    fitting = {
        name: weights[name]
        for name in wanted
        if name in weights and weights[name].shape == wanted[name].shape
    }
    network.load_state_dict(fitting, strict=False)
    fresh = (
        re.match(r"[a-z_]+(\.(\d+|[a-z_]+(?=\.)))?", name)
        for name, _ in network.named_parameters()
        if name not in fitting
    )
    return list(dict.fromkeys(layer[0] for layer in fresh if layer))


def what_is_new(fresh: Mapping[str, list[str]], theirs: Spec, ours: Spec) -> str:
    """`fresh` gives each network's layers that start afresh."""
    notes = [
        f"The {name} is taken except for {', '.join(layers)}, which start afresh."
        for name, layers in fresh.items()
        if layers
    ]
    known = set(map(composed, theirs.class_names))
    if new := [name for name in ours.class_names if composed(name) not in known]:
        notes.append(f"{len(new)} of its classes are new: {printable(', '.join(new[:10]))}.")
    if ours.held_out and theirs.fingerprint != ours.fingerprint:
        notes.append("If it trained on pictures that are now held out, scores against those are too good.")
    if theirs.arch.channels != ours.arch.channels:
        notes.append(f"Its outer layers go from {theirs.arch.channels} channels to {ours.arch.channels}.")
    return " ".join(notes)


def with_our_classes(source: Weights, wanted: Weights, theirs: Spec, ours: Spec) -> Weights:
    weights = dict(source)
    for name in source.keys() & wanted.keys():
        if name.endswith(("mapping.embedding.weight", "flow.embedding.weight")):
            # A weight's effect is divided by the root of its layer's inputs, which the flow makes up for.
            gain = 1 if "flow" in name else math.sqrt(ours.arch.classes / theirs.arch.classes)
            if len(source[name]) == len(wanted[name]):
                weights[name] = _by_class(gain * source[name].T, wanted[name].T, theirs, ours).T
        elif name.endswith(".of_classes"):
            rows = source[name].view(theirs.arch.classes, -1), wanted[name].view(ours.arch.classes, -1)
            weights[name] = _by_class(*rows, theirs, ours).flatten()
    name, latent = "mapping.layers.0.weight", ours.arch.latent
    if (
        "constant" in source
        and name in source
        and name in wanted
        and source[name].shape != wanted[name].shape
        and theirs.arch.latent == latent
    ):
        weights[name] = torch.zeros_like(wanted[name])  # new classes start without an effect
        weights[name][:, :latent] = source[name][:, :latent] * math.sqrt(
            wanted[name].shape[1] / source[name].shape[1]
        )
    return weights


def _by_class(source: Tensor, wanted: Tensor, theirs: Spec, ours: Spec) -> Tensor:
    """A class keeps its row by its name or, if the source knew only numbers, by its place."""
    is_numbered = all(map(str.isdecimal, theirs.class_names)) and theirs.arch.classes == ours.arch.classes
    known = dict(
        zip(map(composed, ours.class_names if is_numbered else theirs.class_names), source, strict=True)
    )
    names = map(composed, ours.class_names)
    return torch.stack([known.get(name, fresh) for name, fresh in zip(names, wanted, strict=True)])


def _with_channels(source: Tensor, like: Tensor, axis: int) -> Tensor:
    """Grey becomes each colour and colours become their mean. A new alpha channel starts afresh."""
    source, like = source.movedim(axis, 0), like.movedim(axis, 0).clone()
    if source.shape[1:] == like.shape[1:] and len(source) != len(like):
        like[:3] = source[:3].mean(0, keepdim=True) if len(like) == 1 else source[:3]
        source = like
    return source.movedim(0, axis)
