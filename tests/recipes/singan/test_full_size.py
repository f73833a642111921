"""Results at the photo's own resolution, tiles, and filling in."""

import shutil

import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw

import ganloom
from ganloom import InputError
from ganloom.backend.randomness import generator_for
from ganloom.demo import PHOTO
from ganloom.media.pictures import read_picture, to_pil
from ganloom.media.resize import resize, size_of
from ganloom.recipes.singan import filling
from ganloom.recipes.singan.animation import moved_like
from ganloom.recipes.singan.scores import sharpness
from ganloom.recipes.singan.search import patches
from ganloom.recipes.singan.search.detail import Detail
from tests.support import ROOT, run_here

RELEASED = ROOT / "tests" / "fixtures" / "format-1" / "singan"
BOX = (60, 70, 90, 95)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """193×129, so that no side divides evenly."""
    path = tmp_path_factory.mktemp("large") / "meadow.png"
    Image.open(PHOTO).reduce(16).save(path)
    return path


@pytest.fixture(scope="module")
def run(large, tmp_path_factory):
    folder, options = tmp_path_factory.mktemp("run"), {"pyramid": {"ratio": 0.5, "min_side": 10}, "size": 62}
    ganloom.train("singan", large, folder, preset="tiny", steps=12, device="cpu", **options)
    return folder


@pytest.fixture(scope="module")
def model(run):
    return ganloom.load(run, device="cpu")


def boxed(image, colour):
    image = image.copy()
    ImageDraw.Draw(image).rectangle(BOX, fill=colour)
    return image


MASK = boxed(Image.new("L", (193, 129)), 255)


def detailed(photo, picture):
    detail = Detail(photo, (43, 64))
    guide = resize(picture, detail.guide_size(size_of(picture)))
    return detail.added_to(guide, size_of(picture), generator_for(0))


def test_the_search_restores_the_photo_and_a_rearrangement_of_it(large):
    photo = read_picture(large)
    for picture in (photo, photo.roll(72, 2)):
        blurred = resize(resize(picture, (43, 64)), size_of(picture))
        result = detailed(photo, picture)  # a guide at a third of the size places things to within a pixel
        miss = min((result.roll(shift, 2) - picture).abs().mean() for shift in (-1, 0, 1))
        assert miss < 0.5 * (blurred - picture).abs().mean()


def test_a_sky_stays_smooth_when_its_patches_have_other_colours():
    ramp = torch.linspace(-0.5, 0.5, 193).expand(3, 129, -1)
    wanted = resize(ramp.transpose(1, 2), (129, 193))
    assert sharpness(detailed(ramp, wanted)) < 0.5 / 255
    assert (detailed(ramp, wanted) - wanted)[:, 24:-24, 24:-24].abs().max() < 2 / 255


def test_tiles_do_not_show(large, monkeypatch):
    photo = read_picture(large)
    whole = detailed(photo, photo.roll(72, 2))
    monkeypatch.setattr(patches, "TILE", 64)
    assert (detailed(photo, photo.roll(72, 2)) - whole).abs().median() < 1 / 255


def test_samples_are_as_sharp_as_the_photo_and_repeat_by_seed(model, large):
    samples = model.generate(3, full_size=True)
    assert samples.shape == (3, 3, 129, 193)
    assert all(0.8 < sharpness(sample) / sharpness(read_picture(large)) < 1.2 for sample in samples)
    assert torch.equal(model.generate(2, full_size=True), samples[:2])
    ours, guides, others = (
        resize(x, (10, 15)) for x in (samples, model.generate(3), model.generate(3, seed=1))
    )
    assert (ours - guides).abs().mean() < 0.5 * (ours - others).abs().mean()


@pytest.mark.parametrize("tileable", [False, "both"])
@pytest.mark.parametrize(("width", "height"), [(1, 1), (7, 300), (401, 66)])
def test_width_and_height_are_pixels_of_the_result(model, width, height, tileable):
    sample = model.generate(full_size=True, width=width, height=height, tileable=tileable)
    assert sample.shape == (1, 3, height, width)
    assert sample.isfinite().all()


def test_a_banner_has_one_horizon(model):
    red, green, _ = F.avg_pool2d(model.generate(full_size=True, width=400, height=130)[0], (10, 400))[..., 0]
    assert (green - red > 0.15).int().diff().tolist().count(1) == 1


def edge_ratio(samples, axis):
    """The step across the edge over the largest near it. Hardly trained generators leave stripes."""
    steps = (
        samples.roll(6, axis).narrow(axis, 0, 12).diff(dim=axis).abs().transpose(0, axis).flatten(1).mean(1)
    )
    return steps[5] / torch.cat([steps[:5], steps[6:]]).max()


@pytest.mark.parametrize("full_size", [False, True])
@pytest.mark.parametrize(("tileable", "axes"), [("both", (2, 3)), ("x", (3,)), ("y", (2,))])
def test_opposite_edges_continue_each_other(model, full_size, tileable, axes):
    samples = model.generate(8, full_size=full_size, tileable=tileable)
    assert all(edge_ratio(samples, axis) < 1.2 for axis in axes)
    assert all(edge_ratio(samples, axis) > 1.5 for axis in {2, 3} - set(axes))


def test_a_released_model_does_it_all():
    model = ganloom.load(RELEASED, device="cpu")
    larger = Image.open(RELEASED / "data" / "photo.png").resize((120, 96), Image.Resampling.BICUBIC)
    assert model.sample(full_size=True)[0].size == (40, 32)
    assert model.sample(full_size=True, photo=larger, tileable=True)[0].size == (120, 96)
    assert edge_ratio(model.generate(8, tileable="x"), 3) < 1.2
    assert model.extend(left=30, photo=larger).size == (150, 96)
    assert model.inpaint(larger, MASK.resize((120, 96))).size == (120, 96)


def test_the_photo_comes_from_the_run_or_is_asked_for(run, large, photo, model, tmp_path):
    moved = ganloom.load(shutil.copytree(run, tmp_path / "moved"), device="cpu")
    bare = ganloom.load(shutil.copy(run / "model.safetensors", tmp_path / "bare.safetensors"), device="cpu")
    assert torch.equal(moved.generate(full_size=True), bare.generate(full_size=True, photo=large))
    for options, words in (
        ({"full_size": True}, "Give it with --photo"),
        ({"full_size": True, "photo": photo}, "photo.png is not the photo"),
        ({"full_size": True, "photo": Image.open(large).resize((90, 129))}, "is not the photo"),
        ({"photo": large}, "only with --full-size"),
        ({"full_size": True, "photo": large, "size": 100_000}, "limit"),
        ({"tileable": "z"}, "both, x or y"),
        ({"tileable": "x", "start_level": 1}, "only one"),
    ):
        with pytest.raises(InputError, match=words):
            bare.generate(**options)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
def test_inpainting_leaves_no_trace_of_the_object_and_changes_nothing_else(model, large, mode):
    picture = Image.open(large).convert(mode)
    if mode == "RGBA":
        picture.putalpha(200)
    results = [model.inpaint(boxed(picture, colour), MASK) for colour in ("magenta", "white")]
    assert results[0] == results[1] != model.inpaint(picture, MASK, seed=1)
    assert results[0].mode == mode
    result, original, hole = read_picture(results[0]), read_picture(picture), read_picture(MASK)[0] > 0
    assert torch.equal(result[:, ~hole], original[:, ~hole])
    assert (result - original)[:, hole].abs().mean() < 0.15


def test_a_small_hole_in_a_large_picture_is_searched_for_only_nearby(model, large, monkeypatch):
    picture, searched = resize(read_picture(large), (516, 772)), []
    monkeypatch.setattr(
        filling, "Detail", lambda photo, *rest: searched.append(photo) or Detail(photo, *rest)
    )
    mask, marked = -torch.ones(1, 516, 772), picture.clone()
    mask[:, 20:30, 700:710], marked[:, 20:30, 700:710] = 1, 1
    result = read_picture(model.inpaint(marked, mask))
    assert searched[0].numel() < picture.numel() / 4
    assert (result - picture)[:, 20:30, 700:710].abs().mean() < 0.15


def test_an_upscaled_tile_is_enlarged_as_if_it_went_on(model):
    x = torch.arange(40) * 2 * torch.pi / 40
    tile = (0.4 * x.sin() + 0.4 * torch.linspace(-1, 1, 30)[:, None]).expand(3, -1, -1)  # only sideways
    large, moved = (read_picture(model.upscale(p, factor=2, detail=0)) for p in (tile, tile.roll(8, 2)))
    torch.testing.assert_close(large.roll(16, 2), moved, atol=1 / 127, rtol=0)
    assert (large[:, 0] - large[:, -1]).abs().min() > 0.7


@pytest.mark.parametrize("margins", [(40, 0, 0, 0), (0, 301, 0, 0), (1, 2, 33, 17)])
def test_extending_keeps_the_photo_and_continues_it(model, large, margins):
    left, right, top, bottom = margins
    result = read_picture(model.extend(left=left, right=right, top=top, bottom=bottom))
    photo = read_picture(large)
    assert size_of(result) == (top + 129 + bottom, left + 193 + right)
    assert torch.equal(result[:, top : top + 129, left : left + 193], photo)
    assert 0.7 < sharpness(result) / sharpness(photo) < 1.2
    steps = result.diff().abs().mean((0, 1))
    assert steps.max() < 1.5 * photo.diff().abs().mean((0, 1)).max()


@pytest.mark.parametrize("application", ["harmonize", "edit"])
def test_a_full_size_edit_keeps_the_photos_pixels_away_from_it(model, large, application):
    result = read_picture(getattr(model, application)(boxed(Image.open(large), "red"), full_size=True))
    changed = (result != read_picture(large)).any(0)
    assert changed[72:93, 62:88].all()
    assert not changed[:, 150:].any()


def test_a_full_size_painting_is_sharper_than_an_enlarged_one(model, large):
    painting = Image.open(large).resize((16, 11))
    small, full = (read_picture(model.paint(painting, full_size=flag)) for flag in (False, True))
    assert sharpness(full) > 2 * sharpness(resize(small, size_of(full)))


def test_a_full_size_animation_starts_from_the_photo(model, large):
    photo = read_picture(large)
    frames = model.animate(frames=6, full_size=True)
    assert frames[0] == to_pil(photo) != frames[-1]


@pytest.mark.parametrize("small", [(43, 64), (258, 386)])
@pytest.mark.parametrize("shift", [(0, 2), (-2, 0), (1, -1)])
def test_a_motion_is_carried_over_in_its_direction_from_any_size(large, small, shift):
    photo = read_picture(large)
    moved = photo.roll(shift, (1, 2))
    result = moved_like(photo, resize(photo, small), resize(moved, small))
    miss, unmoved = ((picture - moved)[:, 16:-16, 16:-16].abs().mean() for picture in (result, photo))
    assert miss < 0.35 * unmoved


def test_scores_with_the_photos_detail_stand_apart(model):
    alone, both = (model.evaluate(count=2, backbone="none", full_size=flag) for flag in (False, True))
    assert {name: both[name] for name in alone} == alone
    assert both.keys() - alone.keys() == {"full_size_diversity", "full_size_sharpness"}


def test_the_commands(run, large, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MASK.save("mask.png")
    for words, size in (
        (("sample", run, "--count", 1, "--full-size", "--tileable", "--width", 250), (250, 129)),
        (("singan", "inpaint", run, large, "--mask", "mask.png"), (193, 129)),
        (("singan", "extend", run, "--top", 9, "--photo", large), (193, 138)),
        (("singan", "paint", run, large, "--full-size"), (193, 129)),
        (("sample", run, "--count", 1), (62, 41)),
    ):
        assert "--full-size" not in capsys.readouterr().err
        assert run_here(*words, "--out", "result.png") == 0
        assert Image.open("result.png").size == size
        (tmp_path / "result.png").unlink()
    assert "Add --full-size" in capsys.readouterr().err
    assert run_here("singan", "animate", run, "--full-size", "--frames", 3, "--out", "clip.gif") == 0
    assert (Image.open("clip.gif").size, Image.open("clip.gif").n_frames) == ((193, 129), 3)
    Image.new("L", (9, 6), 255).save("all.png")
    for words, cause in (
        (("extend", run), "nothing to add"),
        (("extend", run, "--left", -1), "left cannot be"),
        (("extend", run, "--left", 10**6, "--top", 10**6), "limit"),
        (("inpaint", run, large, "--mask", "all.png"), "covers 100%"),
    ):
        assert run_here("singan", *words, "--out", "result.png") == 2
        assert cause in capsys.readouterr().err


@pytest.mark.gpu
def test_it_all_runs_on_a_gpu_and_repeats_by_seed(run, large):
    model, photo = ganloom.load(run, device="cuda"), Image.open(large)
    for work in (
        lambda: model.sample(full_size=True, tileable=True)[0],
        lambda: model.inpaint(photo, MASK.resize((40, 32))),
        lambda: model.extend(left=50),
        lambda: model.harmonize(boxed(photo, "red"), full_size=True),
        lambda: model.edit(boxed(photo, "red"), full_size=True),
        lambda: model.animate(frames=3, full_size=True)[-1],
    ):
        assert work() == work()
        assert 0.7 < sharpness(read_picture(work())) / sharpness(read_picture(photo)) < 1.3
