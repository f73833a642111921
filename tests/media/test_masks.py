"""Every way of making a mask marks the same place."""

import pytest
import torch
from PIL import Image, ImageEnhance

from ganloom import InputError
from ganloom.media.masks import read_mask
from ganloom.media.pictures import read_picture
from tests.support import draw_photo

SKY = (110, 170, 230)


@pytest.fixture
def picture(tmp_path):
    with Image.open(draw_photo(tmp_path / "photo.png", (60, 40))) as image:
        return image.copy()


def boxed(ground, colour, box):
    (image := ground.copy()).paste(colour, box)
    return image


def marked(mask, picture):
    return read_mask(mask, (40, 60), read_picture(picture))


@pytest.mark.parametrize("box", [(10, 2, 30, 10), (20, 16, 40, 30), (0, 0, 60, 28)])
def test_a_hole_and_strokes_mark_what_white_on_black_does(picture, box):
    clean = marked(boxed(Image.new("L", picture.size), 255, box), picture)
    assert clean.sum() == (box[2] - box[0]) * (box[3] - box[1])
    (erased := picture.copy()).putalpha(boxed(Image.new("L", picture.size, 255), 0, box))
    masks = [erased, boxed(picture.convert("RGBA"), (0, 0, 0, 0), box)]
    for colour in ("white", "black", "magenta", SKY):
        masks.append(boxed(Image.new("RGBA", picture.size), colour, box))
    for mask in masks:
        assert torch.equal(marked(mask, picture), clean)
    doubled = marked(erased.resize((120, 80), Image.Resampling.NEAREST), picture)
    assert torch.equal(doubled[:, ::2, ::2], clean)


def test_a_hole_in_a_darker_copy_of_the_photo_is_still_the_mask(picture):
    darker = ImageEnhance.Brightness(picture).enhance(0.6).convert("RGBA")
    assert marked(boxed(darker, (0, 0, 0, 0), (20, 16, 40, 30)), picture).sum() == 20 * 14


def test_a_mask_of_another_shape_is_refused_with_both_sizes(picture):
    with pytest.raises(InputError, match="is 40×60, but the picture is 60×40"):
        marked(boxed(Image.new("L", (40, 60)), 255, (5, 5, 9, 9)), picture)
    assert marked(boxed(Image.new("L", (25, 17)), 255, (5, 5, 9, 9)), picture).any()
