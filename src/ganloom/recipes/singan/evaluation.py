"""How like its photo a SinGAN's samples are, and how varied."""

from functools import partial
from typing import Any

from ganloom.base.progress import ProgressSink
from ganloom.media.pictures import as_saved
from ganloom.media.resize import size_of
from ganloom.nets.backbones import InceptionStem, optional_inception, optional_maps
from ganloom.recipes.singan.model import SinGAN
from ganloom.recipes.singan.scores import rmse, score_large_samples, score_samples
from ganloom.recipes.singan.tools import Evaluate
from ganloom.tools.declaring import Result


def evaluate(model: SinGAN, request: Evaluate, progress: ProgressSink) -> Result:
    """With the backbone "none" or its weights given, nothing is downloaded, so SIFID needs its weights."""
    count, seed, data = request.count, request.seed, request.data
    real = as_saved(model.small_photo("evaluate without --data") if data is None else model.fit(data))
    detail = model.detail_if(request.full_size, request.photo)
    features = optional_maps(request.backbone, request.backbone_weights, 1, model.device)
    may_download = features is not None and request.backbone_weights is None
    inception = optional_inception(may_download, request.inception_weights, model.device)
    inception = inception if min(size_of(real)) >= InceptionStem.SMALLEST else None
    stream = partial(model.stream, count, seed, variety=request.variety)
    samples = list(map(as_saved, progress.track(stream(), count, "drawing", "sample")))
    scores: dict[str, Any] = score_samples(real, samples, features, inception)
    if model.spec.has_reconstruction:
        scores["reconstruction_rmse"] = rmse(model.reconstruction(), real)
    if detail:
        large = progress.track(stream(full_size=True, photo=detail), count, "scoring", "picture")
        found = score_large_samples(detail.photo.cpu(), large, size_of(real), inception)
        scores |= {f"full_size_{name}": value for name, value in found.items()}
    protocol = {"samples": count, "seed": seed, "width": real.shape[2], "height": real.shape[1]}
    return Result(scores=scores | {"backbone": request.backbone} | protocol)
