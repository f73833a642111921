"""What is done to the data is said, and 16-bit grey keeps its depth."""

import numpy as np
import pytest
import torch
from PIL import Image

import ganloom
from ganloom.data.pictures import read_pictures
from ganloom.media import save
from ganloom.recipes.cmcgan.data.pairs import read_pairs
from ganloom.recipes.mocogan_hd.reading import read_clips
from tests.cases import DATA
from tests.support import draw_photo, run_here, tone

LEVEL = 1000  # of 1,023, which lies between two 8-bit levels


def deep(level=LEVEL):
    return Image.fromarray(np.full((32, 32), level, np.uint16))


def test_conversions_and_losses_are_counted(tmp_path):
    draw_photo(tmp_path / "plain.png", (32, 32))
    deep().save(tmp_path / "deep.png")
    Image.new("CMYK", (32, 32), (0, 90, 0, 0)).save(tmp_path / "print.jpg")
    Image.new("L", (64, 32)).save(tmp_path / "wide.png")
    Image.new("P", (32, 32)).save(
        tmp_path / "moves.gif", save_all=True, append_images=[Image.new("RGB", (32, 32), "red")]
    )
    for name in ("a.png", "b.png"):
        Image.new("RGBA", (16, 32), (200, 0, 0, 99)).crop((0, 0, 32, 32)).save(tmp_path / name)
    found = ganloom.check("stylegan2", tmp_path, preset="tiny")
    assert found["summary"].endswith(
        "; converted to RGB: 1 CMYK, 1 grey, 1 palette; 1 with more than 8 bits, on one scale from 0 to 1,023"
        "; 1 cropped at the centre to fit"
    )
    assert found["warnings"] == [
        "Transparency is replaced by white in 2 pictures, such as a.png.",
        "Only the first frame or page is used in 1 picture, moves.gif.",
    ]
    assert read_pictures(tmp_path, 16, channels=1).warnings[1:3] == [
        "Colour is turned to grey in 4 pictures, such as a.png.",
        "16 bits are cut to 8 in 1 picture, deep.png.",
    ]
    assert "Transparency" in ganloom.check("singan", tmp_path / "a.png", preset="tiny")["warnings"][0]


@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
def test_16_bit_grey_keeps_its_depth_in_every_kind_of_set(tmp_path, cache_bytes):
    for n in range(2):
        deep().save(tmp_path / f"{n}.png")
        save(tone(300).float(), tmp_path / f"{n}.wav", rate=8000)
    draw_photo(tmp_path / "other.png")
    deep(0).save(tmp_path / "2.png")
    deep(1023).save(tmp_path / "3.png")
    for n in (2, 3):
        save(tone(300).float(), tmp_path / f"{n}.wav", rate=8000)
    pictures = read_pictures(tmp_path, 16, keep_depth=True, cache_bytes=cache_bytes)
    for example in (
        pictures[0][0],
        read_pictures(tmp_path, 16, keep_depth=True, cache_bytes=cache_bytes).part([1], "one")[0][0],
        read_clips(tmp_path, 16, frames=2, stride=1, cache_bytes=cache_bytes)[0],
        read_pairs(tmp_path, 16, bands=16, range_db=70, cache_bytes=cache_bytes).picture(0),
    ):
        torch.testing.assert_close(example, torch.full_like(example, 255 * LEVEL / 1023), atol=1e-3, rtol=0)
    assert pictures[4][0].dtype == torch.float32  # so that all stack
    as_bytes = read_pictures(tmp_path, 16)
    assert (as_bytes[0][0].dtype, as_bytes.fingerprint) == (torch.uint8, pictures.fingerprint)


@pytest.mark.parametrize("recipe", ["stylegan2", "mocogan-hd", "cmcgan", "arcface", "simswap"])
def test_a_set_smaller_than_the_batch_is_named(recipe, tmp_path):
    data = DATA[recipe](tmp_path)
    for batch, count in ((2, 0), (1000, 1)):
        warnings = ganloom.check(recipe, data, preset="tiny", train={"batch": batch})["warnings"]
        assert sum("is more than the" in warning for warning in warnings) == count


@pytest.mark.parametrize(
    ("recipe", "formats"),
    [("stylegan2", "PNG"), ("arcface", "JPEG"), ("mocogan-hd", "MP4 PNG"), ("cmcgan", "PNG WAV MP4")],
)
def test_an_empty_folders_message_names_the_formats(recipe, formats, tmp_path, capsys):
    assert run_here("check", recipe, tmp_path) == 2
    message = capsys.readouterr().err
    assert all(name in message for name in formats.split())
