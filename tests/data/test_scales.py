"""Deep and scientific pictures get one scale for the set, which results undo."""

import numpy as np
import pytest
import torch
from PIL import Image

import ganloom
from ganloom import InputError
from ganloom.data.pictures import read_pictures
from ganloom.data.scales import scaling_by_type
from ganloom.media import save
from ganloom.media.deep_files import encode_values
from ganloom.media.deep_images import to_image
from ganloom.media.deep_values import deep_values
from ganloom.media.marking import source_type
from ganloom.media.pictures import read_picture
from ganloom.media.scales import Scale
from ganloom.recipes.mocogan_hd.reading import read_clips
from ganloom.recipes.stylegan2.reading import read_as_trained

TEXTURE = np.random.default_rng(0).permutation(np.linspace(0, 1, 32 * 32)).reshape(32, 32)


def write_set(folder, spans, dtype, **options):
    """A file for each (low, high). It returns their values."""
    folder.mkdir(exist_ok=True)
    arrays = [(low + (high - low) * np.roll(TEXTURE, n)).astype(dtype) for n, (low, high) in enumerate(spans)]
    for n, values in enumerate(arrays):
        Image.fromarray(values).save(folder / f"{n}.{'png' if dtype == np.uint16 else 'tif'}", **options)
    return np.stack(arrays)


def values_in(file):
    with Image.open(file) as image:
        return deep_values(image).squeeze()


@pytest.mark.parametrize(
    ("dtype", "spans", "suffix"),
    [
        (np.uint16, [(0, 4095), (0, 200)], ".png"),
        (np.uint16, [(29_000, 30_000), (29_500, 31_000)], ".png"),
        (np.int32, [(-400, 70_000), (0, 9)], ".tif"),
        (np.float32, [(0, 240), (0, 270)], ".tif"),
        (np.float32, [(-0.002, 0.001), (0, 0.003)], ".tif"),
    ],
)
def test_a_set_has_one_scale_which_a_saved_result_undoes(tmp_path, dtype, spans, suffix):
    values = write_set(data := tmp_path / "set", spans, dtype)
    low, high = float(values.min()), float(values.max())
    pictures = read_pictures(data, 32, keep_depth=True)
    expected = torch.tensor((values - low) / (high - low) * 2 - 1).float()
    torch.testing.assert_close(pictures.pictures([0, 1])[:, 0], expected, atol=1e-4, rtol=0)
    frames = read_clips(data, 32, frames=2, stride=1, channels=1)[0] / 127.5 - 1
    torch.testing.assert_close(frames[:, 0], expected, atol=1e-4, rtol=0)
    assert f"one scale from {low:,.7g} to {high:,.7g}" in pictures.summary

    assert pictures.value_scale.suffix == suffix
    save(to_image(pictures.pictures([1])[0], pictures.value_scale), file := tmp_path / f"out{suffix}")
    np.testing.assert_allclose(values_in(file), values[1], atol=1e-5 * (high - low))
    assert source_type().encode() in file.read_bytes()


@pytest.mark.parametrize(
    ("marker", "tags"), [(np.nan, {}), (-np.inf, {}), (-3.4e38, {}), (-9999, {}), (500, {42113: "500"})]
)
def test_pixels_without_data_stay_out_of_the_scale(tmp_path, marker, tags):
    values = write_set(tmp_path, [(-20, 100), (0, 50)], np.float32)[1]
    values[:4] = marker
    Image.fromarray(values).save(tmp_path / "1.tif", tiffinfo=tags)
    pictures = read_pictures(tmp_path, 32, keep_depth=True)
    assert (pictures.value_scale.low, pictures.value_scale.high) == (-20, 100)
    assert pictures.pictures([1])[0, 0, :4].max() == -1
    assert pictures.warnings == ["Pixels without data count as the lowest value, -20, in 1 picture, 1.tif."]


def test_colour_with_12_bits_keeps_them(tmp_path):
    values = (4095 * np.dstack([TEXTURE, TEXTURE.T, 1 - TEXTURE])).astype(np.uint16)
    (tmp_path / "scan.png").write_bytes(encode_values(values, ".png", "", {}))
    pictures = read_pictures(tmp_path, 32, keep_depth=True)
    expected = torch.tensor(values / 4095 * 2 - 1).permute(2, 0, 1).float()
    torch.testing.assert_close(read_picture(tmp_path / "scan.png"), expected)
    save(to_image(pictures.pictures([0])[0], pictures.value_scale), tmp_path / "out.png")
    np.testing.assert_array_equal(values_in(tmp_path / "out.png"), values)


@pytest.mark.parametrize("turn", range(2, 9))
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_deep_picture_is_turned_upright_like_any_other(tmp_path, turn, suffix):
    (exif := Image.Exif())[274] = turn
    for name, values in (("a", np.uint8(255 * TEXTURE[:8])), ("b", 257 * np.uint16(255 * TEXTURE[:8]))):
        Image.fromarray(values).save(tmp_path / f"{name}.{suffix}", exif=exif)
    torch.testing.assert_close(*(read_picture(tmp_path / f"{name}.{suffix}") for name in "ab"))


def test_beside_8_bits_the_scale_is_from_black_to_white_or_the_set_is_refused(tmp_path):
    write_set(tmp_path, [(100, 4000)], np.uint16)
    Image.new("L", (32, 32), 255).save(tmp_path / "plain.png")
    assert read_pictures(tmp_path, 32).value_scale == Scale(low=0, high=4095, results="8-bit")
    write_set(tmp_path, [(-5, 270)], np.float32)
    with pytest.raises(InputError, match=r"0\.tif has values from -5 to 270, and plain\.png has 8 bits"):
        read_pictures(tmp_path, 32)


def test_a_given_range_widens_the_scale_and_a_models_scale_is_kept(tmp_path):
    write_set(tmp_path, [(10, 300)], np.float32)
    assert str(read_pictures(tmp_path, 32, value_range=(0, 270)).value_scale) == "0 to 300"
    with pytest.raises(InputError, match="--value-range=10,300"):
        read_pictures(tmp_path, 32, value_range=(0, 65535))
    pictures = read_pictures(tmp_path, 32, keep_depth=True, value_scale=Scale(low=-270, high=270))
    assert pictures[0][0].min() == pytest.approx(255 * 280 / 540)
    assert "are clipped in 1 picture" in pictures.warnings[0]


def test_a_run_that_began_scaling_by_type_goes_on_so(tmp_path):
    values = write_set(tmp_path, [(0, 4095)], np.uint16)
    with scaling_by_type(True):
        pictures = read_pictures(tmp_path, 32, keep_depth=True)
    np.testing.assert_allclose(pictures[0][0], values / 257, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "low", "mode"), [(np.uint16, 1000, "I;16"), (np.float32, -50, "F")])
def test_a_stylegan2_gives_results_in_its_datas_range(tmp_path, dtype, low, mode):
    write_set(data := tmp_path / "set", [(low, 3000 + 100 * n) for n in range(4)], dtype)
    options = {"preset": "tiny", "steps": 2}
    ganloom.train("stylegan2", data, run := tmp_path / "run", **options)
    model = ganloom.load(run / "model.safetensors")
    (sample,) = ganloom.run_tool("sample", run, out=tmp_path / "samples", count=1).files
    expected = low + (3300 - low) * (model.generate()[0, 0].numpy() + 1) / 2
    np.testing.assert_allclose(values_in(sample), expected, atol=0.51)
    varied = ganloom.run_tool("stylegan2 vary", run, picture=sample, out=tmp_path / "like", count=1, amount=0)
    np.testing.assert_allclose(values_in(varied.files[0]), expected, atol=1)
    found = {"picture": sample, "steps": 1, "backbone": "none", "out": tmp_path / "found"}
    for files in (
        ganloom.run_tool("stylegan2 project", run, **found).files,
        ganloom.run_tool("sample", run, out=tmp_path / "atlas", count=4, atlas=True).files,
    ):
        with Image.open(files[0]) as image:
            assert (image.mode, np.asarray(image).min() >= low) == (mode, True)
    with Image.open(ganloom.run_tool("sample", run, out=tmp_path / "grid", grid=True).files[0]) as grid:
        assert grid.mode == "L"

    write_set(fewer := tmp_path / "fewer", [(1500, 2000)] * 4, dtype)
    assert ganloom.train("stylegan2", fewer, tmp_path / "next", init_from=run, **options).value_scale == (
        model.value_scale
    )
    assert read_as_trained(model.spec, fewer).value_scale == model.value_scale


@pytest.mark.slow
def test_a_singan_gives_results_in_its_photos_range(tmp_path):
    (values,) = write_set(tmp_path, [(-50, 270)], np.float32)
    values[0, 0] = np.nan
    Image.fromarray(values).save(photo := tmp_path / "0.tif")
    model = ganloom.train("singan", photo, run := tmp_path / "run", preset="tiny", steps=6)
    (sample,) = ganloom.run_tool("sample", run, out=tmp_path / "samples", count=1).files
    np.testing.assert_allclose(values_in(sample), -50 + 160 * (model.generate()[0, 0].numpy() + 1), atol=1e-3)
    (mask := Image.new("L", (32, 32))).paste(255, (20, 20, 28, 28))
    (filled,) = ganloom.run_tool("singan inpaint", run, picture=photo, mask=mask, out=tmp_path / "out").files
    np.testing.assert_array_equal(values_in(filled)[:20], values[:20])
    np.testing.assert_array_equal(np.asarray(model.extend(left=8))[:, 8:], values)
    for result in (model.harmonize(photo, mask), model.paint(photo), model.upscale(photo, factor=2)):
        assert np.asarray(result).mean() == pytest.approx(110, abs=60)


def test_a_run_does_not_go_on_with_another_scale(tmp_path):
    def add(peak):
        Image.fromarray(np.linspace(0, peak, 256, dtype="f").reshape(16, 16)).save(data / f"{peak}.tif")

    (data := tmp_path / "heights").mkdir()
    for peak in (100, 200, 300):
        add(peak)
    ganloom.train("stylegan2", data, tmp_path / "run", method="adversarial", preset="tiny", steps=1)
    add(900)
    with pytest.raises(InputError, match="another range of values"):
        ganloom.resume(tmp_path / "run", steps=2, allow_changed_data=True)
