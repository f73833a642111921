"""The functions of StyleGAN2's tools."""

import io

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ganloom.config.settings import Settings
from ganloom.data.in_memory import as_path, is_path
from ganloom.data.pictures import read_pictures
from ganloom.errors import InputError, require_range
from ganloom.media.pictures import contact_sheet, cover, read_picture, to_pil, with_channels
from ganloom.nets.backbones import optional_maps
from ganloom.progress import ProgressSink
from ganloom.randomness import generator_for
from ganloom.recipes.stylegan2 import projection
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.tools import Evaluate, Interpolate, Mix, Project, Styled
from ganloom.tools.declaring import Result


def interpolate(model: StyleGAN2, request: Interpolate, progress: ProgressSink) -> Result:
    """A loop through the seed's first samples, along a Catmull-Rom curve in w."""
    stops, frames = request.stops, request.frames
    require_range("frames", frames, stops)
    styles = _sampled_styles(model, stops, request)

    def frame(number: int) -> Image.Image:
        index, remainder = divmod(number * stops, frames)
        t = remainder / frames
        weights = (-t * (1 - t) ** 2, 2 - 5 * t**2 + 3 * t**3, t + 4 * t**2 - 3 * t**3, -(t**2) * (1 - t))
        parts = [weight / 2 * styles[(index + n - 1) % stops] for n, weight in enumerate(weights)]
        return to_pil(model.picture_of(torch.stack(parts).sum(0)))

    return Result(
        map(frame, progress.track(range(frames), frames, "interpolating", "frame")), fps=request.fps
    )


def mix(model: StyleGAN2, request: Mix, progress: ProgressSink) -> Result:
    if model.generator.num_styles == 1:
        raise InputError(
            "This model's generator takes one latent for all its layers, so it has no styles to mix."
        )
    styles = _sampled_styles(model, request.rows + request.columns, request)
    rows, columns = styles.split([request.rows, request.columns])
    cut, cells = round(request.split * model.generator.num_styles), list(map(model.picture_of, columns))
    for coarse in rows:
        cells += [model.picture_of(torch.cat([coarse[:cut], fine[cut:]])) for fine in (coarse, *columns)]
    return Result(to_pil(contact_sheet(torch.stack([torch.ones_like(cells[0]), *cells]), len(columns) + 1)))


def project(model: StyleGAN2, request: Project, progress: ProgressSink) -> Result:
    """The backbone "none" compares pixels only."""
    arch, random = model.spec.arch, generator_for(request.seed, "project")
    target = cover(with_channels(read_picture(request.picture), arch.channels), (arch.height, arch.width))
    features = optional_maps(request.backbone, request.backbone_weights, 3, model.device)
    with torch.no_grad():
        examples = model.styles(random, 2048, 1.0, request.label)[:, 0]
    style = projection.project(
        model.generator, target.to(model.device), examples, features, request.steps, random
    )
    np.save(file := io.BytesIO(), style.cpu().numpy(), allow_pickle=False)
    return Result(model.render(style), sidecars={".npy": file.getvalue()})


def evaluate(model: StyleGAN2, request: Evaluate, progress: ProgressSink) -> Result:
    arch, data = model.spec.arch, request.data
    data = model.data_to_score(data) if data is None or is_path(data) else data
    with as_path(
        data, "pictures", Settings(size=max(arch.height, arch.width), strict=request.strict)
    ) as path:
        pictures = read_pictures(path, (arch.height, arch.width), channels=arch.channels, cache_bytes=0)
        pictures.warn_of_skipped(request.strict)
        evaluator = model.evaluator(pictures, request.backbone, request.backbone_weights)
    report = evaluator.report(evaluator.embed(model.batches(request.count, request.seed, request.truncation)))
    return Result(scores=report | {"seed": request.seed, "truncation": request.truncation})


@torch.no_grad()
def _sampled_styles(model: StyleGAN2, count: int, request: Styled) -> Tensor:
    """Those of `sample(count, seed)`."""
    draws = (generator_for(request.seed, "sample", index) for index in range(count))
    return torch.cat([model.styles(random, 1, request.truncation, request.label) for random in draws])
