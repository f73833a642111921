"""How a MoCoGAN-HD's clips compare with real ones, and with what a worse model would give."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.base.progress import current_sink
from ganloom.data.thumbnails import as_rows, shrunk
from ganloom.metrics.membership import PIXEL_SIDE, distances_to, membership_by_distance
from ganloom.nets.backbones import FeatureMaps
from ganloom.recipes.mocogan_hd.clip_scores import ClipEvaluator
from ganloom.recipes.mocogan_hd.clips import ClipSet
from ganloom.recipes.mocogan_hd.frames import GLIMPSES, Glimpses

FEWEST_WINDOWS = 4  # that scores need
MOST_CLIPS, MOST_SAMPLES = 500, 512  # of each kind, for membership


def compare_clips(
    data: ClipSet,
    ours: Iterable[Tensor],
    untrained: Iterable[Tensor],
    count: int,
    features: FeatureMaps | None,
) -> dict[str, Any]:
    """`untrained` are the control: clips of the same generator, moved by a network with its first weights."""
    real, which = _to_score_against(data)
    evaluator, track = ClipEvaluator(real.spread(count), features), current_sink().track
    thumbnails: list[Tensor] = []

    def noted(clips: Iterable[Tensor]) -> Iterator[Tensor]:
        for clip in clips:
            if len(thumbnails) < MOST_SAMPLES:
                thumbnails.append(shrunk([clip], PIXEL_SIDE))
            yield clip

    scores = evaluator.report(noted(track(ours, count, "scoring", "clip")))
    control = evaluator.distance(track(untrained, count, "scoring untrained motion", "clip"))
    return (
        scores
        | {"untrained_motion_clip_frechet_distance": control}
        | clip_membership(data, torch.cat(thumbnails), features)
        | {"window": f"{real.frames} frames of {real.shape[2]}×{real.shape[1]}, {real.stride} apart"}
        | {"scored_on": which}
    )


def _to_score_against(data: ClipSet) -> tuple[ClipSet, str]:
    real, which = data.held_out_part(), "held-out clips"
    if len(real) < FEWEST_WINDOWS:
        real = data
        which = "the training clips, since too few are held out" if data.held_out else "all clips in the data"
    if len(real) < FEWEST_WINDOWS:
        raise InputError(
            f"{data.source.path} has {len(real)} windows, and scores need {FEWEST_WINDOWS}. Give more clips."
        )
    real.require_variety(data.source.path)
    return real, which


@torch.no_grad()
def clip_membership(data: ClipSet, frames: Tensor, features: FeatureMaps | None) -> dict[str, float]:
    """A clip's distance is the mean, over a few of its frames, of that to the nearest of `frames`.

    Those are thumbnails of the samples. Whole clips are counted, since one's frames are not independent.
    """
    if min(len(data.clips), len(data.held_out)) < 2:
        return {}
    spaces: dict[str, Callable[[Tensor], Tensor]] = {"pixels": as_rows}
    if features:
        spaces["features"] = lambda small: torch.cat(
            [features(part / 127.5 - 1)[-1].flatten(1).cpu() for part in small.split(256)]
        )
    parts = (Glimpses(part).some(MOST_CLIPS) for part in (data, data.held_out_part()))
    real = [shrunk(part.batches(), PIXEL_SIDE).unflatten(1, (GLIMPSES, -1)).flatten(0, 1) for part in parts]
    scores: dict[str, float] = {}
    for name, rows_of in spaces.items():
        samples = rows_of(frames)
        distances = (distances_to(samples, rows_of(own)).view(-1, GLIMPSES).mean(1) for own in real)
        scores |= membership_by_distance(*distances).as_scores(f"membership_in_{name}")
    return scores
