"""The value that an option has when nobody gives one, as `--help` and the option reference show it."""

import json
from collections import defaultdict
from functools import cache
from typing import Any

from ganloom.config.methods import methods_of, presets_of, settings_of
from ganloom.config.settings import Method, Settings

SHOWN_PRESETS = ("cpu", "gpu")


def shown_defaults(recipe_settings: type[Settings], option: str) -> str:
    """As cpu/gpu where those presets differ, and by method where the methods do. Empty if it is unset."""
    methods = defaultdict(list)
    for method in methods_of(recipe_settings):
        if option in (tables := _defaults(recipe_settings, method))[0]:
            text = "/".join(dict.fromkeys(shown(table[option]) for table in tables))
            methods[text].append(method.name if method else "")
    if len(methods) == 1:
        return "" if "none" in methods else next(iter(methods))
    return "; ".join(f"{', '.join(names)}: {text}" for text, names in methods.items())


@cache
def _defaults(recipe_settings: type[Settings], method: Method | None) -> list[dict[str, Any]]:
    presets = presets_of(recipe_settings, method)
    own = settings_of(recipe_settings, method).defaults()
    return [own | presets[name] for name in SHOWN_PRESETS if name in presets] or [own]


def shown(value: Any) -> str:
    """As it is typed."""
    if value is None or value == ():
        return "none"
    if isinstance(value, str | float):
        return value if isinstance(value, str) else f"{value:g}"
    return json.dumps(value, separators=(",", ":"), default=str)
