"""Running any tool by its command's name."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from safetensors import SafetensorError, safe_open

from ganloom.api.models import load
from ganloom.backend.devices import choose_device
from ganloom.base.errors import InputError, suggest
from ganloom.base.progress import ProgressSink, current_sink, reporting_to
from ganloom.data.items import is_path
from ganloom.data.names import PACKED_SUFFIXES
from ganloom.engine.recipe import Recipe
from ganloom.recipes import describe, installed, request_for, toolboxes
from ganloom.report.evaluations import keep_evaluation
from ganloom.runs.folder import RunFolder
from ganloom.storage.model import Model
from ganloom.tools.declaring import COMPARE, SHARED, RecipeInfo, Result, Tool, Toolbox
from ganloom.tools.outputs import output_path, write_result
from ganloom.tools.picture_requests import ScorePictures
from ganloom.tools.picture_scores import score_folder
from ganloom.tools.unfinished import completing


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
        if command == COMPARE.name:
            return COMPARE(None, **options)
        for shared in (tool for tool in SHARED if tool.name == command):
            # `evaluate` writes its sheet before it has finished.
            with completing(options.get("sheet"), command, model, options):
                if command == "evaluate" and is_path(model):
                    return _evaluate_path(Path(cast(str, model)), options)
                opening = _loading(model, options)
                _check_early(shared, model, options)
                return _run_shared(shared, _opened(model, opening), options)
        box, tool = _find(command)
        loading = _loading(model, options) if tool.needs_model else None
        out = options.pop("out", None) if tool.makes else None
        request = tool.request.of(options, command)
        with completing(out, command, model, request.deciding()):
            path = out and output_path(Path(out), tool, request)
            opened = None if loading is None else _opened(model, loading)
            if opened and isinstance(box, RecipeInfo):
                opened = _part_of_type(
                    opened, box.recipe_type.model_type, "That" if opened is model else model
                )
            result = tool.run(opened, request)
            return write_result(result, path, request, is_named=path == Path(str(out))) if path else result


def _check_early(tool: Tool, model: object, options: dict[str, Any]) -> None:
    """Before the weights are read. A file's header names its recipe, which declares the options."""
    declared = tool.request
    with suppress(OSError, SafetensorError, LookupError, TypeError, ValueError):  # `load` will say why
        path = Path(cast(str, model))
        with safe_open(RunFolder(path).model if path.is_dir() else path, "pt") as file:
            declared = installed()[json.loads(file.metadata()["config"])["recipe"]].request(tool.name)
    declared.of({name: value for name, value in options.items() if name in declared.model_fields})


def _part_of_type(model: Model, wanted: type[Model], name: object) -> Model:
    """The model, or the one inside it, such as a video model's image generator."""
    for part in (model, *model.children()):
        if isinstance(part, wanted):
            return part
    raise InputError(f"{name} is a {type(model).__name__} model. This command needs a {wanted.__name__}.")


def _find(command: str) -> tuple[Toolbox, Tool]:
    tools = {f"{name} {tool.name}": (box, tool) for name, box in toolboxes().items() for tool in box.tools}
    if command not in tools:
        known = ", ".join(["sample", "evaluate", "compare", *tools])
        raise InputError(f"Unknown tool {command}.{suggest(command, tools)} Use {known}.")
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
    own = describe(model.recipe_type or Recipe).sample if tool.name == "sample" else None
    return (own if isinstance(own, Tool) else tool).run(model, request)


def _evaluate_path(path: Path, options: dict[str, Any]) -> Result:
    """A folder that is no run holds pictures to score. A run keeps its scores."""
    folder, loading = RunFolder(path), _loading(path, options)
    folder.refuse_seeds()
    holds_model = folder.config.exists() or folder.model.exists() or folder.checkpoints.exists()
    is_packed = path.name.lower().endswith(PACKED_SUFFIXES)
    if (path.is_dir() and not holds_model) or (is_packed and path.is_file()):
        request = ScorePictures.of(
            options | {k: v for k, v in loading.items() if k != "device"}, "a folder of pictures"
        )
        return score_folder(path, request, choose_device(loading.get("device", "auto")))
    _check_early(SHARED[1], path, options)
    model, is_kept = load(path, **loading), folder.config.exists() and os.access(path, os.W_OK)
    name = folder.next_evaluation()
    if is_kept and "sheet" in describe(model.recipe_type).evaluate.model_fields:
        options.setdefault("sheet", name.with_suffix(".png"))
    result = _run_shared(SHARED[1], model, options)
    if is_kept:
        keep_evaluation(folder, name, result.scores)
    return result
