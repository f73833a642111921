"""The same training for several seeds, as a paper's error bars need it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ganloom.api.options import settings_from
from ganloom.api.training import resume, train
from ganloom.base.errors import InputError
from ganloom.base.files import quoted
from ganloom.data.in_memory import DataLike
from ganloom.engine.distributed import World
from ganloom.recipes import RecipeLike, find_recipe
from ganloom.runs.callbacks import Callback
from ganloom.runs.folder import RunFolder
from ganloom.runs.starting import require_same_command


def train_seeds(
    recipe: RecipeLike,
    data: DataLike,
    out: str | Path,
    seeds: Iterable[int],
    *,
    config: str | Path | None = None,
    callbacks: Iterable[Callback] = (),
    **options: Any,
) -> list[Path]:
    """`train` into `out`/seed-N for each of `seeds`, or resume what is there. Returns the finished runs.

    If one is stopped, the later ones do not begin.
    """
    seeds, callbacks, recipe_cls = list(seeds), list(callbacks), find_recipe(recipe)
    _require_possible(Path(out), seeds, options)
    folders = {}
    for seed in seeds:  # all are checked before the first trains
        settings = settings_from(
            recipe_cls, options | {"seed": seed}, config, ["train", recipe, data, "--out", out]
        )
        if settings.seed in folders:
            raise InputError(f"The seed {seed} is given twice. Give each once.")
        folders[settings.seed] = folder = RunFolder(Path(out)).of_seed(settings.seed)
        if folder.config.exists():
            require_same_command(folder, recipe_cls, settings)
        else:
            folder.require_unused()
    finished = set()
    # Resuming comes first, since it refuses other data than the run's.
    for seed, folder in sorted(folders.items(), key=lambda item: not item[1].config.exists()):
        if folder.config.exists():
            resume(folder.path, data=data, recipe=recipe, callbacks=callbacks)
        else:
            train(recipe, data, folder.path, config=config, callbacks=callbacks, seed=seed, **options)
        if folder.read_status().get("state") != "finished":
            break
        finished.add(seed)
    return [folder.path for seed, folder in folders.items() if seed in finished]


def _require_possible(out: Path, seeds: list[int], options: dict[str, Any]) -> None:
    if "seed" in options:
        raise InputError("--seed and --seeds each choose the seed. Give only one.")
    if not seeds:
        raise InputError("--seeds names no seed. Give some, such as 0,1,2.")
    if World.from_environment().size > 1:
        raise InputError("--seeds does not work under torchrun. Start a job for each, with --seed.")
    if RunFolder(out).config.exists():
        raise InputError(f"{quoted(out)} holds a run already. Choose another --out for the seeds.")
