"""The functions of StyleGAN2's tools: each calls the model, and names or saves what it returns."""

import io
from pathlib import Path

import numpy as np

from ganloom.base.files import is_done
from ganloom.base.progress import ProgressSink
from ganloom.data.items import is_path
from ganloom.media import save
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.tools import Interpolate, Mix, Project, Vary
from ganloom.tools.declaring import Result
from ganloom.tools.outputs import picture_suffix
from ganloom.tools.paths import joined, new_numbered


def interpolate(model: StyleGAN2, request: Interpolate, progress: ProgressSink) -> Result:
    frames = model.interpolation(**request.model_dump(exclude={"fps"}))
    return Result(progress.track(frames, request.frames, "interpolating", "frame"), fps=request.fps)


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
    options = {key: value for key, value in request if key not in ("out", "count", "format")}
    variation, is_projected = model.variations(**options)
    notes = ["It is not a sample of these weights, so it was projected first."] if is_projected else []
    numbers = progress.track(range(request.count), request.count, "varying", "picture")
    if not paths:
        return Result(map(variation, numbers), notes=notes)
    for number in numbers:
        if not is_done(paths[number], request.picture):
            save(variation(number), paths[number])
    return Result(files=joined([paths]), notes=notes)
