"""How a declared field is typed. The command line reads words by this, and the studio writes them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from pydantic.fields import FieldInfo

from ganloom.base.files import quoted
from ganloom.config.methods import methods_of, preset_names, settings_of
from ganloom.config.settings import Settings, options_of
from ganloom.tools.declaring import Flag


def flag_of(field: FieldInfo) -> Flag:
    return next((part for part in field.metadata if isinstance(part, Flag)), Flag())


def dashed(word: str) -> str:
    """Flags may be spelled with underscores, as in config files."""
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if word.startswith("--") else word


def spelling(name: str, field: FieldInfo) -> str:
    """Of a request's field. A switch that is on by default has a flag that turns it off."""
    return flag_of(field).name or dashed(f"--no-{name}" if field.default is True else f"--{name}")


def kinds_of(annotation: Any) -> list[Any]:
    """The plain types and the literal values that it allows."""
    parts = get_args(annotation)[: 1 if get_origin(annotation) is Annotated else None]
    is_plain = not parts or get_origin(annotation) in (tuple, list)
    return [annotation] if is_plain else [kind for part in parts for kind in kinds_of(part)]


def choices_of(field: FieldInfo) -> list[str]:
    return [str(kind) for kind in kinds_of(field.annotation) if isinstance(kind, str | int)]


def choices_for(recipe_settings: type[Settings], option: str) -> list[str]:
    """Of a setting, in any of the recipe's methods."""
    if option == "preset":
        return preset_names(recipe_settings)
    if option == "method" and recipe_settings.methods:
        return [method.name for method in recipe_settings.methods]
    classes = (settings_of(recipe_settings, method) for method in methods_of(recipe_settings))
    fields = (field for cls in classes for name, field in options_of(cls) if name == option)
    return list(dict.fromkeys(choice for field in fields for choice in choices_of(field)))


def command_line(words: Sequence[str | Path], settings: Mapping[str, Any]) -> str:
    """To paste into a terminal. A tuple of paths is a flag that repeats."""
    typed = ["ganloom", *words]
    for name, value in settings.items():
        repeats = isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
        for one in value if repeats else [value]:
            text = one if isinstance(one, str | Path) else json.dumps(one, separators=(",", ":"), default=str)
            typed += [dashed(f"--{name}"), "none" if one is None else text]
    return " ".join(map(quoted, typed))
