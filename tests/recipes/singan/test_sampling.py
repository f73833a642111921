import numpy as np
import pytest
import torch

import ganloom
from ganloom.recipes.singan import networks
from ganloom.recipes.singan.pyramid import AlignedPyramid
from ganloom.recipes.singan.search import ellipses, seams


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
    monkeypatch.setattr(networks, "TILE", 18)
    torch.testing.assert_close(model.generate(size=150), whole, atol=1e-5, rtol=0)


def test_variety_runs_from_the_reconstruction_outwards(model):
    distances = [(model.generate(8, variety=v) - model.reconstruction()).abs().mean() for v in (0, 0.3, 1)]
    assert 3 * distances[0] < distances[1] < distances[2]


def layouts(kind, photo, size, count, **options):
    rng = np.random.default_rng(0)
    if kind is seams:
        photo = seams.cell_features(torch.from_numpy(photo)[None], AlignedPyramid([photo.shape[1:]], 0.5))
    return [kind.draw_layout(photo, size, 0.5, rng, **options) for _ in range(count)]


@pytest.mark.parametrize("kind", [ellipses, seams])
def test_layouts_copy_whole_objects_more_often_than_they_cut_them(kind):
    photo = np.zeros((1, 25, 45), dtype=np.float32)
    photo[:, 10:16, 8:14] = 1
    squares = [photo.ravel()[layout] for layout in layouts(kind, photo, (25, 45), 50)]
    moved = [square for square in squares if not np.array_equal(square, photo[0])]
    intact = [square for square in moved if square.sum() % 36 == 0]
    assert len(moved) >= 40
    assert len(intact) >= 0.7 * len(moved)


@pytest.mark.parametrize("kind", [ellipses, seams])
def test_a_wider_canvas_keeps_the_sky_above_the_ground(kind):
    photo = np.linspace(-1, 1, 25, dtype=np.float32)[None, :, None].repeat(45, axis=2)
    (layout,) = layouts(kind, photo, (25, 200), 1)
    assert np.abs(layout // 45 - np.arange(25)[:, None]).mean() < 2


def test_a_layout_that_wraps_joins_like_with_like():
    stripes = np.sin(np.arange(45, dtype=np.float32) * 2 * np.pi / 10)[None, None].repeat(25, axis=1)
    for layout in layouts(seams, stripes, (25, 40), 10, wrap=(False, True)):
        picture = stripes.ravel()[layout]
        assert np.abs(picture[:, 0] - picture[:, -1]).max() < 1.5 * np.abs(np.diff(stripes)).max()


def test_a_spliced_stack_draws_a_moved_picture_as_the_same_picture_moved(photo, tmp_path):
    options = {"preset": "tiny", "steps": 6, "size": 160, "pyramid.ratio": 0.5}
    stack = ganloom.train("singan", photo, tmp_path, **options).stack
    cell, wrap = 2 ** (len(stack.sizes) - 1), (True, True)

    def drawn(cells):
        start = stack.pyramid.shrink(stack.photo, 0).roll(cells, 3)
        return stack.forward_pyramid(lambda level: None, stack.sizes, 1, start, wrap)

    assert cell == 8
    torch.testing.assert_close(drawn(3), drawn(0).roll(3 * cell, 3), atol=1e-5, rtol=0)


def test_a_level_of_the_usual_pyramid_still_works_on_a_steeper_one(photo, tmp_path):
    model = ganloom.train("singan", photo, tmp_path, preset="tiny", steps=6, size=160, pyramid={"ratio": 0.5})
    with pytest.warns(UserWarning, match="last level is 3"):
        assert torch.equal(model.generate(start_level=6), model.generate(start_level=3))
    with pytest.raises(ganloom.InputError, match="from 1 to 3"):
        model.paint(photo, level=30)
