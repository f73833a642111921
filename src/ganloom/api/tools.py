"""Running any tool by its command's name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ganloom.api.models import load
from ganloom.data.in_memory import is_path
from ganloom.engine.recipe import Recipe
from ganloom.errors import InputError, suggest
from ganloom.model import Model
from ganloom.progress import ProgressSink, current_sink, reporting_to
from ganloom.recipes import request_for, toolboxes
from ganloom.tools.declaring import SHARED, RecipeInfo, Result, Tool, Toolbox
from ganloom.tools.outputs import output_path, write_result


def run_tool(
    command: str,
    model: Model | str | Path | None = None,
    *,
    progress: Callable[[str, int, int], object] | None = None,
    **options: Any,
) -> Result:
    """Do what `ganloom COMMAND MODEL` does, where COMMAND may be two words. `options` are its flags.

    A tool that makes one picture or clip returns it as the result's `content`, unless `out` is given.
    Long work calls `progress(title, done, total)`.
    """
    with reporting_to(ProgressSink(progress) if progress else current_sink()):
        for shared in (tool for tool in SHARED if tool.name == command):
            return _run_shared(shared, _opened(model, _loading(model, options)), options)
        box, tool = _find(command)
        loading = _loading(model, options) if tool.needs_model else None
        out = options.pop("out", None) if tool.makes else None
        request, path = tool.request.of(options, command), out and output_path(Path(out), tool)
        opened = None if loading is None else _opened(model, loading)
        if (
            opened
            and isinstance(box, RecipeInfo)
            and not isinstance(opened, wanted := box.recipe_type.model_type)
        ):
            name = "That" if opened is model else model
            raise InputError(
                f"{name} is a {type(opened).__name__} model. This command needs a {wanted.__name__}."
            )
        result = tool.run(opened, request)
        return write_result(result, path) if path else result


def _find(command: str) -> tuple[Toolbox, Tool]:
    tools = {f"{name} {tool.name}": (box, tool) for name, box in toolboxes().items() for tool in box.tools}
    if command not in tools:
        raise InputError(
            f"Unknown tool {command}.{suggest(command, tools)} Use sample, evaluate, {', '.join(tools)}."
        )
    return tools[command]


def _loading(model: object, options: dict[str, Any]) -> dict[str, Any]:
    """Takes the options of `load` out of `options`."""
    if model is None:
        raise InputError("This tool needs a model. Give one, or its path.")
    return {name: options.pop(name) for name in ("device", "recipe") if name in options and is_path(model)}


def _opened(model: Any, loading: dict[str, Any]) -> Model:
    return model if isinstance(model, Model) else load(model, **loading)


def _run_shared(tool: Tool, model: Model, options: dict[str, Any]) -> Result:
    methods = (model.draw, model.stream) if tool.name == "sample" else (model.evaluate,)
    request = request_for(tool.name, model.recipe_type or Recipe, *methods).of(
        options, f"{type(model).__name__} models"
    )
    return tool.run(model, request)
