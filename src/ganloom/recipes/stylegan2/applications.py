"""The functions of StyleGAN2's tools: each calls the model, and names or saves what it returns."""

import io
from pathlib import Path

import numpy as np

from ganloom.base.files import is_done
from ganloom.base.progress import ProgressSink
from ganloom.data.items import is_path
from ganloom.media import save
from ganloom.recipes.stylegan2.finding import Matching
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.tools import Directions, Edit, Interpolate, Mix, Project, Vary
from ganloom.tools.declaring import Result
from ganloom.tools.outputs import picture_suffix
from ganloom.tools.paths import joined, new_numbered


def interpolate(model: StyleGAN2, request: Interpolate, progress: ProgressSink) -> Result:
    film = model.film(request)
    is_lossless = model.spec.palette and not (request.music or request.quality)
    suffix = ".webp" if is_lossless else None
    return Result(film.frames, fps=request.fps, length=film.length, notes=film.notes, suffix=suffix)


def directions(model: StyleGAN2, request: Directions, progress: ProgressSink) -> Result:
    return Result(model.directions(**dict(request)))


def edit(model: StyleGAN2, request: Edit, progress: ProgressSink) -> Result:
    picture, found = model.edited(request.picture, dict(request.direction), Matching.of(request))
    return Result(picture, notes=found.notes())


def mix(model: StyleGAN2, request: Mix, progress: ProgressSink) -> Result:
    return Result(model.mix(**dict(request)))


def project(model: StyleGAN2, request: Project, progress: ProgressSink) -> Result:
    picture, style = model.project(**dict(request))
    np.save(file := io.BytesIO(), style.numpy(), allow_pickle=False)
    return Result(picture, sidecars={".npy": file.getvalue()})


def vary(model: StyleGAN2, request: Vary, progress: ProgressSink) -> Result:
    stem = Path(request.picture).stem if is_path(request.picture) else "picture"
    name, suffix = f"{stem}-varied-{request.seed}", picture_suffix(request.format, model.value_scale)
    paths = new_numbered(request.out / name, request.count, suffix) if request.out else []
    variation, found = model.variations(request.picture, request.amount, Matching.of(request))
    notes = found.notes()
    numbers = progress.track(range(request.count), request.count, "varying", "picture")
    if not paths:
        return Result(map(variation, numbers), notes=notes)
    for number in numbers:
        if not is_done(paths[number], request.picture):
            save(variation(number), paths[number])
    return Result(files=joined([paths]), notes=notes)
