"""The stored models that a run is given: the source of --init-from, and those of its `model_options`."""

from pathlib import Path
from typing import Any

from ganloom.base.errors import InputError
from ganloom.base.files import write_atomically
from ganloom.base.nested import flatten
from ganloom.base.warnings import warn
from ganloom.config.settings import Settings, files_in, with_files
from ganloom.engine.recipe import Recipe
from ganloom.nets.naming import require_named_networks
from ganloom.recipes import BUILT_IN, RecipeLike, name_of, recipe_for_stored
from ganloom.runs.callbacks import Run
from ganloom.runs.folder import RunFolder
from ganloom.storage.archive import Archive, is_archive
from ganloom.storage.loading import build_model, read_model
from ganloom.storage.model import Model
from ganloom.storage.sharing import public_recipe_name
from ganloom.weights.hub import located


def model_of(archive: Archive, recipe: "RecipeLike | None", path: Path) -> Model:
    """The archive's model, as the recipe that made it builds it."""
    recipe_cls = recipe_for_stored(archive.config["recipe"], recipe, path)
    model = build_model(recipe_cls.model_type, archive, path, recipe_cls.model_from_spec)
    model.recipe_type = recipe_cls
    model.recall(archive.private_state, path)
    return model


def open_source(recipe_cls: type[Recipe], path: Path) -> tuple[Model, Archive]:
    """What --init-from names. A subclass may start from a model of the recipe that it extends."""
    archive = read_model(path, prefer_checkpoint=True)
    stored = public_recipe_name(archive.config["recipe"])
    bases = (
        base
        for base in recipe_cls.__mro__
        if issubclass(base, Recipe) and public_recipe_name(name_of(base)) == stored
    )
    return model_of(archive, next(bases, recipe_cls), path), archive


def init_from(run: Run, recipe_cls: type[Recipe], path: Path) -> None:
    model, archive = open_source(recipe_cls, path)
    theirs = archive.config.get("settings", {})
    try:
        note = run.recipe.init_from(model, archive.recipe_state)
    except InputError as error:
        flags = " ".join(f"--{name} {theirs[name]}" for name in ("method", "preset") if theirs.get(name))
        hint = f": {flags}" if flags else ""
        raise InputError(
            f"Cannot start from {path}: {error}. Train with the settings that made it{hint}."
        ) from None
    networks = "generator and critics" if archive.recipe_state else "generator"
    run.say(f"Starting from the {networks} of {path}. {note or ''}".rstrip())
    if run.method and (method := theirs.get("method", run.method.name)) != run.method.name:
        warn(f"{path} was trained with --method {method}. Give that to go on in the same way.")


def require_present(recipe_cls: type[Recipe], settings: Settings) -> None:
    """Check early for the models and backbones, which are opened only after the data's slow reading."""
    for option in settings.model_options:
        for file in files_in(getattr(settings, option)):
            if file != "none" and not located(file).exists():
                flag = option.replace("_", "-")
                raise InputError(f"{file} does not exist. Check the path that --{flag} gives.")
    if name_of(recipe_cls) in BUILT_IN:  # another recipe may mean something else by a backbone
        values = flatten(settings.model_dump())
        require_named_networks({name: values[name] for name in values if not settings.unused_unless(name)})


def keep_copies(folder: RunFolder, settings: Settings) -> None:
    """So that the run can resume when the originals have moved or changed."""
    for option in settings.model_options:
        for index, path in enumerate(map(located, files_in(getattr(settings, option)))):
            if path.is_dir() or is_archive(path):
                read_model(path).without_training().write(folder.given_model(option, index=index))
            else:
                write_atomically(folder.given_model(option, path.suffix or ".bin", index), path.read_bytes())


def with_kept_copies(folder: RunFolder, settings: Settings) -> Settings:
    """The settings, naming the run's own copies where it has them."""

    def kept(option: str, value: Any) -> Any:
        pairs = ((folder.given_model(option, index=n), given) for n, given in enumerate(files_in(value)))
        return with_files(value, [str(copy) if copy.exists() else given for copy, given in pairs])

    return settings.model_copy(
        update={option: kept(option, getattr(settings, option)) for option in settings.model_options}
    )
