import json

import av
import pytest
import torch
from PIL import Image

import ganloom
from ganloom.cli import main


@pytest.fixture
def model(video_run):
    """With livelier motion than twelve steps give, and with spatial noise that shows."""
    model = ganloom.load(video_run)
    model.motion.to_step.weight *= 50
    for conv in model.image.generator.convs:
        conv.noise_strength.fill_(0.3)
    return model


def assert_close(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=1e-4)


def test_the_first_frame_is_the_image_generators_sample(model):
    assert_close(model.generate(3, seed=4)[:, 0], model.image.generate(3, seed=4))


def test_no_step_size_gives_a_still_clip_despite_spatial_noise(model):
    assert model.generate().diff(dim=1).abs().max() > 0.01
    model.motion.step_size = 0
    assert model.generate().diff(dim=1).abs().max() < 1e-5


def test_content_and_motion_can_each_be_kept(model):
    plain, same_content = model.generate(3), model.generate(3, content=2)
    assert_close(same_content[:, 0], plain[2, 0].expand(3, -1, -1, -1))
    assert (same_content[0, -1] - same_content[1, -1]).abs().max() > 0.01
    same_motion = model.generate(3, motion=1)
    assert_close(same_motion[:, 0], plain[:, 0])
    assert_close(same_motion[2], same_content[1])


def test_longer_and_interpolated_clips_contain_the_plain_one(model):
    plain = model.generate(2)
    assert_close(model.generate(2, frames=40)[:, :4], plain)
    smooth = model.generate(2, interpolate=2)
    assert smooth.shape[1] == 10
    assert_close(smooth[:, ::3], plain)
    assert [len(frames) for frames in model.sample(2, frames=5)] == [5, 5]


def test_sample_writes_marked_clips_that_browsers_play(video_run, tmp_path, capsys):
    command = ["sample", str(video_run), "--out", str(tmp_path), "--count", "2"]
    assert main([*command, "--frames", "7", "--interpolate"]) == 0
    assert len(list(tmp_path.iterdir())) == 2
    with av.open(tmp_path / "sample-0-0001.mp4") as file:
        stream = file.streams.video[0]
        assert (stream.codec.name, stream.pix_fmt, stream.frames) == ("h264", "yuv420p", 13)
        assert stream.average_rate == 12.5
        assert "trainedAlgorithmicMedia" in file.metadata["comment"]
    assert main([*command, "--grid", "--format", "gif"]) == 0
    with Image.open(tmp_path / "grid-0.gif") as grid:
        assert grid.size == (34, 16)
    for flags, message in ((["--format", "jpg"], ".mp4"), (["--variety", "1"], "does not apply")):
        assert main([*command, *flags]) == 2
        assert message in capsys.readouterr().err


def test_the_report_shows_moving_previews(video_run):
    assert '<video src="data:video/mp4' in (video_run / "report.html").read_text()


def test_evaluate_gives_the_scores_beside_their_baselines(video_run, capsys):
    assert main(["evaluate", str(video_run), "--count", "8", "--backbone", "none", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["real_three_frame_ratio"] > 2
    assert result["real_frozen_clip_frechet_distance"] > result["real_halves_clip_frechet_distance"]
    assert result["untrained_motion_clip_frechet_distance"] != result["clip_frechet_distance"]
    assert (result["backbone"], result["samples"]) == ("none", 8)


def test_a_checkpoint_from_before_the_motion_says_so(video_run):
    with pytest.warns(UserWarning, match="still"):
        ganloom.load(video_run / "checkpoints" / "step-00000002.safetensors")
