import json

import numpy as np
import pytest
import torch

import ganloom
from ganloom.cli import main
from ganloom.media.pictures import read_picture


@pytest.fixture(scope="module")
def model(labelled_run):
    return ganloom.load(labelled_run, device="cpu")


def test_full_truncation_with_fixed_noise_gives_one_picture(model):
    first, second = model.generate(2, truncation=0, noise="stored")
    assert torch.equal(first, second)
    assert model.generate(8, truncation=0.5).std(0).mean() < model.generate(8).std(0).mean()


def test_labels_are_folder_names(model):
    assert not torch.equal(model.generate(label="even"), model.generate(label="odd"))
    with pytest.raises(ganloom.InputError, match="even, odd"):
        model.generate(label="prime")


def test_an_interpolation_passes_through_the_samples(model):
    frames = model.interpolate(stops=3, frames=12)
    assert frames[::4] == model.sample(3, noise="stored")
    assert len({frame.tobytes() for frame in frames}) == 12


@pytest.mark.parametrize(("split", "source"), [(1, 0), (0, 1)])
def test_mixing_runs_from_the_rows_picture_to_the_columns(model, split, source):
    assert (
        model.mix(rows=1, columns=1, split=split).crop((18, 18, 34, 34))
        == model.sample(2, noise="stored")[source]
    )


def test_projection_finds_one_of_the_generators_own_pictures(model, small_backbone):
    target, average = (model.generate(noise="stored", truncation=psi)[0] for psi in (1, 0))
    picture, style = model.project(
        target, steps=150, backbone=small_backbone[0], backbone_weights=small_backbone[1]
    )
    assert (read_picture(picture) - target).abs().mean() < 0.4 * (average - target).abs().mean()
    assert model.render(style) == picture


@pytest.mark.parametrize(
    ("method", "options", "words"),
    [
        ("mix", {"rows": 0}, "rows cannot be 0"),
        ("mix", {"row": 1}, "Did you mean rows"),
        ("interpolate", {"stops": 9, "frames": 8}, "one for each stop"),
        ("interpolate", {"label": "prime"}, "no class prime"),
        ("vary", {"picture": torch.zeros(3, 8, 8), "amount": 2}, "amount cannot be 2"),
        ("project", {"picture": torch.zeros(3, 8, 8), "steps": "many"}, "steps cannot be"),
        ("evaluate", {"count": 2}, "count cannot be 2"),
    ],
)
def test_bad_arguments_are_refused_by_name(model, method, options, words):
    with pytest.raises(ganloom.InputError, match=words):
        getattr(model, method)(**options)


def test_the_commands(labelled_run, photo, small_backbone, tmp_path, capsys):
    run, out = str(labelled_run), str(tmp_path)
    for words in (
        ["interpolate", run, "--frames", "6"],
        ["mix", run, "--label", "odd"],
        ["project", run, str(photo), "--steps", "2", "--backbone", "none"],
    ):
        assert main(["stylegan2", *words, "--out", out]) == 0
    assert {path.name for path in tmp_path.iterdir()} == {
        "interpolate.mp4",
        "mix.png",
        "project.png",
        "project.npy",
    }
    assert np.load(tmp_path / "project.npy").shape == (16,)
    assert main(["singan", "animate", run, "--out", out]) == 2
    capsys.readouterr()
    flags = ("--backbone", small_backbone[0], "--backbone-weights", str(small_backbone[1]))
    main(["evaluate", run, "--count", "8", "--json", *flags])
    scores = json.loads(capsys.readouterr().out)
    assert (scores["backbone"], scores["samples"], scores["real_pictures"]) == ("test_resnet", 8, 7)
    assert scores["frechet_distance"] > scores["real_halves_frechet_distance"] > 0
