"""How a MoCoGAN-HD's clips compare with real ones, and with what a worse model would give."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import Tensor

from ganloom.backend.randomness import seeded
from ganloom.base.errors import InputError
from ganloom.base.progress import ProgressSink
from ganloom.nets.backbones import optional_maps
from ganloom.recipes.mocogan_hd.clip_scores import ClipEvaluator
from ganloom.recipes.mocogan_hd.clips import ClipSet, read_clips
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.mocogan_hd.tools import Evaluate
from ganloom.tools.declaring import Result


def evaluate(model: MoCoGAN, request: Evaluate, progress: ProgressSink) -> Result:
    features = optional_maps(request.backbone, request.backbone_weights, 2, model.device)
    count, seed, real = request.count, request.seed, _read(model, model.data_to_score(request.data))
    real.warn_of_skipped(request.strict)
    evaluator = ClipEvaluator(real.spread(count), features)

    def clips_of(drawing: MoCoGAN, title: str) -> Iterator[Tensor]:
        return progress.track(drawing.clips_to_score(count, seed), count, title, "clip")

    scores = evaluator.report(clips_of(model, "scoring")) | {
        "untrained_motion_clip_frechet_distance": evaluator.distance(
            clips_of(_untrained(model), "scoring untrained motion")
        ),
        "backbone": request.backbone,
        "window": f"{real.frames} frames of {real.shape[2]}×{real.shape[1]}, {real.stride} apart",
        "seed": seed,
    }
    return Result(scores=scores)


def _read(model: MoCoGAN, data: Path) -> ClipSet:
    spec = model.spec
    window: dict[str, Any] = spec.model_dump(include={"frames", "stride", "rate"})
    real = read_clips(data, spec.size, channels=min(3, spec.image.arch.channels), cache_bytes=0, **window)
    if len(real) < 4:
        raise InputError(f"{data} has {len(real)} windows, and scores need 4. Give more or longer clips.")
    return real


def _untrained(model: MoCoGAN) -> MoCoGAN:
    """The same pictures and basis, with the motion network as training finds it."""
    with seeded("untrained"):
        other = MoCoGAN(model.spec)
    other.image = model.image
    other.motion.load_state_dict(dict(model.motion.named_buffers()), strict=False)
    return other.to(model.device)
