"""Clips in val and test folders."""

from pathlib import Path

import pytest
from PIL import Image

import ganloom
from ganloom.recipes.mocogan_hd.clips import read_clips
from tests.support import write_video


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The training clip is dark, and the held-out ones are bright."""
    root = tmp_path_factory.mktemp("split")
    for part, level in (("train", 0), ("val", 150), ("test", 150)):
        (root / part).mkdir()
        frames = [Image.new("RGB", (16, 16), (level + 4 * n,) * 3) for n in range(20)]
        if part == "val":
            write_video(root / part / "clip.mp4", frames)
        else:
            for n, frame in enumerate(frames):
                frame.save(root / part / f"{n}.png")
    return root


def test_they_are_not_trained_on(data):
    clips = read_clips(data, 16, frames=4, stride=1)
    assert max(clips[n].max() for n in range(len(clips))) == 76
    assert clips.summary.startswith("1 clip of 20 frames") and "2 more held out" in clips.summary
    assert min(window.min() for window in clips.held_out_part().spread(100)) > 0
    assert len(read_clips(data, 16, frames=4, stride=1, literal_layout=True).clips) == 3


@pytest.mark.slow
def test_evaluate_scores_against_them_unless_the_model_is_of_format_1(data, tmp_path):
    ganloom.train("mocogan-hd", data, tmp_path / "run", preset="tiny", steps=4)
    model = ganloom.load(tmp_path / "run")
    assert model.evaluate(count=4, backbone="none")["scored_on"] == "held-out clips"
    assert {clip.name for clip in model._read_real(data)[0].clips} == {"val/clip.mp4", "test/*"}
    old = ganloom.load(Path(__file__).parents[2] / "fixtures" / "format-1" / "mocogan-hd")
    assert len(old._read_real(data)[0].clips) == 3
