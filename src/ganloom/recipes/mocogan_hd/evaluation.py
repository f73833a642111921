"""How a MoCoGAN-HD's clips compare with real ones, and with what a worse model would give."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.base.progress import current_sink
from ganloom.nets.backbones import optional_maps
from ganloom.recipes.mocogan_hd.clip_scores import ClipEvaluator
from ganloom.recipes.mocogan_hd.clips import ClipSet, read_clips

if TYPE_CHECKING:
    from ganloom.recipes.mocogan_hd.model import MoCoGAN


def evaluate(
    model: "MoCoGAN",
    data: str | Path | None,
    count: int,
    seed: int,
    backbone: str,
    weights: str | Path | None,
    strict: bool,
) -> dict[str, Any]:
    features = optional_maps(backbone, weights, 2, model.device)
    real = _read(model, model.data_to_score(data))
    real.warn_of_skipped(strict)
    evaluator = ClipEvaluator(real.spread(count), features)

    def clips_of(drawing: "MoCoGAN", title: str) -> Iterator[Tensor]:
        return current_sink().track(drawing.clips_to_score(count, seed), count, title, "clip")

    return evaluator.report(clips_of(model, "scoring")) | {
        "untrained_motion_clip_frechet_distance": evaluator.distance(
            clips_of(model.with_untrained_motion(), "scoring untrained motion")
        ),
        "backbone": backbone,
        "window": f"{real.frames} frames of {real.shape[2]}×{real.shape[1]}, {real.stride} apart",
        "seed": seed,
    }


def _read(model: "MoCoGAN", data: Path) -> ClipSet:
    spec = model.spec
    window: dict[str, Any] = spec.model_dump(include={"frames", "stride", "rate"})
    real = read_clips(data, spec.size, channels=min(3, spec.image.arch.channels), cache_bytes=0, **window)
    if len(real) < 4:
        raise InputError(f"{data} has {len(real)} windows, and scores need 4. Give more or longer clips.")
    return real
