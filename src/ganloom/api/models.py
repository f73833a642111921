"""Opening, importing and exporting models."""

import copy
from contextlib import suppress
from pathlib import Path
from typing import Any

from ganloom.backend.devices import choose_device
from ganloom.backend.randomness import preserved_random_state
from ganloom.base.errors import InputError
from ganloom.base.files import require_new
from ganloom.base.warnings import warn
from ganloom.recipes import RecipeLike, find_recipe, name_of, request_for
from ganloom.runs.folder import RunFolder
from ganloom.runs.given_models import model_of
from ganloom.runs.record import Record
from ganloom.storage.archive import Archive
from ganloom.storage.exporting import export_model
from ganloom.storage.loading import read_model
from ganloom.storage.model import Model
from ganloom.weights.hub import is_on_hub, located, located_original


def load(model: str | Path, *, device: str = "auto", recipe: "RecipeLike | None" = None) -> Model:
    """Open a run folder, a checkpoint, a model file or hf://owner/name. Name your own recipe again."""
    chosen, path = choose_device(device), located(model)
    RunFolder(path).refuse_seeds()
    archive = read_model(path)
    built = model_of(archive, recipe, path)
    for folder in (RunFolder(path), RunFolder(path.parent), RunFolder(path.parent.parent)):
        if built.training_data is None and "step" in archive.config and folder.config.is_file():
            with suppress(InputError):
                built.training_data = folder.find_data(Record.read(folder.config).data)
    for caveat in built.caveats():
        warn(f"{path}: {caveat}")
    return built.to(chosen)


def import_model(recipe: RecipeLike, path: str | Path, out: str | Path, **options: Any) -> Model:
    """Convert weights from the method's original repository to the file, or into the folder, `out`."""
    recipe_cls, out = find_recipe(recipe), Path(out)
    file = out if out.suffix == ".safetensors" else RunFolder(out).model
    require_new([file])
    options = (
        request_for("imports", recipe_cls, recipe_cls.import_model)
        .of(options, f"importing {name_of(recipe_cls)}")
        .given()
    )
    for name, value in options.items():
        if isinstance(value, str | Path) and is_on_hub(value):
            options[name] = located_original(value)
    source = located_original(path)
    with preserved_random_state():
        model, others = recipe_cls.import_model(source, **options)
    archive = Archive.of_model(model, name_of(recipe_cls))
    (archive.with_recipe_state(others) if others else archive).write(file)
    model.recipe_type = recipe_cls
    return model.eval()


def export(
    model: Model | str | Path, out: str | Path, *, recipe: "RecipeLike | None" = None
) -> dict[str, Any]:
    """Write a new .onnx or .pt2 file. Returns "file", "inputs", "outputs" and "largest_difference"."""
    on_cpu = (
        copy.deepcopy(model).cpu() if isinstance(model, Model) else load(model, device="cpu", recipe=recipe)
    )
    return export_model(on_cpu.eval().requires_grad_(False), Path(out))
