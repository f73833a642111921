"""Tables within tables, and the same values under dotted names."""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dashes in names become underscores, and paths become text."""
    flat = {}
    for key, value in nested.items():
        name = prefix + key.replace("-", "_")
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{name}."))
        elif isinstance(value, list | tuple) and any(isinstance(item, PathLike) for item in value):
            flat[name] = [fspath(item) if isinstance(item, PathLike) else item for item in value]
        else:
            flat[name] = fspath(value) if isinstance(value, PathLike) else value
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in flat.items():
        *sections, option = name.split(".")
        table = nested
        for section in sections:
            table = table.setdefault(section, {})
        table[option] = value
    return nested
