"""How generated clips (frames, channels, height, width) compare with real ones, in looks and over time."""

from collections.abc import Iterable
from statistics import fmean
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.metrics.distances import frechet_distance
from ganloom.nets.backbones import FeatureMaps
from ganloom.recipes.mocogan_hd.flow_scores import flow_features, flow_scores

ROUNDING = 1e-5  # a share of a feature's size, below which a difference is none


def motion_statistics(clips: Iterable[Tensor]) -> dict[str, float]:
    """The mean change of a pixel, in 0..255, from frame to frame; and how much more it changes over three.

    That ratio is 1 for flicker and 3 for slow, steady motion.
    """
    return _summary([_changes(clip) for clip in clips])


def _changes(clip: Tensor) -> tuple[float, float]:
    one, three = (127.5 * float((clip[n:] - clip[:-n]).abs().mean()) for n in (1, min(3, len(clip) - 1)))
    return one, three


def _summary(changes: list[tuple[float, float]]) -> dict[str, float]:
    one, three = map(fmean, zip(*changes, strict=True))
    return {"change_per_frame": one, "three_frame_ratio": three / one if one else 0.0}


class _Measured(NamedTuple):
    features: dict[str, Tensor]  # (clips, 3, channels), of the clips as they are, frozen and shuffled
    statistics: dict[str, float]
    flow: list[Tensor]  # each clip's `flow_features`, if they were asked for


class ClipEvaluator:
    """A clip's features are three vectors over the channels of its frames' maps: their mean, and how much
    they change over one frame and over four. Each is scaled to vary by 1 among the real clips, so that time
    counts twice as much as looks. Without a backbone, the maps are the pixels of a 4×4 grid of tiles."""

    def __init__(self, real: Iterable[Tensor], backbone: FeatureMaps | None) -> None:
        self.backbone = backbone
        self.real = self._measure(real)
        features = self.real.features["as_is"]
        deviations, size = features.var(0).sum(1, keepdim=True).sqrt(), features.mean(0).norm().clamp(min=1)
        # In what the real clips all agree, their variation is no measure, and the features' own size serves.
        self.scales = deviations.where(deviations > ROUNDING * size, size)

    def distance(self, clips: Iterable[Tensor]) -> float:
        return self._between(
            self.real.features["as_is"], self._measure(clips, with_flow=False).features["as_is"]
        )

    def report(self, clips: Iterable[Tensor]) -> dict[str, Any]:
        ours, real = self._measure(clips), self.real.features["as_is"]
        middle = len(real) // 2
        halves = real[torch.randperm(len(real), generator=generator_for("halves"))].tensor_split([middle])
        return {
            "clip_frechet_distance": self._between(real, ours.features["as_is"]),
            **ours.statistics,
            **{f"real_{name}": value for name, value in self.real.statistics.items()},
            "real_halves_clip_frechet_distance": self._between(*halves),
            **{
                f"{whose}{kind}_clip_frechet_distance": self._between(real, measured.features[kind])
                for whose, measured in (("real_", self.real), ("", ours))
                for kind in ("frozen", "shuffled")
            },
            **flow_scores(torch.stack(self.real.flow), torch.stack(ours.flow)),
            "real_clips": len(real),
            "samples": len(ours.features["as_is"]),
        }

    def _between(self, first: Tensor, second: Tensor) -> float:
        return frechet_distance((first / self.scales).flatten(1), (second / self.scales).flatten(1))

    @torch.no_grad()
    def _measure(self, clips: Iterable[Tensor], with_flow: bool = True) -> _Measured:
        rows: dict[str, list[Tensor]] = {"as_is": [], "frozen": [], "shuffled": []}
        changes, contents, rng = [], [], generator_for("shuffled")
        flow: list[Tensor] = []
        for clip in clips:
            if with_flow:
                flow.append(flow_features(clip, seed=len(flow)))
            maps = self._maps(clip)
            rows["as_is"].append(_features(maps))
            rows["frozen"].append(_features(maps[:1].expand_as(maps)))
            rows["shuffled"].append(_features(maps[torch.randperm(len(maps), generator=rng)]))
            changes.append(_changes(clip))
            contents.append(maps.mean((2, 3)))
        content = torch.stack(contents)  # (clips, frames, channels)
        within, between = (content[:, 1:] - content[:, :1]).norm(dim=2).mean(), F.pdist(content[:, 0]).mean()
        statistics = _summary(changes)
        if between > ROUNDING * content.norm(dim=2).mean():  # or else all begin alike
            statistics["content_drift"] = float(within / between)
        return _Measured({kind: torch.stack(features) for kind, features in rows.items()}, statistics, flow)

    def _maps(self, clip: Tensor) -> Tensor:
        if self.backbone is not None:
            return self.backbone(clip)[-1].cpu()
        tiles = F.adaptive_avg_pool2d(clip, 32).unflatten(2, (4, 8)).unflatten(4, (4, 8))
        return tiles.transpose(3, 4).flatten(1, 3)


def _features(maps: Tensor) -> Tensor:
    changes = [(maps[lag:] - maps[:-lag]).abs() for lag in (1, min(4, len(maps) - 1))]
    return torch.stack([values.mean((0, 2, 3)) for values in (maps, *changes)])
