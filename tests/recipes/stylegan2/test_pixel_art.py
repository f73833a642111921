"""Pixel art is recognised, trains at its own grid, and keeps its palette."""

from itertools import product

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

import ganloom
from ganloom.data.pictures import read_pictures
from ganloom.data.sprites import share_their_parts
from ganloom.media.pictures import read_picture, with_channels
from ganloom.runs.record import Record
from tests.support import draw_pictures

RNG = np.random.default_rng(0)
COLOURS = np.c_[RNG.integers(0, 256, (12, 3)), np.full(12, 255)].astype(np.uint8)
PARTS = COLOURS[RNG.integers(0, 12, (3, 5, 4, 8))]  # five heads, bodies and legs
LOOKS = [tuple(look) for look in RNG.permutation(list(product(range(5), repeat=3)))]


def doll(look):
    return np.pad(np.concatenate(PARTS[range(3), look]), ((0, 0), (2, 2), (0, 0)))


def dolls(folder, factor=1, count=50):
    folder.mkdir()
    for number, look in enumerate(LOOKS[:count]):
        Image.fromarray(doll(look).repeat(factor, 0).repeat(factor, 1)).save(folder / f"{number}.png")
    return folder


def assert_in_palette(image):
    pixels = np.asarray(image.convert("RGBA")).reshape(-1, 4)
    assert {*map(tuple, pixels[pixels[:, 3] > 0])} <= {*map(tuple, COLOURS)}


@pytest.mark.parametrize("factor", [1, 5])
def test_it_trains_at_its_own_grid_and_delivers_whole_pixels(factor, tmp_path):
    model = ganloom.train(
        "stylegan2", dolls(tmp_path / "set", factor), tmp_path / "run", preset="tiny", steps=4
    )
    settings = Record.read(tmp_path / "run" / "config.toml").settings
    assert (settings["size"], settings["method"], settings["pictures"]["pixel_art"]) == (12, "parts", True)
    assert len(model.spec.palette) == 12
    (small,), (large,) = model.sample(), model.sample(size=40)
    assert_in_palette(small)
    assert np.array_equal(large, np.asarray(small).repeat(3, 0).repeat(3, 1))
    film = ganloom.run_tool("stylegan2 interpolate", model, frames=6, out=tmp_path).files[0]
    for frame in ImageSequence.Iterator(Image.open(film)):
        assert_in_palette(frame)
    options = {"preset": "tiny", "steps": 1, "init_from": tmp_path / "run"}
    assert (
        ganloom.train("stylegan2", tmp_path / "set", tmp_path / "tuned", **options).spec.arch
        == model.spec.arch
    )


def test_options_overrule_it_and_other_pictures_are_left_alone(tmp_path):
    def summary(data, **options):
        return ganloom.check("stylegan2", data, preset="tiny", **options)

    sprites, other = dolls(tmp_path / "set"), draw_pictures(tmp_path)
    assert "24×24" in (doubled := summary(sprites, size=24)["summary"])
    assert "pixel art" in doubled
    assert "pixel art" not in summary(sprites, **{"pictures.pixel_art": False})["summary"]
    assert "Give --size 12" in summary(sprites, size=16)["warnings"][0]
    assert "pixel art" not in summary(other)["summary"]
    assert "pixel art" in summary(other, **{"pictures.pixel_art": True})["summary"]


def test_a_gan_keeps_the_palette_too(tmp_path):
    options = {"preset": "tiny", "steps": 2, "method": "adversarial"}
    assert_in_palette(
        ganloom.train("stylegan2", dolls(tmp_path / "set"), tmp_path / "run", **options).sample()[0]
    )


@pytest.mark.parametrize("method", ["layers", "replay"])
def test_clips_keep_it(method, tmp_path):
    (tmp_path / "set").mkdir()
    for number in range(3):
        first, *rest = (Image.fromarray(np.roll(doll(LOOKS[number]), shift, 1)) for shift in range(6))
        first.save(
            tmp_path / f"set/{number}.webp", save_all=True, append_images=rest, lossless=True, duration=100
        )
    model = ganloom.train(
        "mocogan-hd", tmp_path / "set", tmp_path / "run", preset="tiny", steps=4, method=method
    )
    clip = Image.open(ganloom.run_tool("sample", model, count=1, size=24, out=tmp_path).files[0])
    assert (clip.format, clip.size) == ("WEBP", (24, 24))
    for frame in ImageSequence.Iterator(clip):
        assert_in_palette(frame)
    assert_in_palette(ganloom.run_tool("stylegan2 edit", model).content)


def test_free_drawings_do_not_share_their_parts():
    drawings = COLOURS[np.random.default_rng(1).integers(0, 12, (50, 12, 12))]
    blinking = drawings.copy()
    blinking[:, 3, 4:6] = COLOURS[0]
    for pictures in (drawings, np.r_[drawings, blinking]):
        assert not share_their_parts(torch.from_numpy(pictures).movedim(3, 1).float())


def test_sprites_of_several_sizes_keep_every_pixel_at_one_scale(tmp_path):
    sizes = [(8, 6)] * 40 + [(60, 60)]  # the last is a preview
    sizes[1], sizes[3] = (6, 16), (12, 8)  # among the files that recognition does not decode
    for number, size in enumerate(sizes):
        pixels = COLOURS[np.random.default_rng(number).integers(0, 12, size)]
        Image.fromarray(np.pad(pixels[1:], ((1, 0), (0, 0), (0, 0)))).save(tmp_path / f"{number:02}.png")
    found = ganloom.check("stylegan2", tmp_path, preset="tiny")
    assert "used at 16×12" in found["summary"]
    assert "except for 1 far larger" in str(found["warnings"])
    solid = (read_pictures(tmp_path, 16, is_pixel_art=True).pictures(range(40))[:, 3] > 0).sum((1, 2))
    assert solid.tolist() == [(height - 1) * width for height, width in sizes[:40]]


def test_parts_draws_true_dolls_that_the_set_lacks(tmp_path):
    ganloom.train("stylegan2", dolls(tmp_path / "set"), tmp_path / "run", steps=400, device="cpu")
    samples = ganloom.run_tool("sample", tmp_path / "run", out=tmp_path / "samples", count=60).files
    true = torch.stack([with_channels(read_picture(Image.fromarray(doll(look))), 4) for look in LOOKS])
    nearest = torch.cdist(
        torch.stack([with_channels(read_picture(file), 4) for file in samples]).flatten(1), true.flatten(1)
    ).min(1)
    assert ((nearest.values < 0.1) & (nearest.indices >= 50)).float().mean() > 0.4
