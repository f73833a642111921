"""What people do with a trained model, through the command and through Python."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageChops
from torchvision.datasets import ImageFolder

import ganloom
from ganloom import InputError
from ganloom.data.pictures import read_pictures
from ganloom.media.pictures import record_of, with_record
from ganloom.report.scores import shown_scores
from tests.support import draw_photo, draw_pictures, run_here


def pixels(picture):
    return np.asarray(picture if isinstance(picture, Image.Image) else Image.open(picture), float)


@pytest.fixture
def scoring(small_backbone):
    return "--backbone", small_backbone[0], "--backbone-weights", small_backbone[1], "--count", 8


@pytest.fixture
def run(labelled_run, tmp_path):
    return shutil.copytree(labelled_run, tmp_path / "run")


def test_a_saved_sample_is_varied_without_a_projection(run, tmp_path, capsys):
    assert run_here("sample", run, "--out", tmp_path / "drawn", "--count", 3, "--truncation", 0.7) == 0
    favourite = sorted((tmp_path / "drawn").iterdir())[2].rename(tmp_path / "favourite.png")
    distances = []
    for amount in (0, 0.3, 1):
        out = tmp_path / f"by-{amount}"
        assert (
            run_here("stylegan2", "vary", run, favourite, "--out", out, "--count", 5, "--amount", amount) == 0
        )
        variations = np.stack([pixels(file) for file in out.iterdir()])
        distances.append(np.abs(variations - pixels(favourite)).mean())
        assert len(variations) == 5
    assert distances[0] == 0 < distances[1] < distances[2]
    assert "projected" not in "".join(capsys.readouterr())


def test_a_variation_can_be_varied_in_turn(run):
    model = ganloom.load(run)
    variation = model.vary(model.sample()[0], count=1)[0]
    assert np.array_equal(pixels(model.vary(variation, count=1, amount=0)[0]), pixels(variation))


def test_a_sample_of_format_1_is_varied_without_a_projection(run, tmp_path):
    model = ganloom.load(run)
    sample = model.sample(2, seed=3, truncation=0.7)[1]
    ganloom.save(with_record(sample, record_of(sample) | {"format_version": 1}), tmp_path / "old.png")
    assert record_of(tmp_path / "old.png")["format_version"] == 1
    result = ganloom.run_tool("stylegan2 vary", model, picture=tmp_path / "old.png", count=1, amount=0)
    (varied,) = result.content
    assert result.notes == [] and np.array_equal(pixels(varied), pixels(sample))
    assert record_of(varied)["format_version"] == 2


def test_another_picture_is_projected_first(run, tmp_path, capsys):
    words = "--out", tmp_path / "out", "--count", 2, "--steps", 3, "--backbone", "none"
    assert run_here("stylegan2", "vary", run, draw_photo(tmp_path / "photo.jpg"), *words) == 0
    assert "projected" in "".join(capsys.readouterr())
    assert len(list((tmp_path / "out").iterdir())) == 2


def test_an_atlas_holds_each_sample_where_its_json_says(run, tmp_path):
    assert run_here("sample", run, "--out", tmp_path / "atlas.png", "--atlas", "--count", 5) == 0
    sheet, listed = Image.open(tmp_path / "atlas.png"), json.loads((tmp_path / "atlas.json").read_text())
    assert sheet.size == (48, 32)
    for entry, sample in zip(listed["frames"].values(), ganloom.load(run).sample(5), strict=True):
        x, y, w, h = map(entry["frame"].get, "xywh")
        assert np.array_equal(pixels(sheet.crop((x, y, x + w, y + h)).convert("RGB")), pixels(sample))


def test_a_sheet_trains_on_its_cells_at_their_size(tmp_path):
    sheet = draw_photo(tmp_path / "sheet.png", (48, 48))
    with pytest.raises(InputError, match=r"--pictures\.tile"):
        ganloom.check("stylegan2", sheet, preset="tiny")
    model = ganloom.train(
        "stylegan2", sheet, tmp_path / "run", preset="tiny", steps=2, pictures={"tile": "12x24"}
    )
    assert model.sample()[0].size == (12, 24)


def test_a_synthetic_set_is_read_by_torchvision_and_by_ganloom(run, pictures, tmp_path):
    out = tmp_path / "set"
    assert run_here("sample", run, "--out", out, "--by-class", "--count", 6) == 0
    assert (ImageFolder(out).classes, ImageFolder(out).targets) == (["even", "odd"], [0, 0, 0, 1, 1, 1])
    assert read_pictures(out, 16, labelled=True).classes == ["even", "odd"]
    real = read_pictures(pictures, 16)
    table = (out / "metadata.csv").read_text("utf-8-sig")
    assert not any(name in table for name in real.names)
    for row in csv.DictReader(table.splitlines()):
        assert list(row) == ["file_name", "class", "seed", "index", "distance", "near_copy"]
        sample = pixels(out / row["file_name"]).transpose(2, 0, 1)
        distances = [
            np.sqrt(np.mean((turned - real[n][0].numpy()) ** 2)) / 255
            for n in range(len(real))
            for turned in (sample, sample[..., ::-1])
        ]
        assert float(row["distance"]) == pytest.approx(min(distances), abs=1e-3)


def test_a_synthetic_set_has_every_class(run, tmp_path):
    assert len(ganloom.run_tool("sample", run, out=tmp_path / "set", by_class=True).files) == 2 * 16 + 1
    with pytest.raises(InputError, match="there are 2 classes"):
        ganloom.run_tool("sample", run, out=tmp_path / "one", by_class=True, count=1)


def test_a_class_name_cannot_steer_the_terminal():
    assert shown_scores({"classes": {"\x1b[2Jé\n": {"recall": 1}}}) == {r"classes: \x1b[2Jé\n": "recall 1"}


def test_scores_are_kept_in_the_report_and_the_card_and_compared(
    run, labelled_run, scoring, tmp_path, capsys
):
    for seed in (0, 1):
        capsys.readouterr()
        assert run_here("evaluate", run, "--json", "--seed", seed, *scoring) == 0
    scores = json.loads(capsys.readouterr().out)
    assert list(scores["classes"]) == ["even", "odd"]
    assert scores["frechet_distance_spread"] > 0
    assert Image.open(scores["closest_pairs"]).width > 8 * 16
    shown = f"{scores['frechet_distance']:.4g}"
    for file in ("report.html", "README.md"):
        assert shown in (text := (run / file).read_text())
        assert text.count("nearest pixel ratio") == 1
    assert run_here("compare", run, labelled_run, "--out", tmp_path / "both.html") == 0
    assert shown in capsys.readouterr().out
    assert shown in (page := (tmp_path / "both.html").read_text())
    assert "<svg" in page


def test_a_run_keeps_its_own_copy_of_a_sheet_and_names_the_real_set(run, scoring, tmp_path):
    assert run_here("evaluate", run, "--sheet", tmp_path / "pairs.png", *scoring) == 0
    assert (run / "evaluations" / "0001.png").read_bytes() == (tmp_path / "pairs.png").read_bytes()
    assert "real checksum" in (run / "report.html").read_text()


def test_a_folder_of_copies_scores_as_such(pictures, scoring, capsys):
    assert run_here("evaluate", pictures, "--data", pictures, "--json", *scoring) == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["coverage"], scores["copies_or_blends"]) == (1, 1)
    assert scores["scored_against"] == "the training set"
    assert scores["nearest_pixel_ratio"] == pytest.approx(0, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("has_split", [False, True])
def test_utility_is_tested_on_pictures_that_training_left_out(tmp_path, small_backbone, has_split):
    for n in range(16):
        part = ("val" if n < 4 else "train") if has_split else ""
        (folder := tmp_path / "set" / part / ("red", "blue")[n % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 16), ((200, 16 * n, 0), (0, 16 * n, 200))[n % 2]).save(folder / f"{n}.png")
    options = {"labels": True} if has_split else {"labels": True, "hold_out": 0.25}
    model = ganloom.train(
        "stylegan2", tmp_path / "set", tmp_path / "run", preset="tiny", steps=2, pictures=options
    )
    scores = model.evaluate(
        utility=True, count=8, backbone=small_backbone[0], backbone_weights=small_backbone[1]
    )
    assert model.spec.class_counts == [6, 6]
    assert scores["utility_tested_on"] == "4 real pictures, which the generator never saw"
    assert scores["utility_real"] == 1


@pytest.mark.parametrize(
    ("options", "size", "mode"),
    [
        ({"size": 32}, (32, 32), "RGB"),
        ({"size": 8}, (8, 8), "RGB"),
        ({"pictures": {"aspect": 2}}, (16, 8), "RGB"),
        ({"pictures": {"channels": 1, "labels": False}}, (16, 16), "L"),
        ({"pictures": {"channels": 4}}, (16, 16), "RGBA"),
        ({"method": "blend"}, (16, 16), "RGB"),
    ],
)
def test_fine_tuning_takes_what_fits(labelled_run, pictures, tmp_path, options, size, mode):
    options = {"method": "adversarial", "preset": "tiny", "steps": 2} | options
    model = ganloom.train("stylegan2", pictures, tmp_path, init_from=labelled_run, **options)
    assert (model.sample()[0].size, model.sample()[0].mode) == (size, mode)
    ours, theirs = (one.generator.convs[0].weight for one in (model, ganloom.load(labelled_run)))
    assert (ours - theirs).abs().max() < 0.05


def test_fine_tuning_names_new_classes(labelled_run, tmp_path):
    (data := draw_pictures(tmp_path)).joinpath("odd").rename(data / "new")
    ganloom.train("stylegan2", data, tmp_path / "run", preset="tiny", steps=2, init_from=labelled_run)
    assert "classes are new: new." in (tmp_path / "run" / "log.txt").read_text()


def test_fine_tuning_says_why_it_has_no_classes(labelled_run, tmp_path):
    draw_photo((data := draw_pictures(tmp_path)) / "cover.png")
    ganloom.train("stylegan2", data, tmp_path / "run", preset="tiny", steps=2, init_from=labelled_run)
    assert "cover.png is not in a class's folder" in (tmp_path / "run" / "log.txt").read_text()


def test_fine_tuning_on_tiles_keeps_their_shape(labelled_run, tmp_path):
    sheet, options = draw_photo(tmp_path / "sheet.png", (32, 32)), {"pictures": {"tile": "8x16"}, "steps": 2}
    model = ganloom.train(
        "stylegan2", sheet, tmp_path / "run", preset="tiny", init_from=labelled_run, **options
    )
    assert model.sample()[0].size == (8, 16)


def test_a_thin_model_is_fine_tuned_on_its_own_data(tmp_path):
    (data := tmp_path / "strips").mkdir()
    for n in range(5):
        draw_photo(data / f"{n}.png", (320, 32), seed=n)
    ganloom.train("stylegan2", data, tmp_path / "first", preset="tiny", size=80, steps=2)
    model = ganloom.train(
        "stylegan2", data, tmp_path / "next", preset="tiny", steps=2, init_from=tmp_path / "first"
    )
    assert model.sample()[0].size == (80, 8)
    assert "afresh" not in (tmp_path / "next" / "log.txt").read_text()


@pytest.mark.parametrize(("around", "is_cleaned"), [(0, True), (25, False)])
def test_alpha_has_no_haze_unless_the_data_has(tmp_path, around, is_cleaned):
    sprite = Image.new("RGBA", (16, 16), (200, 0, 0, around))
    sprite.paste((200, 0, 0, 255), (4, 4, 12, 12))
    sprites = [ImageChops.offset(sprite, shift, 0) for shift in range(-3, 3)]
    model = ganloom.train("stylegan2", sprites, tmp_path, method="published", preset="tiny", steps=1)
    alpha = np.stack([pixels(sample)[..., 3] for sample in model.sample(8)])
    assert ((alpha > 0) & (alpha < 50)).any() != is_cleaned
