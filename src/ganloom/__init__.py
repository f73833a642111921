"""Train GANs on your own pictures, clips and sounds. The names exported here are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ganloom.api import check, export, import_model, load, resume, train
    from ganloom.config.settings import Section, Settings
    from ganloom.data.pictures import read_pictures
    from ganloom.engine.health import Remedies, Vitals
    from ganloom.engine.model import Model
    from ganloom.engine.recipe import Batch, Data, Phase, Progress, Recipe, Stage
    from ganloom.errors import InputError, RunFailed
    from ganloom.faces.photos import align_faces
    from ganloom.media import save
    from ganloom.recipes.vec2face.attributes import FaceAttribute

__all__ = [
    "Batch",
    "Data",
    "FaceAttribute",
    "InputError",
    "Model",
    "Phase",
    "Progress",
    "Recipe",
    "Remedies",
    "RunFailed",
    "Section",
    "Settings",
    "Stage",
    "Vitals",
    "align_faces",
    "check",
    "export",
    "import_model",
    "load",
    "read_pictures",
    "resume",
    "save",
    "train",
]

_HOMES = (
    "errors",
    "config.settings",
    "engine.model",
    "engine.recipe",
    "media",
    "api",
    "data.pictures",
    "faces.photos",
    "recipes.vec2face.attributes",
)


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `ganloom --help` does not wait for torch.
    if name in __all__:
        for home in _HOMES:
            if found := getattr(import_module(f"ganloom.{home}"), name, None):
                return found
    raise AttributeError(f"module 'ganloom' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
