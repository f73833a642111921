import pytest
import torch

import ganloom
from benchmarks import shapes
from benchmarks.shape_generator import CORNERS, untaught, write_generator
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from tests.support import draw_clips


def exact_drawing(model, styles, noise):
    """What a well taught generator draws, without the minutes of teaching."""
    rows = styles.flatten(0, 1).float()
    centres, nearness = rows[:, :2] * shapes.REACH / 1.5, (-4 * torch.cdist(rows[:, 2:4], CORNERS).square())
    numbers = torch.arange(len(CORNERS))[:, None].expand(-1, len(rows))
    outlines = torch.stack([shapes.cover(centres, number) for number in numbers], dim=1)
    cover = (outlines * nearness.softmax(1)[..., None, None]).sum(1, keepdim=True)
    return (2 * cover * rows[:, 4:7, None, None] - 1).unflatten(0, styles.shape[:2])


def test_the_judge_of_drawn_clips_passes_real_ones_alone():
    real = list(shapes.clips(8, 16))
    assert shapes.shares(real)["all three"] == 1
    fakes = (
        shapes.random_walks(8, 16),
        (clip[:1].expand_as(clip) for clip in real),
        (torch.cat([clip[:8], clip[8:].roll(1, dims=1)]) for clip in real),  # in another colour
    )
    assert [shapes.shares(clips)["all three"] for clips in fakes] == [0, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "shown"),
    [({}, shapes.USUAL), ({"domain": "cross"}, shapes.OTHERS)],
    ids=["in", "cross"],
)
def test_the_critics_alone_teach_shapes_to_glide(options, shown, tmp_path, monkeypatch):
    monkeypatch.setattr(MoCoGAN, "render", exact_drawing)
    shapes.write_clips(tmp_path / "clips", count=48, frames=16)
    image = write_generator(untaught(), shown, tmp_path / "image.safetensors")
    small = {"size": 16, "clips": {"frames": 8, "stride": 1}, "critic.width": 8, "steps": 600}
    model = ganloom.train(
        "mocogan-hd",
        tmp_path / "clips",
        tmp_path / "run",
        method="adversarial",
        preset="cpu",
        image_generator=image,
        **small | options,
    )
    learned = shapes.shares(model.stream(48))
    assert learned["keeps its look"] > 0.6
    assert learned["all three"] > 0.15  # about 0.4 by now, and 0 before training


@pytest.mark.slow
def test_a_ball_swings_as_in_its_clips_and_keeps_its_colour_for_long(tmp_path):
    options = {
        "method": "replay",
        "size": 16,
        "clips.frames": 6,
        "image": {
            "model": {"channel_max": 16, "latent": 16},
            "optim.examples": 3200,
            "fit.backbone": "random",
        },
        "model.state": 32,
        "critic.width": 8,
        "trace": {"steps": 300, "samples": 1024},
        "optim.steps": 30,
    }
    clips = draw_clips(tmp_path, count=4, length=48)
    model = ganloom.train("mocogan-hd", clips, tmp_path / "run", preset="cpu", **options)
    result = model.evaluate(backbone="none", count=64)
    assert 0.5 < result["change_per_frame"] / result["real_change_per_frame"] < 2
    for worse in ("frozen", "shuffled"):
        assert result["flow_frechet_distance"] < result[f"{worse}_flow_frechet_distance"] / 2
    colours = model.generate(4, frames=300).mean((3, 4))
    assert (colours[:, -1] - colours[:, 0]).abs().max() < 0.1  # yellow and blue are 0.3 apart
