"""Reading an identity encoder from any of the files that people have one in. None is executed."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor

from ganloom.backend.randomness import preserved_random_state
from ganloom.base.errors import InputError
from ganloom.faces.encoding.encoder import EncoderSpec, IdentityEncoder
from ganloom.nets.backbones import read_saved
from ganloom.nets.faces import dlib
from ganloom.storage.archive import is_archive
from ganloom.storage.building import build_for
from ganloom.storage.layout import RunLayout
from ganloom.storage.loading import fitting, read_model
from ganloom.weights.hub import located
from ganloom.weights.pickles import Inert, module_weights, unwrapped
from ganloom.weights.state_dicts import load_strict, strip_prefix

_REMEDY = (
    "Run `ganloom faces setup` to get SFace, or give InsightFace's ArcFace as ONNX or as a state dict, "
    "SimSwap's ArcFace file, dlib's ResNet .dat, or a face model."
)
_MTCNN = "it is MTCNN, a face detector, whose folder is for --detector"
# SimSwap's file is a whole pickled module, in older copies beside its optimiser.
_MODULES = (
    "torch.nn.modules.*",
    "torch.nn.parallel.data_parallel.DataParallel",
    "torch.optim.*",
    "collections.defaultdict",
    "builtins.dict",
    "__builtin__.dict",
    "models.*",
    "optimizer.*",
    "pytorch_lightning.*",  # in AdaFace's checkpoints, which are to be named as such
    "argparse.Namespace",
)


class _OtherKind(Exception):
    """Says what the file is instead."""


def read_encoder(path: Path, needs_gradients: bool = True) -> IdentityEncoder:
    """Frozen, and on the CPU. An ONNX encoder that needs no gradients is run by onnxruntime."""
    path = located(path)
    if not path.exists():
        raise InputError(f"The identity encoder {path} does not exist. {_REMEDY}")
    try:
        spec, weights = _of_model(path) if path.is_dir() or is_archive(path) else _of_other_program(path)
    except _OtherKind as error:
        raise InputError(
            f"{path} is not an identity encoder that ganloom can use: {error}. {_REMEDY}"
        ) from None
    except InputError:
        raise
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not an identity encoder ({type(error).__name__}: {error}). {_REMEDY}"
        ) from None
    with preserved_random_state():
        encoder = IdentityEncoder(spec)
    if spec.kind == "onnx":
        cast(Any, encoder.network).needs_gradients = needs_gradients
    counters = {name: value for name, value in encoder.state_dict().items() if "num_batches_tracked" in name}
    try:
        load_strict(encoder, counters | weights)
    except InputError as error:
        raise InputError(
            f"{path} is not an identity encoder that ganloom can use: {error}. {_REMEDY}"
        ) from None
    return encoder.eval().requires_grad_(False)


def _of_model(path: Path) -> tuple[EncoderSpec, dict[str, Tensor]]:
    if any(path.glob("pnet.*")):
        raise _OtherKind(_MTCNN)
    if (files := sorted(file.name for file in path.glob("*.onnx"))) and not RunLayout(path).config.exists():
        raise _OtherKind(f"it is a folder, so name the encoder's own file in it: {', '.join(files)}")
    archive = read_model(path)
    spec = archive.config["spec"]
    weights = strip_prefix("encoder." if "encoder" in spec else "", archive.model_state)
    if "centre" not in weights:
        raise InputError(f"{path} is a {archive.config['recipe']} model, which recognises nobody. {_REMEDY}")
    with fitting(archive, path):
        return build_for(
            weights, lambda: IdentityEncoder(EncoderSpec(**spec.get("encoder", spec)))
        ).spec, weights


def _of_other_program(path: Path) -> tuple[EncoderSpec, dict[str, Tensor]]:
    with path.open("rb") as file:
        start = file.read(64)
    if start[:1] == b"\x08" and start[4:9] != b"\0\0\0\0{":  # ONNX's first field, and no safetensors header
        spec, weights = _of_onnx(path.read_bytes())
    elif b"loss_metric_" in start:
        spec = EncoderSpec(kind="dlib", side=dlib.SIDE, length=dlib.LENGTH)
        weights = dlib.read_dlib(path.read_bytes())
    else:
        content = read_saved(path, _MODULES)
        weights = unwrapped(_state_dict_in(content))
        _refuse_known_others(weights)
        spec = _resnet_spec(weights)
    named = {f"network.{name}": value for name, value in weights.items()}
    return spec, named | {"centre": torch.zeros(spec.length)}


def _of_onnx(content: bytes) -> tuple[EncoderSpec, dict[str, Tensor]]:
    from ganloom.faces.encoding.onnx_network import SIDE, Runtime  # only now, since ONNX is slow to import
    from ganloom.faces.onnx_files import with_blank_notes

    try:
        content = with_blank_notes(content)  # since a model that is shared holds it
        length = Runtime(content).trial_vectors.shape[1]
    except InputError as error:
        raise _OtherKind(error) from None
    spec = EncoderSpec(kind="onnx", side=SIDE, length=length, file_size=len(content))
    return spec, {"file": torch.frombuffer(bytearray(content), dtype=torch.uint8)}


def _refuse_known_others(weights: Mapping[str, Tensor]) -> None:
    if any(".res_layer." in name for name in weights):
        raise _OtherKind("it is AdaFace, or a network of its layout")
    if "prelu1.weight" in weights and "conv1.bias" in weights:
        raise _OtherKind(_MTCNN)


def _state_dict_in(content: Any) -> Mapping[str, Tensor]:
    if isinstance(content, Inert):
        return module_weights(content.state)
    holder = next((key for key in ("model", "state_dict", "state_dict_backbone") if key in content), None)
    return _state_dict_in(content[holder]) if holder else content


def _resnet_spec(weights: Mapping[str, Tensor]) -> EncoderSpec:
    width, (length, inputs) = len(weights["conv1.weight"]), weights["fc.weight"].shape
    depths = [len({name.split(".")[0] for name in strip_prefix(f"layer{n}.", weights)}) for n in (1, 2, 3, 4)]
    return EncoderSpec.model_validate(
        {
            "kind": "simswap" if "layer1.0.bn0.weight" in weights else "iresnet",
            "side": 16 * math.isqrt(inputs // (8 * width)),
            "length": length,
            "width": width,
            "depths": depths,
        }
    )
