"""From a path that a user gives as MODEL to its archive, and from that to the model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ganloom.backend.randomness import preserved_random_state
from ganloom.base.errors import InputError
from ganloom.base.warnings import warn
from ganloom.storage.archive import Archive, DamagedFile
from ganloom.storage.layout import RunLayout
from ganloom.storage.model import Model
from ganloom.weights.hub import located
from ganloom.weights.state_dicts import load_strict

ModelT = TypeVar("ModelT", bound=Model)


def read_model(path: Path, prefer_checkpoint: bool = False) -> Archive:
    path = located(path)
    if not path.is_dir():
        if not path.exists():
            raise InputError(
                f"{path} does not exist. Give a run folder, a checkpoint or a model.safetensors."
            )
        try:
            return Archive.read(path)
        except DamagedFile as error:
            raise InputError(
                f"{error} Use another copy or checkpoint; for other programs' weights, see `ganloom import`."
            ) from None
    folder = RunLayout(path)
    has_checkpoints = bool(folder.checkpoint_steps())
    if folder.model.exists() and not (prefer_checkpoint and has_checkpoints):
        try:
            return Archive.read(folder.model)
        except DamagedFile as error:
            if not has_checkpoints:
                raise InputError(f"{error} Use another copy.") from None
            warn(f"{error} Using the newest checkpoint instead.")
    if checkpoint := newest_checkpoint(folder):
        return checkpoint
    folder.require_run()
    raise InputError(f"{path} has saved no model yet. Continue it with `ganloom resume`.")


def newest_checkpoint(folder: RunLayout) -> Archive | None:
    """The newest that is whole; None if the run has not saved one yet."""
    steps = folder.checkpoint_steps()
    for step in reversed(steps):
        try:
            return Archive.read(folder.checkpoint(step))
        except DamagedFile as error:
            warn(f"{error} Falling back to the checkpoint before it.")
    if steps:
        raise InputError(
            f"Every checkpoint in {folder.checkpoints} is damaged. "
            "Restore one from a backup, or start over with `ganloom resume RUN --from 0`."
        )
    return None


def model_step(folder: RunLayout) -> int:
    """How far a run's model file was trained; 0 if there is no whole one."""
    try:
        return Archive.read(folder.model).config.get("step", 0)
    except (FileNotFoundError, DamagedFile):
        return 0


def build_model(
    model_cls: type[ModelT], archive: Archive, path: Path, make: Callable[[Any], ModelT] | None = None
) -> ModelT:
    """`make` builds it from its spec, where the class alone does not."""
    try:
        with preserved_random_state():
            model = (make or model_cls)(model_cls.spec_type(**archive.config["spec"]))
        load_strict(model, archive.model_state)
    except ValueError as error:
        raise InputError(
            f"{path} does not fit {archive.config['recipe']}: {error}. Use the code that made it."
        ) from None
    return model.eval().requires_grad_(False)
