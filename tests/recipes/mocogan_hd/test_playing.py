import math
from itertools import count, islice

import av
import pytest
import torch

import ganloom
from ganloom.cli import main
from ganloom.media.pictures import read_picture
from ganloom.recipes.mocogan_hd import paths


@pytest.fixture
def model(video_run):
    """Its motion always pushes the same way."""
    model = ganloom.load(video_run)
    model.motion.to_step.bias.fill_(0.5)
    return model


def circle(period):
    return (torch.tensor([math.cos(t := 2 * math.pi * n / period), math.sin(t)]) for n in count())


def test_a_long_clip_strays_no_further_than_short_ones_do(model):
    first = model.image.styles(torch.Generator().manual_seed(0), 1)[0, 0]
    walk = paths.walk(model.motion, first, torch.Generator().manual_seed(0), 4, model._max_offsets)
    distances = (torch.stack(list(islice(walk, 200))) - first).norm(dim=1)
    assert 0 < distances[3] <= distances[-1] < 1.5 * distances[3]


def test_frames_are_drawn_when_they_are_asked_for(model):
    (clip,) = model.stream_frames(frames=10**9)
    torch.testing.assert_close(torch.stack(list(islice(clip, 4))), model.generate()[0], rtol=0, atol=1e-4)


def test_a_loop_takes_a_whole_cycle_or_else_goes_out_and_back():
    fitted = torch.stack(list(paths.looped(circle(20), 16)))
    torch.testing.assert_close(fitted, torch.stack(list(islice(circle(16), 17))), rtol=0, atol=0.02)
    for frames, expected in ((6, [0, 1, 2, 3, 2, 1, 0]), (5, [0, 1, 2, 1.5, 0.5, 0])):
        line = (torch.tensor([float(n)]) for n in count())
        assert torch.cat(list(paths.looped(line, frames))).tolist() == expected


@pytest.mark.parametrize(("frames", "between"), [(2, 0), (9, 0), (8, 2)])
def test_a_looped_clip_ends_a_step_before_its_start(model, frames, between):
    (clip,) = model.generate(frames=frames, interpolate=between, loop=True)
    assert len(clip) == frames * (between + 1)
    steps = (clip - clip.roll(1, 0)).abs().mean((1, 2, 3))
    assert 0 < steps[0] <= 1.01 * steps[1:].max()


def test_animate_starts_from_the_projection_of_a_picture(model, video_run, tmp_path, capsys):
    model.image.sample(seed=3)[0].save(picture := tmp_path / "mine.png")
    quick = {"steps": 20, "backbone": "none"}
    frames = model.animate(picture, frames=5, **quick)
    first, projected = read_picture(frames[0]), read_picture(model.image.project(picture, **quick)[0])
    assert (first - projected).abs().max() < 0.01 < (first - read_picture(frames[-1])).abs().max()
    command = ["mocogan-hd", "animate", str(video_run), str(picture), "--steps=2", "--backbone=none"]
    assert main([*command, "--frames=6", "--loop", f"--out={tmp_path / 'mine.mp4'}"]) == 0
    with av.open(tmp_path / "mine.mp4") as file:
        assert (file.streams.video[0].frames, file.streams.video[0].average_rate) == (6, 12.5)
    for flag in ("--frames=0", "--interpolate=-1"):
        assert main([*command, flag, f"--out={tmp_path / 'bad.mp4'}"]) == 2
        assert flag[2:8] in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"frames": 1}, {"interpolate": -1}, {"frames": 900_000, "loop": True}])
def test_animate_refuses_an_impossible_length_before_it_projects(model, options):
    with pytest.raises(ganloom.InputError, match=next(iter(options))):
        model.animate("nowhere.png", **options)


def test_the_picture_tools_take_a_video_model(model, video_run):
    assert ganloom.run_tool("stylegan2 mix", video_run).content == model.image.mix()
    assert list(
        ganloom.run_tool("stylegan2 interpolate", model, frames=6).content
    ) == model.image.interpolate(frames=6)
    picture, quick = model.image.sample()[0], {"steps": 2, "backbone": "none"}
    projected = ganloom.run_tool("stylegan2 project", video_run, picture=picture, **quick).content
    assert projected.tobytes() == model.image.project(picture, **quick)[0].tobytes()
