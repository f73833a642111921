"""The built-in and installed methods, and how a name leads to a recipe. This does not import torch."""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, get_args

from pydantic import create_model

from ganloom.base.errors import InputError, suggest
from ganloom.base.warnings import warn
from ganloom.config.settings import Method
from ganloom.faces.tools import FACES
from ganloom.recipes import arcface, cmcgan, mocogan_hd, simswap, singan, stylegan2, vec2face
from ganloom.tools.declaring import RecipeInfo, Request, Toolbox

if TYPE_CHECKING:
    from ganloom.engine.recipe import Recipe

RecipeLike: TypeAlias = "str | type[Recipe]"

BUILT_IN = {
    package.RECIPE.name: package.RECIPE
    for package in (singan, stylegan2, mocogan_hd, cmcgan, simswap, vec2face, arcface)
}
COMMANDS = (
    "demo",
    "studio",
    "check",
    "train",
    "resume",
    "sample",
    "evaluate",
    "compare",
    "export",
    "import",
    FACES.name,
)


@cache
def installed() -> dict[str, RecipeInfo]:
    """Another package's fault costs a warning and its own recipe, and nothing else."""
    found = dict(BUILT_IN)
    for entry in sorted(entry_points(group="ganloom.recipes"), key=lambda entry: entry.name):
        try:
            if not isinstance(info := entry.load(), RecipeInfo):
                raise TypeError("it is not a ganloom.RecipeInfo")
            if info.name in (*found, *COMMANDS) or not re.fullmatch(r"\w[\w-]*", info.name):
                raise ValueError(f"the name {info.name} is taken, or is not one word")
            found[info.name] = info
        except Exception as error:
            warn(f"The recipe {entry.value} is left out: {error}. Repair it.")
    return found


def toolboxes() -> dict[str, Toolbox]:
    return {box.name: box for box in (*installed().values(), FACES) if box.tools}


def describe(recipe: RecipeLike) -> RecipeInfo:
    """A recipe's name, summary, settings and tools. A subclass has the tools of its base."""
    if isinstance(recipe, str) and (info := BUILT_IN.get(recipe) or installed().get(recipe)):
        return info  # a plug-in may ask for a built-in one while it is being found
    recipe_cls = find_recipe(recipe)
    if info := _info_of(recipe_cls):
        return info
    own: dict[str, Any] = {
        "name": name_of(recipe_cls),
        "recipe": f"{recipe_cls.__module__}:{recipe_cls.__name__}",
    }
    own |= {"summary": recipe_cls.__doc__ or "", "settings": recipe_cls.settings_type}
    inherited = next(filter(None, map(_info_of, recipe_cls.__mro__)), None)
    return replace(inherited, **own) if inherited else RecipeInfo(**own)


def _info_of(recipe_cls: type) -> RecipeInfo | None:
    namesakes = (info for info in installed().values() if info.recipe.endswith(f":{recipe_cls.__name__}"))
    return next((info for info in namesakes if info.recipe_type is recipe_cls), None)


def find_recipe(recipe: RecipeLike) -> "type[Recipe]":
    """The class for a name or for `file.py:Class`. The latter runs the file."""
    if not isinstance(recipe, str):
        return recipe
    if recipe in installed():
        return installed()[recipe].recipe_type
    file, _, name = recipe.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(
            f"Unknown recipe {recipe}.{suggest(recipe, installed())} "
            f"Use {', '.join(installed())}, or your own as file.py:Class."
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


def name_of(recipe_cls: "type[Recipe]") -> str:
    """What runs and models call a recipe: its declared name, or `file.py:Class` without the folder."""
    if info := _info_of(recipe_cls):
        return info.name
    file = file_of(recipe_cls)
    return f"{file.name if file else 'notebook'}:{recipe_cls.__name__}"


def file_of(recipe_cls: type) -> Path | None:
    try:
        file = Path(inspect.getfile(recipe_cls))
    except (OSError, TypeError):
        return None
    return file if file.is_file() else None


def recipe_for_stored(stored: str, named: "RecipeLike | None", source: Path) -> "type[Recipe]":
    """The recipe that a run or model was made with. A stored name alone never runs a user's file."""
    if named is None:
        if stored in installed():
            return find_recipe(stored)
        if ":" not in stored:
            raise InputError(
                f"{source} was made with {stored}, which is not installed. "
                "Install its package, or upgrade ganloom."
            )
        raise InputError(
            f"{source} was made with the recipe {stored}, and stored files never run code. "
            "Name the recipe again with --recipe file.py:Class."
        )
    recipe_cls = find_recipe(named)
    if name_of(recipe_cls).rpartition(":")[2] != stored.rpartition(":")[2]:
        raise InputError(
            f"{source} was made with the recipe {stored}, not {name_of(recipe_cls)}. Name that one."
        )
    return recipe_cls


def stored_method(recipe: str, name: object) -> Method | None:
    """By the names that a run has stored. None for a user's recipe, whose file would have to be run."""
    methods = info.settings.methods if (info := installed().get(recipe)) else ()
    return next((method for method in methods if method.name == name), None)


def request_for(purpose: str, recipe_cls: "type[Recipe]", *functions: Callable[..., Any]) -> type[Request]:
    """A recipe's request for "sample", "evaluate" or "imports", with any more keywords of `functions`."""
    declared = describe(recipe_cls).request(purpose)
    more: dict[str, Any] = {
        parameter.name: (_type_of(parameter), None)
        for function in functions
        for parameter in list(inspect.signature(function).parameters.values())[1:]
        if parameter.name not in declared.model_fields and parameter.kind is not parameter.VAR_KEYWORD
    }
    return create_model(declared.__name__, __base__=declared, **more) if more else declared


def _type_of(parameter: inspect.Parameter) -> Any:
    """What a flag's text is converted to: the number type that its annotation or its default has."""
    annotation = parameter.annotation
    if annotation is parameter.empty or isinstance(annotation, str):
        annotation = type(parameter.default)
    numbers = {bool, int, float} & {annotation, *get_args(annotation)}
    if not numbers or str in get_args(annotation):
        return Any
    return bool | None if numbers == {bool} else int | float | None if int in numbers else float | None
