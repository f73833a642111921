"""Pretrained networks from timm, by name from huggingface.co or with weights from a file."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from ganloom.backend.randomness import preserved_random_state
from ganloom.base.errors import InputError, cause_of
from ganloom.base.warnings import warn
from ganloom.weights.hub import DEFAULT_MAPS
from ganloom.weights.pickles import read_pickle, unwrapped
from ganloom.weights.state_dicts import load_strict

INCEPTION = "timm/inception_v3.tv_in1k"  # torchvision's weights, on which SIFID is defined

RESTORING = ContextVar("restoring", default=False)


@contextmanager
def restoring() -> Iterator[None]:
    """Backbones to train with are built without their weights, which a checkpoint is about to supply."""
    token = RESTORING.set(True)
    try:
        yield
    finally:
        RESTORING.reset(token)


def untrained(name: str, **options: Any) -> Any:
    return _create(name, pretrained=False, **options)


def pretrained(name: str, weights: str | Path | None = None) -> Any:
    """The frozen timm model called `name`."""
    if weights is not None:
        return load_fitting(untrained(name), read_weights(Path(weights)), Path(weights), name)
    try:
        return _create(name, pretrained=True)
    except InputError:
        raise
    except Exception as error:  # the hub's client has many error types, and they change between versions
        raise download_failed(name, error) from None


def require_backbone(name: str, weights: str | None, remedy: str) -> None:
    """Downloads it, unless it needs no download."""
    if name == "random" or weights:
        return
    timm_architecture(name)  # a wrong name has its own remedy
    try:
        pretrained(name)
    except InputError as error:
        raise InputError(f"{error} {remedy}") from None


def download_failed(name: str, error: Exception) -> InputError:
    cause = next(iter(str(error).splitlines()), type(error).__name__)
    return InputError(
        f"Cannot fetch the backbone {name} from huggingface.co ({cause}). "
        "Connect once to download it, or give its file as the backbone weights."
    )


def timm_architecture(name: str) -> str:
    import timm  # takes seconds

    architecture = name.removeprefix("timm/")
    if not re.fullmatch(r"[\w.-]+", architecture) or not timm.is_model(architecture):
        raise InputError(f"The backbone {name} is not a timm model. Name one, such as {DEFAULT_MAPS}.")
    return architecture


def _create(name: str, **options: Any) -> Any:
    import timm

    architecture = timm_architecture(name)
    with preserved_random_state():
        return timm.create_model(architecture, **options).eval().requires_grad_(False)


def load_fitting(network: nn.Module, state: dict[str, Tensor], file: Path, name: str) -> nn.Module:
    try:
        load_strict(network, state)
    except InputError as error:
        raise InputError(f"{file} does not fit {name}: {error}. Name its model as the backbone.") from None
    return network


def read_weights(path: Path) -> dict[str, Tensor]:
    state = read_saved(path)
    if not isinstance(state, dict) or not all(
        isinstance(name, str) and isinstance(value, Tensor) for name, value in state.items()
    ):
        raise InputError(
            f"Cannot read weights from {path}: it holds more than named tensors. Give a state dict."
        )
    return unwrapped(state)


def read_saved(path: Path, inert: Collection[str] = ()) -> Any:
    """What a safetensors or a PyTorch file holds, whatever its name."""
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[4:] == b"\0\0\0\0{"  # the end of its header's length, and JSON
        return safetensors.torch.load_file(path) if is_safetensors else read_pickle(path, inert)
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(
            f"Cannot read weights from {path}: {cause_of(error)}. Give a state dict's file."
        ) from None


class FeatureMaps(nn.Module):
    """Pictures in −1..1, unresized, to the outputs of a convolutional backbone's first stages."""

    def __init__(self, name: str = DEFAULT_MAPS, weights: str | Path | None = None, stages: int = 1) -> None:
        super().__init__()
        self.network = untrained(name) if RESTORING.get() else pretrained(name, weights)
        if not hasattr(self.network, "forward_intermediates") or hasattr(self.network, "pos_embed"):
            raise InputError(f"The backbone {name} gives no maps at any size. Use one like {DEFAULT_MAPS}.")
        self.indices = list(range(1, stages + 1))  # 0 is the stem
        is_tensorflow = self.network.pretrained_cfg["mean"][0] == 0.5
        self.mean, self.deviation = (0.5, 0.5) if is_tensorflow else (0.45, 0.225)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        pictures = pictures.to(next(self.parameters()).device).expand(-1, 3, -1, -1)
        standardised = ((pictures + 1) / 2 - self.mean) / self.deviation
        return self.network.forward_intermediates(
            standardised, indices=self.indices, stop_early=True, intermediates_only=True
        )

    def slim(self) -> None:
        """Drop the later stages, and fold each batch norm into its convolution, which saves a pass."""
        self.network.prune_intermediate_layers(self.indices, prune_head=True)
        for parent in list(self.network.modules()):
            for (name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
                if isinstance(conv, nn.Conv2d) and type(norm) is nn.BatchNorm2d:  # timm's subclass activates
                    setattr(parent, name, fuse_conv_bn_eval(conv, norm))
                    setattr(parent, norm_name, nn.Identity())
        self.requires_grad_(False)


class InceptionStem(nn.Module):
    """Pictures in −1..1, unresized, to the 64 channels before Inception-v3's first pooling."""

    SMALLEST = 9  # pixels a side, which leave 2×2 positions

    def __init__(self, weights: str | Path | None = None) -> None:
        super().__init__()
        network = pretrained(INCEPTION, weights)
        self.layers = nn.Sequential(network.Conv2d_1a_3x3, network.Conv2d_2a_3x3, network.Conv2d_2b_3x3)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        return [self.layers(pictures.to(next(self.parameters()).device).expand(-1, 3, -1, -1))]


class RandomMaps(nn.Module):
    """Stands in for `FeatureMaps` where nothing can be downloaded: frozen random convolutions."""

    def __init__(self, stages: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList([nn.Conv2d(3, 16, 5, 4, 2)])
        self.layers.extend(nn.Conv2d(16 << n, 32 << n, 3, 2, 1) for n in range(stages - 1))
        for weight in (weight for weight in self.requires_grad_(False).parameters() if weight.ndim > 1):
            nn.init.kaiming_normal_(weight)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        maps = [pictures.expand(-1, 3, -1, -1)]
        for layer in self.layers:
            maps.append(nn.functional.silu(layer(maps[-1])))
        return maps[1:]


def frozen_maps(name: str, weights: str | Path | None, stages: int) -> nn.Module:
    """To train with. The backbone "random" needs no download."""
    maps = RandomMaps(stages) if name == "random" else FeatureMaps(name, weights, stages)
    return maps.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def optional_maps(
    name: str, weights: str | Path | None, stages: int, device: torch.device
) -> FeatureMaps | None:
    """None for the backbone "none", with which users avoid a download."""
    if name != "none":
        return FeatureMaps(name, weights, stages).to(device)
    if weights is not None:
        raise InputError(
            f"The backbone none has no use for {weights}. Name a backbone, or leave the weights out."
        )
    return None


def optional_inception(
    is_downloadable: bool, weights: str | Path | None, device: torch.device
) -> InceptionStem | None:
    """A failed download costs only this score, since the others may need no network."""
    if weights is not None:
        return InceptionStem(weights).to(device)
    try:
        return InceptionStem().to(device) if is_downloadable else None
    except InputError:
        warn(
            f"SIFID is left out, since {INCEPTION} cannot be fetched from huggingface.co. "
            "Connect once, or give its file as --inception-weights."
        )
        return None
