"""How clips (frames, channels, height, width) in −1..1 move, whatever they look like."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.media.flow import gaussian_blur, optical_flow, sides_of
from ganloom.metrics.distances import frechet_distance

SIDE = 32  # pixels on the longer side at which flow is found: finer detail is looks, and noise
STILL = 0.004  # pixels a frame. Slower motion counts as none, so that logarithms stay finite
LAGS = (1, 2, 4)  # frames, over which the flow is compared with itself


class FlowEvaluator:
    """The Fréchet distance between features of Lucas-Kanade optical flow, in real clips and in others.

    The features are a clip's speeds and acceleration, as logarithms, its direction, and how long it keeps
    that. They are not scaled by the real clips, which may all move alike.
    """

    def __init__(self, real: Iterable[Tensor]) -> None:
        self.real = _measure(real, least=4)  # two for each half

    def distance(self, clips: Iterable[Tensor]) -> float:
        return self.report(clips)["flow_frechet_distance"]

    def report(self, clips: Iterable[Tensor]) -> dict[str, float]:
        """The distance, with its floor, and with what frozen and shuffled frames would score."""
        return flow_scores(self.real, _measure(clips, least=2))


def _measure(clips: Iterable[Tensor], least: int) -> Tensor:
    rows = [flow_features(clip, number) for number, clip in enumerate(clips)]
    if len(rows) < least:
        raise InputError(f"The flow's distance needs {least} clips, and has {len(rows)}. Give more.")
    return torch.stack(rows)


def flow_scores(real: Tensor, ours: Tensor) -> dict[str, float]:
    """Of two stacks of `flow_features`."""
    target = real[:, 0]
    halves = target[torch.randperm(len(target), generator=generator_for("halves"))].tensor_split(2)
    return {
        "flow_frechet_distance": frechet_distance(target, ours[:, 0]),
        "real_halves_flow_frechet_distance": frechet_distance(*halves),
        **{
            f"{whose}{kind}_flow_frechet_distance": frechet_distance(target, features[:, row])
            for whose, features in (("real_", real), ("", ours))
            for row, kind in enumerate(("frozen", "shuffled"), 1)
        },
    }


def flow_features(clip: Tensor, seed: int) -> Tensor:
    """(3, features): of the clip as it is, frozen, and shuffled by `seed`."""
    if clip.ndim != 4 or len(clip) < 2:
        raise InputError(
            f"A clip of shape {tuple(clip.shape)} has no flow. "
            "Give (frames, channels, height, width), with at least two frames."
        )
    size = [max(1, round(side * SIDE / max(clip.shape[2:]))) for side in clip.shape[2:]]
    clip = F.interpolate(clip.detach().cpu().float(), size, mode="bilinear", antialias=True)
    clip = gaussian_blur(clip, 0.7)
    flow, order = flow_in_pixels(clip), torch.randperm(len(clip), generator=generator_for("shuffled", seed))
    return torch.stack([_features(f) for f in (flow, torch.zeros_like(flow), flow_in_pixels(clip[order]))])


def _features(flow: Tensor) -> Tensor:
    energy = flow.square().mean((2, 3))  # (steps, 2), in squared pixels a frame
    slow_to_fast = energy.sum(1).quantile(torch.tensor([0.2, 0.5, 0.8]))
    lagged = [(flow[lag:], flow[: len(flow) - lag]) for lag in (min(lag, len(flow) - 1) for lag in LAGS)]
    acceleration = torch.sub(*lagged[0]).square().sum(1).mean()
    sizes = (torch.cat([energy.mean(0), slow_to_fast, acceleration[None]]).sqrt() + STILL).log()
    total = energy.sum(1).mean() + STILL**2
    direction = flow.mean((0, 2, 3)) / total.sqrt()
    persistence = torch.stack([(later * earlier).sum(1).mean() for later, earlier in lagged]) / total
    # The last two lie in about −1..1. Doubled, they vary among real clips as much as the logarithms do.
    return torch.cat([sizes, 2 * direction, 2 * persistence])


def flow_in_pixels(clip: Tensor) -> Tensor:
    """From each frame to the next: (frames − 1, 2, height, width), rightwards and downwards."""
    flow = optical_flow(clip[:-1], clip[1:])
    return flow * sides_of(flow)
