import numpy as np
import pytest
import torch

import ganloom
from ganloom.recipes.singan import networks
from ganloom.recipes.singan.layout import draw_layout


@pytest.fixture(scope="module")
def model(tiny_run):
    return ganloom.load(tiny_run, device="cpu")


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"size": 100}, (80, 100)),
        ({"width": 131}, (32, 131)),
        ({"width": 9, "height": 77}, (77, 9)),
        ({"size": 1}, (1, 1)),
        ({"width": 80, "start_level": 1}, (32, 80)),
    ],
)
def test_any_output_size(model, options, shape):
    assert model.generate(**options).shape == (1, 3, *shape)


def test_tiles_leave_no_seams(model, monkeypatch):
    whole = model.generate(size=150)
    monkeypatch.setattr(networks, "TILE", 17)
    torch.testing.assert_close(model.generate(size=150), whole, atol=1e-5, rtol=0)


def test_variety_runs_from_the_reconstruction_outwards(model):
    distances = [(model.generate(8, variety=v) - model.reconstruction()).abs().mean() for v in (0, 0.3, 1)]
    assert 3 * distances[0] < distances[1] < distances[2]


def test_layouts_copy_whole_objects_more_often_than_they_cut_them():
    photo = np.zeros((1, 25, 45), dtype=np.float32)
    photo[:, 10:16, 8:14] = 1
    random = np.random.default_rng(0)
    squares = [photo.ravel()[draw_layout(photo, (25, 45), 0.5, random)] for _ in range(50)]
    moved = [square for square in squares if not np.array_equal(square, photo[0])]
    intact = [square for square in moved if square.sum() % 36 == 0]
    assert len(moved) >= 40
    assert len(intact) >= 0.7 * len(moved)


def test_a_wider_canvas_keeps_the_sky_above_the_ground():
    photo = np.linspace(-1, 1, 25, dtype=np.float32)[None, :, None].repeat(45, axis=2)
    rows = draw_layout(photo, (25, 200), 0.5, np.random.default_rng(0)) // 45
    assert np.abs(rows - np.arange(25)[:, None]).mean() < 2
