"""Data with nothing to learn is refused by its cause, and no score divides by nothing."""

import pytest
import torch

from ganloom import InputError
from ganloom.data.variety import require_content, require_different, require_motion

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
