"""How a MoCoGAN-HD's clips compare with real ones, and with what a worse model would give."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor

from ganloom.base.progress import current_sink
from ganloom.nets.backbones import FeatureMaps
from ganloom.recipes.mocogan_hd.clip_scores import ClipEvaluator
from ganloom.recipes.mocogan_hd.clips import ClipSet


def compare_clips(
    real: ClipSet,
    ours: Iterable[Tensor],
    untrained: Iterable[Tensor],
    count: int,
    features: FeatureMaps | None,
) -> dict[str, Any]:
    """`untrained` are the control: clips of the same generator, moved by a network with its first weights."""
    evaluator, track = ClipEvaluator(real.spread(count), features), current_sink().track
    return evaluator.report(track(ours, count, "scoring", "clip")) | {
        "untrained_motion_clip_frechet_distance": evaluator.distance(
            track(untrained, count, "scoring untrained motion", "clip")
        ),
        "window": f"{real.frames} frames of {real.shape[2]}×{real.shape[1]}, {real.stride} apart",
    }
