"""The functions of StyleGAN2's tools: each calls the model, and names or saves what it returns."""

import io
import zlib
from pathlib import Path

import numpy as np

from ganloom.base.files import is_done
from ganloom.base.progress import ProgressSink
from ganloom.data.items import is_path
from ganloom.media import save
from ganloom.recipes.stylegan2.finding import Found, Matching
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.redrawing import Redrawing
from ganloom.recipes.stylegan2.tools import Directions, Edit, Interpolate, Mix, Project, Sample, Vary
from ganloom.tools.declaring import Result
from ganloom.tools.outputs import picture_suffix
from ganloom.tools.paths import joined, new_numbered

LONGEST_STEM = 120  # bytes


def interpolate(model: StyleGAN2, request: Interpolate, progress: ProgressSink) -> Result:
    film = model.film(request)
    is_lossless = model.spec.palette and not (request.music or request.quality)
    suffix = ".webp" if is_lossless else None
    return Result(film.frames, fps=request.fps, length=film.length, notes=film.notes, suffix=suffix)


def directions(model: StyleGAN2, request: Directions, progress: ProgressSink) -> Result:
    return Result(model.directions(**dict(request)))


def edit(model: StyleGAN2, request: Edit, progress: ProgressSink) -> Result:
    if request.picture is None:  # as `sample` draws it, so that it is no copy
        first = next(Redrawing(model, Sample(out=Path(), seed=request.seed), [request.label]).samples([0]))
        found = Found(first.drawn, "recorded")
    else:
        found = model.find(request.picture, Matching.of(request))
    return Result(model.edited(found.drawn, dict(request.direction), request.truncation), notes=found.notes())


def mix(model: StyleGAN2, request: Mix, progress: ProgressSink) -> Result:
    return Result(model.mix(**dict(request)))


def project(model: StyleGAN2, request: Project, progress: ProgressSink) -> Result:
    picture, style = model.project(**dict(request))
    np.save(file := io.BytesIO(), style.numpy(), allow_pickle=False)
    return Result(picture, sidecars={".npy": file.getvalue()})


def vary(model: StyleGAN2, request: Vary, progress: ProgressSink) -> Result:
    stem = Path(request.picture).stem if is_path(request.picture) else "picture"
    if len(stem.encode(errors="replace")) > LONGEST_STEM:  # each generation of variations adds to it
        stem = f"{stem[: LONGEST_STEM // 4]}-{zlib.crc32(stem.encode(errors='replace')):08x}"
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
