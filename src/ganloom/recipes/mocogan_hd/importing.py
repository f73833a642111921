"""The original's three parts as one model: a rosinality StyleGAN2, its PCA files and the motion weights."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ganloom.base.errors import InputError, require_range
from ganloom.data.sources import files_in
from ganloom.media.resize import scaled_to
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.mocogan_hd.spec import Spec
from ganloom.recipes.stylegan2.importing import import_stylegan2
from ganloom.weights.pickles import read_pickle, unwrapped
from ganloom.weights.state_dicts import load_strict

_NAMES = {
    "enc_cell": "encoder",
    "w": "to_step.weight",
    "b": "to_step.bias",
    "fc1": "to_noise.0",
    "fc2": "to_noise.2",
}
CLIP_SIDE, FRAMES, STRIDE, FPS = 128, 16, 2, 10  # how the original trains and plays


def import_mocogan(
    path: Path,
    image_generator: str | Path | None = None,
    pca: str | Path | None = None,
    step_size: float = 0.2,
) -> tuple[MoCoGAN, dict[str, Tensor]]:
    """`path` is the motion weights' file, or a folder with them. Parts not named are looked for beside it."""
    require_range("step_size", step_size, 0)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a modelR .pth file, or the folder that holds it.")
    folder = path if path.is_dir() else path.parent
    motion_file = _newest_motion(path) if path.is_dir() else path
    if image_generator is None:
        weights = (
            file for file in _files(folder, "*") if file.suffix in (".pt", ".pth") and file != motion_file
        )
        others = (file for file in weights if not file.name.startswith(("modelR", "modelD")))
        image_generator = _only(others, folder, "image generator", "--image-generator")
    pca = Path(pca or _only(_files(folder, "pca_comp.npy"), folder, "pca_comp.npy", "--pca"))
    pca = pca.parent if pca.is_file() else pca

    image, _ = import_stylegan2(Path(image_generator))
    state, arch = _motion_weights(motion_file), image.spec.arch
    directions, size = len(state["to_step.weight"]), (arch.height, arch.width)
    state["basis"], state["deviations"] = (
        _array(pca / f"pca_{n}.npy")[:directions] for n in ("comp", "stdev")
    )
    spec = Spec(
        image=image.spec,
        directions=directions,
        state=state["to_step.weight"].shape[1],
        step_size=step_size,
        is_generator_given=True,
        frames=FRAMES,
        stride=STRIDE,
        rate=FPS * STRIDE,
        size=scaled_to(size, min(CLIP_SIDE, max(size))),
    )
    model = MoCoGAN(spec)
    model.image = image
    try:
        load_strict(model.motion, state)
    except InputError as error:
        raise InputError(
            f"{motion_file} and {pca} do not fit {image_generator}: {error}. Give the parts of one run."
        ) from None
    return model, {}


def _newest_motion(folder: Path) -> Path:
    files = _files(folder, "modelR_*.pth")
    home = _only({file.parent for file in files}, folder, "set of modelR_*.pth files", "its path as PATH")

    def epoch(file: Path) -> float:
        found = re.search(r"[0-9]+", file.stem)
        return int(found[0]) if found else float("inf")  # "latest"

    return max(home.glob("modelR_*.pth"), key=epoch)


def _files(folder: Path, pattern: str) -> list[Path]:
    """Not by `rglob`, which fails in a very deep folder."""
    return [folder / name for name in files_in(folder) if Path(name).match(pattern)]


def _only(candidates: Iterable[Path], folder: Path, what: str, option: str) -> Path:
    found = sorted(candidates)
    if len(found) != 1:
        count = f"more than one {what} ({found[0]}, {found[1]})" if found else f"no {what}"
        raise InputError(f"{folder} has {count}. Name the one to use: give {option}.")
    return found[0]


def _motion_weights(file: Path) -> dict[str, Tensor]:
    content = read_pickle(file)
    try:
        state = {}
        for name, value in unwrapped(content).items():
            head, dot, rest = name.partition(".")
            state[_NAMES.get(head, head) + dot + rest] = value
        state["to_step.weight"] = state["to_step.weight"].T  # the original multiplies from the right
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{file} does not hold motion weights. Give a modelR .pth file.") from None
    return state


def _array(file: Path) -> Tensor:
    try:
        return torch.from_numpy(np.atleast_1d(np.load(file, allow_pickle=False)).astype(np.float32))
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"Cannot read {file}: {error}. The motion only works with the PCA files that it was trained on."
        ) from None
