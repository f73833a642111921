"""Data with nothing to learn is refused by its cause, and no score divides by nothing."""

import pytest
import torch
from PIL import Image

import ganloom
from ganloom import InputError
from ganloom.data.variety import require_content, require_different, require_motion
from ganloom.metrics.distances import spacings
from ganloom.recipes.mocogan_hd.clip_scores import ClipEvaluator
from tests.support import draw_photo, write_video

NOISE = torch.randint(250, (3, 16, 16), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
RED = torch.tensor([255, 0, 0], dtype=torch.uint8)[:, None, None].expand(3, 16, 16)


def test_one_picture_that_differs_is_enough_and_no_more_are_read():
    pictures = iter([NOISE, NOISE, RED, NOISE])
    require_different("set", pictures)
    assert len(list(pictures)) == 1
    with pytest.raises(InputError, match="All 3 pictures of set are the same"):
        require_different("set", [NOISE + 1, NOISE, NOISE + 2])
    with pytest.raises(InputError, match="All 2 pictures of set are blank"):
        require_different("set", [RED, RED])


def test_a_photo_of_any_one_colour_is_blank():
    require_content("photo", NOISE)
    with pytest.raises(InputError, match="photo is blank"):
        require_content("photo", RED)


def test_a_small_thing_that_moves_in_one_clip_is_motion():
    moved = RED.clone()
    moved[1, 3, 3] = 255
    require_motion("clips", [[NOISE, NOISE], [RED, RED, moved]])
    with pytest.raises(InputError, match="Nothing moves in clips"):
        require_motion("clips", [[NOISE, NOISE + 3], [RED, RED]])


def test_check_and_evaluate_say_what_is_wrong_with_the_data(tmp_path):
    (same := tmp_path / "same").mkdir()
    for n in range(4):
        draw_photo(same / f"{n}.png")
    Image.new("RGB", (40, 32), "grey").save(blank := tmp_path / "blank.jpg")
    with Image.open(same / "0.png") as frame:
        still = write_video(tmp_path / "still.mp4", [frame] * 12, g="4")
    for recipe, data, cause in (
        ("stylegan2", same, "All 4 pictures of .*same are the same"),
        ("singan", blank, "blank.jpg is blank"),
        ("mocogan-hd", still, "Nothing moves in .*still.mp4"),
    ):
        with pytest.raises(InputError, match=cause):
            ganloom.check(recipe, data, preset="tiny")
    with pytest.raises(InputError, match="are the same"):
        ganloom.run_tool("evaluate", same, data=same)


def test_real_clips_that_are_all_alike_give_modest_scores():
    clip = torch.stack([NOISE.roll(n, 2) for n in range(4)]) / 127.5 - 1
    scores = ClipEvaluator([clip] * 4, None).report([-clip, clip.flip(0), 0.5 * clip, 0 * clip])
    assert 0 < scores["clip_frechet_distance"] < 10
    assert "real_content_drift" not in scores


def test_repeats_do_not_count_as_neighbours():
    assert spacings(torch.tensor([[0.0], [0], [0], [3]]), same=1e-3).tolist() == [3, 3, 3, 3]
    assert spacings(torch.zeros(3, 2), same=1e-3).tolist() == [0, 0, 0]
