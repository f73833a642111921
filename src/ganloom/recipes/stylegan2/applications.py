"""The functions of StyleGAN2's tools."""

import io
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError, class_number
from ganloom.base.files import is_done
from ganloom.base.progress import ProgressSink
from ganloom.data.in_memory import is_path
from ganloom.media import save
from ganloom.media.pictures import (
    PictureLike,
    cover,
    opaque,
    read_picture,
    record_of,
    to_pil,
    with_channels,
)
from ganloom.media.resize import size_of
from ganloom.nets.backbones import optional_maps
from ganloom.recipes.stylegan2 import projection
from ganloom.recipes.stylegan2.model import Drawn, StyleGAN2
from ganloom.recipes.stylegan2.tools import Interpolate, Mix, Project, Styled, Vary
from ganloom.tools.declaring import Result
from ganloom.tools.paths import joined, new_numbered
from ganloom.tools.sheets import filled_sheet

CANDIDATES, FEWEST_CANDIDATES = 2048, 64  # random styles: to start a projection, and to move towards
EDITED = 0.08  # a mean difference in −1..1, above what saving and resizing do


def interpolate(model: StyleGAN2, request: Interpolate, progress: ProgressSink) -> Result:
    """A loop through the seed's first samples, along a Catmull-Rom curve in w."""
    stops, frames = request.stops, request.frames
    style = lru_cache(8)(partial(_sampled_style, model, request))
    style(0)  # frames are drawn later, and a wrong label is to be refused now

    def frame(number: int) -> Image.Image:
        index, remainder = divmod(number * stops, frames)
        t = remainder / frames
        weights = (-t * (1 - t) ** 2, 2 - 5 * t**2 + 3 * t**3, t + 4 * t**2 - 3 * t**3, -(t**2) * (1 - t))
        parts = [weight / 2 * style((index + n - 1) % stops) for n, weight in enumerate(weights)]
        return to_pil(model.picture_of(torch.stack(parts).sum(0)))

    return Result(
        map(frame, progress.track(range(frames), frames, "interpolating", "frame")), fps=request.fps
    )


def mix(model: StyleGAN2, request: Mix, progress: ProgressSink) -> Result:
    if model.generator.num_styles == 1:
        raise InputError(
            "This model's generator takes one latent for all its layers, so it has no styles to mix."
        )
    styles = [_sampled_style(model, request, index) for index in range(request.rows + request.columns)]
    rows, columns = styles[: request.rows], styles[request.rows :]
    cut, count = round(request.split * model.generator.num_styles), (len(rows) + 1) * (len(columns) + 1)

    def cells() -> Iterator[Tensor]:
        yield torch.ones_like(model.picture_of(columns[0]))
        yield from map(model.picture_of, columns)
        for coarse in rows:
            yield from (
                model.picture_of(torch.cat([coarse[:cut], fine[cut:]])) for fine in (coarse, *columns)
            )

    pictures = progress.track(cells(), count, "mixing", "picture")
    return Result(
        to_pil(filled_sheet(pictures, count, columns=len(columns) + 1, options="--rows or --columns"))
    )


def project(model: StyleGAN2, request: Project, progress: ProgressSink) -> Result:
    drawn = projected(model, request)
    np.save(file := io.BytesIO(), np.array(drawn.style, np.float32), allow_pickle=False)
    return Result(model.redraw(drawn), sidecars={".npy": file.getvalue()})


def projected(model: StyleGAN2, request: Project | Vary) -> Drawn:
    """The backbone "none" compares pixels only."""
    arch, rng = model.spec.arch, generator_for(request.seed, "project")
    target = cover(with_channels(read_picture(request.picture), arch.channels), (arch.height, arch.width))
    features = optional_maps(request.backbone, request.backbone_weights, 3, model.device)
    with torch.no_grad():
        examples = model.styles(rng, CANDIDATES, 1.0, request.label)[:, 0]
    style = projection.project(
        model.generator, target.to(model.device), examples, features, request.steps, rng
    )
    return Drawn(model=model.checksum(), label=request.label, noise="stored", style=style.tolist())


def vary(model: StyleGAN2, request: Vary, progress: ProgressSink) -> Result:
    """Each relative lies `amount` of the way to a random style. The less, the nearer that style."""
    stem = Path(request.picture).stem if is_path(request.picture) else "picture"
    name, suffix = f"{stem}-varied-{request.seed}", f".{request.format or 'png'}"
    paths = new_numbered(request.out / name, request.count, suffix) if request.out else []
    if request.label is not None:
        class_number(request.label, model.spec.class_names)
    read_picture(request.picture)
    drawn = _recorded(model, request.picture)
    notes = [] if drawn else ["It is not a sample of these weights, so it was projected first."]
    drawn = drawn or projected(model, request)
    with torch.no_grad():
        own = model.styles(
            generator_for(drawn.seed, "sample", drawn.index), 1, drawn.truncation, drawn.label
        )[0, 0]
        own = own.new_tensor(drawn.style) if drawn.style else own
        rng, label = generator_for(request.seed, "vary"), request.label or drawn.label
        others = model.styles(rng, CANDIDATES, drawn.truncation, label)[:, 0]
    near = (
        (others - own).norm(dim=1).argsort()[: max(FEWEST_CANDIDATES, round(request.amount**3 * CANDIDATES))]
    )
    order = near[torch.randperm(len(near), generator=rng).to(near.device)]

    def relative(number: int) -> Image.Image:
        laps, place = divmod(number, len(order))
        goal = others[order[place]].lerp(others[order[(place + 1) % len(order)]], laps / (laps + 1))
        return model.redraw(
            drawn.model_copy(update={"style": own.lerp(goal, request.amount).tolist(), "label": label})
        )

    numbers = progress.track(range(request.count), request.count, "varying", "picture")
    if not paths:
        return Result(map(relative, numbers), notes=notes)
    for number in numbers:
        if not is_done(paths[number], request.picture):
            save(relative(number), paths[number])
    return Result(files=joined([paths]), notes=notes)


def _recorded(model: StyleGAN2, picture: PictureLike) -> Drawn | None:
    """None unless the record still gives this picture: an editor may have kept it."""
    with suppress(ValueError, RuntimeError):
        drawn = Drawn(**record_of(picture))
        if drawn.model == model.checksum():
            ours, theirs = (opaque(read_picture(one), 3) for one in (model.redraw(drawn), picture))
            return drawn if (ours - cover(theirs, size_of(ours))).abs().mean() < EDITED else None
    return None


@torch.no_grad()
def _sampled_style(model: StyleGAN2, request: Styled, index: int) -> Tensor:
    """That of the seed's sample `index`."""
    return model.styles(generator_for(request.seed, "sample", index), 1, request.truncation, request.label)[0]
