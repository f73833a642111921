"""Clips as artists have them: short, transparent and on sheets, both as data and as results."""

import json

import pytest
import torch
from PIL import Image, ImageDraw, ImageSequence

import ganloom
from ganloom import InputError
from ganloom.config.resolve import resolve
from ganloom.media import animations
from ganloom.media.marking import source_type
from ganloom.media.pictures import with_own_channels
from ganloom.recipes.mocogan_hd.clip_files import Slicing
from ganloom.recipes.mocogan_hd.reading import read_clips
from ganloom.recipes.mocogan_hd.settings import MoCoGANSettings
from tests.recipes.mocogan_hd.test_clips import counting
from tests.support import run_here, write_video

ROWS = (6, 4, 0, 5)  # cells in use


def draw_sheet(path, gap=0):
    sheet = Image.new("RGBA", (6 * (16 + gap) - gap, 4 * (16 + gap) - gap))
    for row, cells in enumerate(ROWS):
        for column in range(cells):
            left, top = column * (16 + gap), row * (16 + gap)
            box = left + 1 + column, top + 1, left + 9 + column, top + 14
            ImageDraw.Draw(sheet).rectangle(box, (60 * row, 40 * column, 0, 255))
    sheet.save(path)
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sprites")
    options = {"preset": "tiny", "steps": 2, "clips.tile": "16x16"}
    ganloom.train("mocogan-hd", draw_sheet(folder / "sheet.png"), folder / "run", **options)
    return folder / "run"


def frames_of(path):
    with Image.open(path) as image:
        return torch.stack(
            [with_own_channels(frame.convert("RGBA")) for frame in ImageSequence.Iterator(image)]
        )


@pytest.mark.parametrize("gap", [0, 2])
@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
def test_each_row_of_a_sheet_is_a_clip_with_its_transparency(gap, cache_bytes, tmp_path):
    automatic = {"frames": None, "stride": None, "channels": None, "cache_bytes": cache_bytes}
    clips = read_clips(draw_sheet(tmp_path / "s.png", gap), 16, slicing=Slicing((16, 16)), **automatic)
    assert [clip.name for clip in clips.clips] == [f"s.png, row {n}" for n in (1, 2, 4)]
    assert (clips.lengths, clips.frames, clips.stride, clips.rate) == ([6, 4, 5], 4, 1, 10)
    last = clips[len(clips) - 1]
    assert last[:, :, 8, 8].tolist() == [[180, 40 * column, 0, 255] for column in range(1, 5)]
    assert last[0, :, 0, 0].tolist() == [255, 255, 255, 0]


def test_the_default_method_trains_on_short_rows_and_holds_out_none_of_one_sheet(tmp_path):
    sheet = Image.open(draw_sheet(tmp_path / "one.png"))
    tall = Image.new("RGBA", (sheet.width, 8 * sheet.height))
    for n in range(8):
        tall.paste(sheet, (0, n * sheet.height))
    tall.save(tmp_path / "tall.png")
    settings = resolve(MoCoGANSettings, {"clips.tile": "16x16"}, None, "cpu")
    clips = ganloom.MoCoGANRecipe.read_data(tmp_path / "tall.png", settings)
    assert (clips.lengths, clips.frames, len(clips), clips.held_out) == ([6, 4, 5] * 8, 5, 24, [])


def test_a_sheet_without_a_tile_is_refused_with_that_remedy(tmp_path):
    with pytest.raises(InputError, match=r"--clips\.tile"):
        ganloom.check("mocogan-hd", draw_sheet(tmp_path / "sheet.png"))


@pytest.mark.parametrize(
    ("lengths", "given", "window"),
    [
        ([31, 40], {}, (16, 2)),
        ([24, 30], {}, (16, 1)),
        ([8, 12], {}, (8, 1)),
        ([9, 12], {"stride": 2}, (5, 2)),
        ([9, 12], {"frames": 4}, (4, 2)),
        ([3, 60, 60], {}, (16, 2)),  # one scrap does not shorten all windows
    ],
)
def test_the_window_fits_the_clips(lengths, given, window, tmp_path):
    for n, length in enumerate(lengths):
        write_video(tmp_path / f"{n}.mp4", counting(length))
    clips = read_clips(tmp_path, 16, **{"frames": None, "stride": None} | given)
    assert (clips.frames, clips.stride) == window


@pytest.mark.parametrize(("flags", "suffix"), [([], "webp"), (["--format", "png"], "png")])
def test_animated_pictures_keep_every_pixel_and_are_marked(flags, suffix, run, tmp_path):
    assert run_here("sample", run, "--out", tmp_path, "--count", 1, *flags) == 0
    (file,) = tmp_path.glob(f"*.{suffix}")
    drawn, saved = ganloom.load(run).generate()[0], frames_of(file)
    assert drawn[:, 3].min() == -1 and (saved - drawn)[:, 3].abs().max() < 0.01
    assert ((saved - drawn) * (drawn[:, 3:] > -0.99)).abs().max() < 0.01
    assert source_type().encode() in file.read_bytes()
    assert read_clips(file, 16, frames=4, stride=1).rate == 10


def test_an_atlas_and_a_folder_of_frames_hold_the_same_clips(run, tmp_path):
    for flag in ("--atlas", "--as-frames"):
        assert run_here("sample", run, "--out", tmp_path / flag[2:], "--count", 2, "--frames", 3, flag) == 0
    described = json.loads((tmp_path / "atlas" / "atlas-0.json").read_text())
    sheet = frames_of(tmp_path / "atlas" / described["meta"]["image"])[0]
    assert sheet.shape == (4, 32, 48) and len(described["animations"]) == 2
    for clip, names in described["animations"].items():
        for name, file in zip(names, sorted((tmp_path / "as-frames" / clip).iterdir()), strict=True):
            x, y, width, height = described["frames"][name]["frame"].values()
            assert torch.equal(sheet[:, y : y + height, x : x + width], frames_of(file)[0])


def test_animate_writes_each_of_those_forms(run, tmp_path):
    ganloom.load(run).image.sample()[0].save(picture := tmp_path / "hero.png")
    command = ["mocogan-hd", "animate", run, picture, "--steps", 1, "--frames", 3, "--out"]
    for out, *flags in (["usual"], ["walk.png", "--atlas"], ["frames", "--as-frames"]):
        assert run_here(*command, tmp_path / out, *flags) == 0
        assert run_here(*command, tmp_path / out, *flags) == 2  # and never overwrites
    assert len(frames_of(tmp_path / "usual" / "animate.webp")) == 3
    row = torch.cat([frames_of(file) for file in sorted((tmp_path / "frames").iterdir())], dim=3)
    assert torch.equal(frames_of(tmp_path / "walk.png"), row)
    assert list(json.loads((tmp_path / "walk.json").read_text())["animations"]) == ["walk"]
    assert run_here(*command, tmp_path / "again.webp", "--like", tmp_path / "frames") == 0


@pytest.mark.parametrize("flags", ["--atlas --grid", "--atlas --as-frames", "--as-frames --format mp4"])
def test_forms_that_exclude_each_other_are_refused(flags, run, tmp_path):
    assert run_here("sample", run, "--out", tmp_path / "out", *flags.split()) == 2
    assert not (tmp_path / "out").exists()


def test_an_animation_too_large_to_hold_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(animations, "MOST_HELD", 200)
    with pytest.raises(InputError, match="write an MP4"):
        ganloom.save(torch.zeros(4, 3, 8, 8), tmp_path / "long.webp")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "method", [pytest.param(name, marks=pytest.mark.slow) for name in ("replay", "trace")]
)
def test_the_other_methods_keep_transparency_too(method, tmp_path):
    options = {"preset": "tiny", "method": method, "steps": 4, "clips.tile": "16x16"}
    model = ganloom.train("mocogan-hd", draw_sheet(tmp_path / "sheet.png"), tmp_path / "run", **options)
    assert model.generate().shape == (1, 4, 4, 16, 16)
