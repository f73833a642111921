"""Clips that training never sees: those in val and test folders, or else a tenth."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from PIL import Image

import ganloom
from ganloom.recipes.mocogan_hd.evaluation import clip_membership
from ganloom.recipes.mocogan_hd.reading import read_clips, split_as_trained, with_some_held_out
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


def test_evaluate_scores_against_them_unless_the_model_is_of_format_1(data, tmp_path):
    ganloom.train("mocogan-hd", data, tmp_path / "run", preset="tiny", steps=4)
    model = ganloom.load(tmp_path / "run")
    assert model.evaluate(count=4, backbone="none")["scored_on"] == "held-out clips"
    assert {clip.name for clip in model.read_as_trained(data).held_out} == {"val/clip.mp4", "test/*"}
    old = ganloom.load(Path(__file__).parents[2] / "fixtures" / "format-1" / "mocogan-hd")
    assert len(old.read_as_trained(data).clips) == 3


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """Twenty clips of noise, each saved in two formats."""
    root = tmp_path_factory.mktemp("twins")
    for n, clip in enumerate(torch.rand(20, 6, 3, 8, 8, generator=torch.Generator().manual_seed(0))):
        for suffix in ("png", "webp"):
            ganloom.save(2 * clip - 1, root / f"{n}.{suffix}")
    return root


def test_a_tenth_of_the_clips_is_held_out_whole_with_their_duplicates(twins, tmp_path):
    whole = read_clips(twins, 8, frames=4, stride=1)
    training = with_some_held_out(whole, None)
    ours, unseen = (
        {clip.name.split(".")[0] for clip in part} for part in (training.clips, training.held_out)
    )
    assert (len(ours), len(unseen)) == (18, 2) and training.fingerprint != whole.fingerprint
    assert torch.equal(training[len(training) - 1], replace(training, cache=[])[len(training) - 1])
    assert not with_some_held_out(whole, 0).held_out
    model = ganloom.train("mocogan-hd", twins, tmp_path, preset="tiny", size=8, steps=2)
    assert model.spec.held_out == [clip.checksum for clip in training.held_out]
    scores = model.evaluate(twins, count=4, backbone="none")
    assert (scores["scored_on"], scores["real_clips"]) == ("held-out clips", 4)
    assert scores["membership_in_pixels_low"] < 0.5 < scores["membership_in_pixels_high"]


def test_a_trimmed_copy_of_a_training_clip_does_not_count_as_unseen(tmp_path):
    cycles = (
        torch.rand(4, 4, 3, 8, 8, generator=torch.Generator().manual_seed(0)).repeat(1, 8, 1, 1, 1) * 2 - 1
    )
    for n, clip in enumerate([*cycles, cycles[0, 1:]]):
        ganloom.save(clip, tmp_path / ("train" if n < 3 else "val") / f"{n}.webp")
    with pytest.warns(UserWarning, match="1 clips of .* are in the training set"):
        split = split_as_trained(read_clips(tmp_path, 8, frames=4, stride=1), set())
    assert [clip.name for clip in split.held_out] == ["val/3.webp"]


def test_membership_flags_replayed_clips_and_passes_fresh_ones(twins):
    data = with_some_held_out(read_clips(twins, 8, frames=4, stride=1), 0.5)
    fresh = torch.randint(256, (120, 3, 8, 8), generator=torch.Generator().manual_seed(1), dtype=torch.uint8)
    assert clip_membership(data, torch.cat(data.cache), None)["membership_in_pixels"] == 1
    assert clip_membership(data, fresh, None)["membership_in_pixels_low"] < 0.5
