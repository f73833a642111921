"""From a path that a user gives as MODEL to its archive, and from that to the model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from ganloom.base.errors import InputError, is_out_of_memory
from ganloom.base.warnings import warn
from ganloom.storage.archive import Archive, DamagedFile
from ganloom.storage.building import build_for
from ganloom.storage.layout import RunLayout
from ganloom.storage.model import Model
from ganloom.weights.hub import located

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
    if prefer_checkpoint and (step := model_step(folder)) and step in folder.checkpoint_steps()[:-1]:
        with suppress(DamagedFile):
            return Archive.read(folder.checkpoint(step))  # the run ended with an earlier model than its last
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
    with fitting(archive, path):
        spec, tensors = model_cls.spec_type(**archive.config["spec"]), archive.model_state
        model = build_for(tensors, lambda: (make or model_cls)(spec))
        model.load_state_dict(tensors)
    return model.eval().requires_grad_(False)


@contextmanager
def fitting(archive: Archive, path: Path) -> Iterator[None]:
    """While a network is built from a header, whose values can be wrong in any way."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ImportError) or (isinstance(error, RuntimeError) and is_out_of_memory(error)):
            raise  # which is this machine's fault
        raise InputError(
            f"{path} does not fit {archive.config['recipe']}: {_cause(error)}. "
            "Use another copy, or the code that made it."
        ) from None


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"its header's {'.'.join(map(str, ('spec', *first['loc'])))} is wrong ({first['msg']})"
    text = next(iter(str(error).splitlines()), "")[:300]
    return text if isinstance(error, InputError) else f"it cannot be built ({type(error).__name__}: {text})"
