import pytest
import torch

from ganloom.nets.backbones import FeatureMaps
from ganloom.recipes.mocogan_hd.clip_scores import ClipEvaluator, motion_statistics


def waves(count, seed, speed=0.15):
    rng, x = torch.Generator().manual_seed(seed), torch.arange(32.0)
    for _ in range(count):
        phase, pace, height = torch.rand(3, generator=rng)
        time = torch.arange(8.0).view(-1, 1, 1, 1)
        yield ((0.3 + 0.7 * height) * (0.3 * x + 6 * phase + speed * (1 + pace) * time).sin()).expand(
            -1, 3, 32, -1
        )


def test_steady_motion_and_flicker_have_their_known_ratios():
    ramp = torch.arange(8.0).view(-1, 1, 1, 1) / 127.5
    assert motion_statistics([ramp]) == pytest.approx({"change_per_frame": 1, "three_frame_ratio": 3})
    flicker = torch.rand(16, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    assert motion_statistics([flicker])["three_frame_ratio"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("has_backbone", [False, True])
def test_the_distance_sees_time(small_backbone, has_backbone):
    evaluator = ClipEvaluator(waves(40, 0), FeatureMaps(*small_backbone, stages=2) if has_backbone else None)
    report = evaluator.report(waves(40, 1))
    for worse in ("real_frozen", "real_shuffled", "frozen", "shuffled"):
        assert report[f"{worse}_clip_frechet_distance"] > 3 * report["clip_frechet_distance"]
    assert evaluator.distance(waves(40, 1, speed=0.6)) > 3 * report["clip_frechet_distance"]


def test_content_drift_is_zero_for_still_clips_and_one_for_unrelated_frames():
    evaluator, frames = ClipEvaluator(waves(8, 0), None), torch.stack([clip[0] for clip in waves(160, 1)])
    assert evaluator.report(waves(8, 1, speed=0))["content_drift"] == 0
    assert evaluator.report(frames.split(8))["content_drift"] == pytest.approx(1, abs=0.2)
