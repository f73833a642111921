"""What the parts of `python -m benchmarks.gpu` are given, and the options that follow from it."""

from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.measuring import drawn_data
from ganloom import InputError
from ganloom.backend.devices import choose_device
from ganloom.nets.backbones import frozen_maps
from ganloom.weights.hub import DEFAULT_MAPS

WAYS = {
    "float32": {"precision": "float32", "cuda_graphs": False},
    "bfloat16": {"precision": "bfloat16", "cuda_graphs": False},
    "graphs": {"precision": "bfloat16", "cuda_graphs": True},
    "compile": {"precision": "bfloat16", "cuda_graphs": False, "compile": True},
    "both": {"precision": "bfloat16", "cuda_graphs": True, "compile": True},
}
# The section of each `gpu` preset that names its ResNet-18.
BACKBONE_SECTIONS = {"stylegan2": "fit", "simswap": "critic", "vec2face": "loss"}


@dataclass
class Setup:
    out: Path
    device_name: str = "cuda"
    tiny: bool = False
    data: dict[str, str] = field(default_factory=dict)
    backbone: str | None = None
    identity_encoder: str | None = None
    way: str | None = None

    @property
    def device(self):
        return choose_device(self.device_name)

    def data_for(self, recipe, scratch):
        return Path(self.data[recipe]) if recipe in self.data else drawn_data(recipe, scratch)

    def options(self, recipe, method=None):
        options = {"preset": "tiny" if self.tiny else "gpu", "device": self.device_name}
        options |= {"method": method} if method else {}
        if self.identity_encoder and recipe in ("simswap", "vec2face"):
            options["identity_encoder"] = self.identity_encoder
        section = None if (recipe, method) == ("stylegan2", "published") else BACKBONE_SECTIONS.get(recipe)
        if section and not self.tiny:
            if method:  # ResNet-18 stands in for the paper's network, which would be another download
                options[f"{section}.backbone"] = DEFAULT_MAPS
                options |= {"loss.lpips": "none"} if recipe == "vec2face" else {}
            if self.backbone:
                options[f"{section}.backbone_weights"] = self.backbone
            elif not _has_backbone():
                options[f"{section}.backbone"] = "random"
        return options


def _has_backbone():
    try:
        frozen_maps(DEFAULT_MAPS, None, stages=1)
    except InputError:
        return False
    return True
