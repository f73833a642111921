import pytest
import torch
import torch.nn.functional as F

from ganloom.base.errors import InputError
from ganloom.recipes.mocogan_hd.clip_scores import ClipEvaluator
from ganloom.recipes.mocogan_hd.flow_scores import FlowEvaluator, flow_in_pixels


def discs(count, seed, speed=1.0, jitter=0.0):
    """Clips of a soft disc that circles, at about a pixel a frame."""
    rng, x = torch.Generator().manual_seed(seed), torch.arange(32.0)
    for _ in range(count):
        phase, pace, *colour = torch.rand(5, generator=rng)
        angle = 6.3 * phase + speed * (0.12 + 0.04 * pace) * torch.arange(8.0)
        centre = 16 + 7 * torch.stack([angle.cos(), angle.sin()]) + jitter * torch.randn(2, 8, generator=rng)
        across, down = centre.view(2, 8, 1, 1, 1)
        disc = (5 - torch.hypot(x - across, x[:, None] - down)).sigmoid()
        yield disc * (1 + torch.tensor(colour)).view(3, 1, 1) - 1


@pytest.fixture(scope="module")
def evaluator():
    return FlowEvaluator(discs(16, 0))


@pytest.mark.parametrize("shift", [(1, 0), (0, -1), (3, 2)])
def test_the_flow_of_a_sliding_picture_is_its_shift(shift):
    noise = torch.randn(1, 3, 10, 10, generator=torch.Generator().manual_seed(0))
    picture = F.interpolate(noise, 48, mode="bicubic")[0]
    flow = flow_in_pixels(torch.stack([picture, picture.roll(shift, (2, 1))])[..., 8:40, 8:40])
    assert flow[0, :, 8:24, 8:24].mean((1, 2)).tolist() == pytest.approx(shift, rel=0.25, abs=0.05)


def test_looks_hardly_count(evaluator):
    floor = evaluator.report(discs(2, 1))["real_halves_flow_frechet_distance"]
    grain = 0.03 * torch.randn(3, 32, 32, generator=torch.Generator().manual_seed(0))
    for changed in (
        lambda clip: -0.5 * clip.flip(1),
        lambda clip: F.avg_pool2d(clip, 3, 1, 1, count_include_pad=False),
        lambda clip: clip + grain,
    ):
        assert evaluator.distance(map(changed, discs(16, 0))) < floor


def test_wrong_motion_is_far_above_the_floor(evaluator):
    report = evaluator.report(discs(16, 1))
    floor = max(report.pop("flow_frechet_distance"), report.pop("real_halves_flow_frechet_distance"))
    report["slow"] = evaluator.distance(discs(8, 1, speed=0.5))
    report["jittering"] = evaluator.distance(discs(8, 1, jitter=0.7))
    assert len(report) == 6 and min(report.values()) > 5 * floor


@pytest.mark.parametrize("shape", [(2, 1, 8, 8), (3, 3, 1, 40)])
def test_the_clips_report_has_the_same_scores_even_of_tiny_clips(shape):
    real, ours = torch.rand(2, 4, *shape, generator=torch.Generator().manual_seed(0))
    scores = FlowEvaluator(real).report(ours)
    assert scores.items() <= ClipEvaluator(iter(real), None).report(iter(ours)).items()
    assert all(0 < value < 1000 for value in scores.values())


def test_too_little_to_score_is_refused():
    with pytest.raises(InputError, match="needs 4 clips, and has 3"):
        FlowEvaluator(discs(3, 0))
    with pytest.raises(InputError, match="at least two frames"):
        FlowEvaluator(torch.zeros(4, 1, 3, 8, 8))
