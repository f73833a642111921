"""Reading an identity encoder from any of the files that people have one in. None is executed."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ganloom.errors import InputError
from ganloom.faces.encoder import EncoderSpec, IdentityEncoder
from ganloom.hub import located
from ganloom.nets.backbones import read_saved
from ganloom.nets.faces import dlib
from ganloom.pickles import Inert, module_weights, unwrapped
from ganloom.randomness import preserved_random_state
from ganloom.storage.archive import is_archive
from ganloom.storage.loading import read_model
from ganloom.weights import load_strict, strip_prefix

_REMEDY = "Give an ArcFace IResNet state dict, SimSwap's ArcFace file, dlib's ResNet .dat, or a face model."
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
)


def read_encoder(path: Path) -> IdentityEncoder:
    """Frozen, and on the CPU."""
    path = located(path)
    if not path.exists():
        raise InputError(f"The identity encoder {path} does not exist. {_REMEDY}")
    try:
        spec, weights = _of_model(path) if path.is_dir() or is_archive(path) else _of_other_program(path)
    except InputError:
        raise
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not an identity encoder ({type(error).__name__}: {error}). {_REMEDY}"
        ) from None
    with preserved_random_state():
        encoder = IdentityEncoder(spec)
    counters = {name: value for name, value in encoder.state_dict().items() if "num_batches_tracked" in name}
    try:
        load_strict(encoder, counters | weights)
    except InputError as error:
        raise InputError(f"{path} is not an identity encoder: {error}. {_REMEDY}") from None
    return encoder.eval().requires_grad_(False)


def _of_model(path: Path) -> tuple[EncoderSpec, dict[str, Tensor]]:
    archive = read_model(path)
    spec = archive.config["spec"]
    if "encoder" in spec:
        return EncoderSpec(**spec["encoder"]), strip_prefix("encoder.", archive.model_state)
    if "centre" not in archive.model_state:
        raise InputError(f"{path} is a {archive.config['recipe']} model, which recognises nobody. {_REMEDY}")
    return EncoderSpec(**spec), dict(archive.model_state)


def _of_other_program(path: Path) -> tuple[EncoderSpec, dict[str, Tensor]]:
    with path.open("rb") as file:
        is_dlib = b"loss_metric_" in file.read(64)
    if is_dlib:
        spec = EncoderSpec(kind="dlib", side=dlib.SIDE, length=dlib.LENGTH)
        weights = dlib.read_dlib(path.read_bytes())
    else:
        content = read_saved(path, _MODULES)
        weights = unwrapped(_state_dict_in(content))
        spec = _resnet_spec(weights)
    named = {f"network.{name}": value for name, value in weights.items()}
    return spec, named | {"centre": torch.zeros(spec.length)}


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
