"""Train GANs on your own pictures, clips and sounds. The names exported here are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ganloom.api.models import export, import_model, load
    from ganloom.api.seeds import train_seeds
    from ganloom.api.tools import run_tool
    from ganloom.api.training import check, resume, train
    from ganloom.base.errors import InputError, RunFailed
    from ganloom.config.settings import Section, Settings
    from ganloom.data.base import Data
    from ganloom.data.pictures import read_pictures
    from ganloom.engine.health import Advice, Diagnostics
    from ganloom.engine.recipe import Batch, Phase, Progress, Recipe, Stage
    from ganloom.faces.detecting.align_photos import align_faces
    from ganloom.media import save
    from ganloom.recipes import describe
    from ganloom.recipes.arcface.recipe import ArcFaceRecipe
    from ganloom.recipes.cmcgan.recipe import CMCGANRecipe
    from ganloom.recipes.mocogan_hd.recipe import MoCoGANRecipe
    from ganloom.recipes.simswap.recipe import SimSwapRecipe
    from ganloom.recipes.singan.recipe import SinGANRecipe
    from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe
    from ganloom.recipes.vec2face.attributes import FaceAttribute
    from ganloom.recipes.vec2face.recipe import Vec2FaceRecipe
    from ganloom.runs.callbacks import Callback, Run
    from ganloom.storage.model import Model
    from ganloom.studio.server import open_studio
    from ganloom.tools.declaring import Flag, RecipeInfo, Request, Result, Tool

_HOMES = {
    "api.models": "export import_model load",
    "api.seeds": "train_seeds",
    "api.tools": "run_tool",
    "api.training": "check resume train",
    "config.settings": "Section Settings",
    "data.base": "Data",
    "data.pictures": "read_pictures",
    "engine.health": "Advice Diagnostics",
    "engine.recipe": "Batch Phase Progress Recipe Stage",
    "base.errors": "InputError RunFailed",
    "faces.detecting.align_photos": "align_faces",
    "media": "save",
    "storage.model": "Model",
    "recipes": "describe",
    "recipes.arcface.recipe": "ArcFaceRecipe",
    "recipes.cmcgan.recipe": "CMCGANRecipe",
    "recipes.mocogan_hd.recipe": "MoCoGANRecipe",
    "recipes.simswap.recipe": "SimSwapRecipe",
    "recipes.singan.recipe": "SinGANRecipe",
    "recipes.stylegan2.recipe": "StyleGAN2Recipe",
    "recipes.vec2face.attributes": "FaceAttribute",
    "recipes.vec2face.recipe": "Vec2FaceRecipe",
    "runs.callbacks": "Callback Run",
    "studio.server": "open_studio",
    "tools.declaring": "Flag RecipeInfo Request Result Tool",
}
_MODULES = ("augment", "losses", "optim")
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = [*_HOME_OF]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `ganloom --help` does not wait for torch.
    if name in _MODULES:
        return import_module(f"ganloom.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'ganloom' has no attribute {name!r}")
    return getattr(import_module(f"ganloom.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
