"""Refusing a misspelt backbone or file of weights at once, and not after the data has been read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ganloom.nets.backbones import read_weights, timm_architecture
from ganloom.nets.embedders import INCEPTION
from ganloom.weights.hub import DEFAULT_MAPS, DINOV2, PACKAGED

KNOWN = ("none", "random", DEFAULT_MAPS, DINOV2, INCEPTION)  # without importing timm, which takes seconds


def require_named_networks(options: Mapping[str, Any]) -> None:
    """`options` are by dotted name, and all in use."""
    for name, value in options.items():
        option = name.rpartition(".")[2]
        if option == "backbone" and value not in KNOWN:
            timm_architecture(value)
        elif option == "lpips" and value == PACKAGED:
            continue
        elif option in ("backbone_weights", "lpips") and value and not Path(value).is_file():
            read_weights(Path(value))  # which says why it cannot
