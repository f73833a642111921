"""From the options of `train` and `check` to a new run's settings."""

from functools import partial
from pathlib import Path
from typing import Any

from ganloom.backend.devices import choose_device
from ganloom.base.errors import InputError
from ganloom.base.nested import flatten
from ganloom.config.files import read_config
from ganloom.config.methods import OtherMethod, preset_names
from ganloom.config.resolve import resolve, shared_settings
from ganloom.config.settings import Settings
from ganloom.data.in_memory import options_implied_by
from ganloom.data.items import is_path
from ganloom.engine.distributed import World
from ganloom.engine.recipe import Recipe, class_to_train
from ganloom.recipes import BUILT_IN, name_of
from ganloom.runs.given_models import open_source
from ganloom.tools.flags import command_line
from ganloom.weights.hub import located


def settings_from(
    recipe_cls: type[Recipe], options: dict[str, Any], config: str | Path | None, command: list[Any]
) -> Settings:
    """`command` has the first words of the user's command: its name, the recipe and the data."""
    file = Path(config) if config else None
    shared = shared_settings(options, file, ("device", "init_from"))
    has_gpu = choose_device(shared.device).type != "cpu" and "gpu" in preset_names(recipe_cls.settings_type)
    resolved = partial(
        resolve,
        recipe_cls.settings_type,
        options,
        file,
        "gpu" if has_gpu else "cpu",
        subclass=None if name_of(recipe_cls) in BUILT_IN else recipe_cls.__name__,
    )
    implied = {}
    if shared.init_from:
        model, archive = open_source(recipe_cls, located(shared.init_from))
        theirs = flatten(archive.config.get("settings", {}))
        implied = {name: theirs[name] for name in theirs.keys() & recipe_cls.settings_type.data_options}
        implied |= flatten(recipe_cls.settings_to_match(model, archive.recipe_state))
    implied |= options_implied_by(command[2])
    try:
        draft = resolved(implied=implied, is_draft=True)
    except OtherMethod as error:
        flags = ({"config": config} if config else {}) | error.options
        raise InputError(f"{error.cause} Use: {command_line(list(map(_as_word, command)), flags)}") from None
    if file and "run" in read_config(file):  # a run's config.toml leaves nothing to defaults
        return resolved(implied=implied)
    method_cls, data = class_to_train(recipe_cls, draft), command[2]
    of_data = method_cls.defaults_for(Path(data), draft) if is_path(data) else {}
    faster = _faster_ways(draft) if name_of(recipe_cls) in BUILT_IN else {}
    return resolved(implied=faster | flatten(method_cls.defaults_here(draft)) | of_data | implied)


def _faster_ways(settings: Settings) -> dict[str, Any]:
    """Those that the check of the device will try. A graph could freeze the state of a user's code."""
    if not settings.check_device or choose_device(settings.device).type != "cuda":
        return {}
    is_alone = settings.processes == World.from_environment().size == 1
    return {"precision": "auto", "cuda_graphs": is_alone and not settings.compile}


def _as_word(argument: object) -> str | Path:
    if isinstance(argument, type):
        return name_of(argument)
    return argument if isinstance(argument, str | Path) else "DATA"
