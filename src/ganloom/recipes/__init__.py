"""The built-in methods, and how a name leads to a recipe. Importing this does not import torch."""

import hashlib
import inspect
import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ganloom.config.settings import Settings
from ganloom.errors import InputError, suggest
from ganloom.faces.settings import ArcFaceSettings
from ganloom.recipes.cmcgan.settings import CMCGANSettings
from ganloom.recipes.mocogan_hd.settings import MoCoGANSettings
from ganloom.recipes.simswap.settings import SimSwapSettings
from ganloom.recipes.singan.settings import SinGANSettings
from ganloom.recipes.stylegan2.settings import StyleGAN2Settings
from ganloom.recipes.vec2face.settings import Vec2FaceSettings

if TYPE_CHECKING:
    from ganloom.engine.recipe import Recipe

RecipeLike: TypeAlias = "str | type[Recipe]"

# Each recipe's class, by module and name since importing it imports torch, and its settings.
BUILT_IN: dict[str, tuple[str, str, type[Settings]]] = {
    "singan": ("ganloom.recipes.singan.recipe", "SinGANRecipe", SinGANSettings),
    "stylegan2": ("ganloom.recipes.stylegan2.recipe", "StyleGAN2Recipe", StyleGAN2Settings),
    "mocogan-hd": ("ganloom.recipes.mocogan_hd.recipe", "MoCoGANRecipe", MoCoGANSettings),
    "cmcgan": ("ganloom.recipes.cmcgan.recipe", "CMCGANRecipe", CMCGANSettings),
    "simswap": ("ganloom.recipes.simswap.recipe", "SimSwapRecipe", SimSwapSettings),
    "vec2face": ("ganloom.recipes.vec2face.recipe", "Vec2FaceRecipe", Vec2FaceSettings),
    "arcface": ("ganloom.faces.arcface", "ArcFaceRecipe", ArcFaceSettings),
}


def find_settings(recipe: str) -> type[Settings]:
    return BUILT_IN[recipe][2] if recipe in BUILT_IN else find_recipe(recipe).settings_type


def find_recipe(recipe: RecipeLike) -> "type[Recipe]":
    """The class for a built-in name or for `file.py:Class`. The latter runs the file."""
    if not isinstance(recipe, str):
        return recipe
    if recipe in BUILT_IN:
        module, name, _ = BUILT_IN[recipe]
        return getattr(import_module(module), name)
    file, _, name = recipe.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(
            f"Unknown recipe {recipe}.{suggest(recipe, BUILT_IN)} "
            f"Use {', '.join(BUILT_IN)}, or your own as file.py:Class."
        )
    return _from_file(Path(file), name)


def _from_file(file: Path, name: str) -> "type[Recipe]":
    from ganloom.engine.recipe import Recipe

    if not file.is_file():
        raise InputError(f"The recipe file {file} does not exist. Check the path.")
    # Named after its content, so that the file runs once but an edit to it takes effect.
    module_name = (
        "ganloom_recipe_" + hashlib.sha256(bytes(file.resolve()) + file.read_bytes()).hexdigest()[:16]
    )
    if module_name not in sys.modules:
        spec = spec_from_file_location(module_name, file.resolve())
        assert spec and spec.loader
        module = sys.modules[module_name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[module_name]
            raise
    found = getattr(sys.modules[module_name], name, None)
    if not (isinstance(found, type) and issubclass(found, Recipe)):
        raise InputError(f"{file} has no Recipe subclass called {name}. Check the name after the colon.")
    return found


def name_of(kind: "type[Recipe]") -> str:
    """What runs and models call a recipe: its built-in name, or `file.py:Class` without the folder."""
    for name, (module, class_name, _) in BUILT_IN.items():
        if (kind.__module__, kind.__name__) == (module, class_name):
            return name
    file = file_of(kind)
    return f"{file.name if file else 'notebook'}:{kind.__name__}"


def file_of(kind: type) -> Path | None:
    try:
        file = Path(inspect.getfile(kind))
    except (OSError, TypeError):
        return None
    return file if file.is_file() else None


def recipe_for_stored(stored: str, named: "RecipeLike | None", source: Path) -> "type[Recipe]":
    """The recipe that a run or model was made with. A stored name alone never runs a user's file."""
    if named is None:
        if stored in BUILT_IN:
            return find_recipe(stored)
        if ":" not in stored:
            raise InputError(f"{source} was made with {stored}, which this ganloom lacks. Upgrade ganloom.")
        raise InputError(
            f"{source} was made with the recipe {stored}, and stored files never run code. "
            "Name the recipe again with --recipe file.py:Class."
        )
    kind = find_recipe(named)
    if name_of(kind).rpartition(":")[2] != stored.rpartition(":")[2]:
        raise InputError(f"{source} was made with the recipe {stored}, not {name_of(kind)}. Name that one.")
    return kind
