"""The command that trains a run again, in a form that can be shared."""

import json
from typing import Any

from ganloom.base.nested import flatten
from ganloom.config.methods import presets_of
from ganloom.config.settings import LENGTH_OPTIONS, files_in, options_of
from ganloom.engine.recipe import Recipe
from ganloom.runs.record import Record
from ganloom.storage.sharing import public_recipe_name, public_settings
from ganloom.tools.flags import command_line


def repeating_commands(record: Record, recipe: Recipe) -> list[str]:
    """The second, if there is one, adds the steps that `resume` has added."""
    words = ["train", public_recipe_name(record.recipe), "DATA", "--out", "RUN"]
    training = command_line(words, _chosen_options(record, recipe))
    return [training, *([f"ganloom resume RUN --steps {record.extended_to}"] if record.extended_to else [])]


def _chosen_options(record: Record, recipe: Recipe) -> dict[str, Any]:
    """Those that the method and preset do not imply. FILE and TEXT stand for what is private."""
    settings, stored = recipe.settings, flatten(record.settings)
    public = flatten(public_settings(record.settings, settings))
    presets = presets_of(recipe.settings_type, settings.method_named(settings.method))
    implied = json.loads(json.dumps(settings.defaults() | presets.get(settings.preset, {}), default=str))
    # What depends on the machine or on other options is always named.
    named = {"method", "preset", "seed", "identity_encoder", *flatten(recipe.defaults_here(settings))}
    chosen = {}
    for name, _ in options_of(type(settings)):
        value = None if name == "train.microbatch" and record.fits_microbatch else stored.get(name)
        if (value is None and name in ("method", *LENGTH_OPTIONS)) or settings.unused_unless(name):
            continue
        if name in named or value != implied.get(name):
            is_path = name in ("init_from", *settings.model_options) or name.endswith(("_weights", "lpips"))
            stand_in = ["FILE"] * len(files_in(value)) if is_path else "TEXT"
            chosen[name] = value if value is None or name in public else stand_in
    return chosen
