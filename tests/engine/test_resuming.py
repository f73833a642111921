"""Resuming on changed data, under odd names, and with a very long log."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch

import ganloom
from ganloom import InputError
from ganloom.runs import metrics_log
from ganloom.runs.folder import RunFolder
from ganloom.storage.archive import Archive
from tests.support import TOY, draw_pairs, draw_photo, draw_pictures, metrics, run_here

TINY = {"method": "adversarial", "preset": "tiny"}  # which has one stage


@pytest.fixture
def trained(tmp_path):
    data, run = draw_pictures(tmp_path), tmp_path / "run"
    ganloom.train("stylegan2", data, run, **TINY, steps=2)
    return data, run


def test_changed_data_is_named_and_may_be_allowed(trained, capsys):
    data, run = trained
    assert json.loads((run / "data-files.json").read_text())["format_version"] == 2
    assert run_here("sample", run, "--out", data / "samples", "--count", 2) == 0
    (data / "odd" / "1.png").unlink()
    draw_photo(data / "even" / "2.png", (24, 24), seed=99)
    config = (run / "config.toml").read_text()
    assert run_here("resume", run, "--steps", 3) == 2
    said = capsys.readouterr().err
    named = ("(samples/", "Removed 1 file (odd/1.png)", "Changed 1 file (even/2.png)", "as generated")
    assert all(words in said for words in (*named, "--allow-changed-data")), said
    assert (run / "config.toml").read_text() == config

    assert run_here("resume", run, "--steps", 3, "--allow-changed-data") == 0
    assert all(words in (run / "log.txt").read_text() for words in named)
    ganloom.resume(run, steps=4)  # this data is now the run's
    (data / "odd" / "3.png").unlink()
    with pytest.raises(InputError, match=r"trained on\. Removed 1 file \(odd/3\.png\)\.\n"):
        ganloom.resume(run, steps=5)


@pytest.mark.parametrize("content", [None, "{", '{"format_version": 99}'])
def test_a_run_without_a_usable_list_still_resumes(trained, content):
    data, run = trained
    (run / "data-files.json").unlink()
    if content:
        (run / "data-files.json").write_text(content)
    (data / "odd" / "1.png").unlink()
    with pytest.raises(InputError, match="no list of its files"):
        ganloom.resume(run, steps=3)
    ganloom.resume(run, steps=3, allow_changed_data=True)
    assert metrics(run)[-1]["step"] == 3


@pytest.mark.filterwarnings("ignore:The data has changed")
def test_data_that_needs_other_networks_is_refused_even_if_allowed(faces, tmp_path):
    data, run = draw_pictures(tmp_path), tmp_path / "run"
    ganloom.train("stylegan2", data, run, **TINY, steps=1, pictures={"labels": True})
    (data / "odd").rename(data / "another")
    with pytest.raises(InputError, match=r"other classes .*\(another, odd\).*--init-from"):
        ganloom.resume(run, steps=2, allow_changed_data=True)
    (data / "another").rename(data / "odd")
    ganloom.resume(run, steps=2)

    data, run = shutil.copytree(faces, tmp_path / "faces"), tmp_path / "people"
    ganloom.train("arcface", data, run, preset="tiny", steps=1, faces={"hold_out": 0})
    shutil.rmtree(data / "person0")
    with pytest.raises(InputError, match=r"networks do not fit.*--init-from"):
        ganloom.resume(run, steps=2, allow_changed_data=True)


def test_a_model_of_one_picture_never_continues_on_another(tiny_run, tmp_path):
    run, other = shutil.copytree(tiny_run, tmp_path / "run"), draw_photo(tmp_path / "photo.png", seed=1)
    with pytest.raises(InputError, match="train a new run"):
        ganloom.resume(run, data=other, allow_changed_data=True)


def test_files_that_a_table_points_to_are_named(tmp_path):
    data, run = draw_pairs(tmp_path, count=3), tmp_path / "run"
    names = [f"{colour}/take{n}" for colour in ("red", "blue") for n in range(3)]
    rows = [f"images/{name}.png,audio/{name}.wav" for name in names]
    (data / "pairs.csv").write_text("\n".join(["image,audio", *rows]))
    ganloom.train("cmcgan", data / "pairs.csv", run, preset="tiny", steps=1)
    draw_photo(data / "images" / "red" / "take1.png", (16, 16))
    with pytest.raises(InputError, match=r"Changed 1 file \(images/red/take1\.png\)"):
        ganloom.resume(run, steps=2)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".gif"])
def test_our_own_output_among_the_data_is_warned_of(tmp_path, suffix):
    data = draw_pictures(tmp_path)
    assert not any(
        "generated" in text for text in ganloom.check("stylegan2", data, preset="tiny")["warnings"]
    )
    ganloom.save(torch.zeros(*[2] * (suffix == ".gif"), 3, 24, 24), data / f"made{suffix}")
    assert f"1 file (made{suffix})" in ganloom.check("stylegan2", data, preset="tiny")["warnings"][-1]


def test_names_that_are_not_unicode_resume(tmp_path):
    try:
        (folder := tmp_path / os.fsdecode(b"caf\xe9 100%41")).mkdir()
    except (OSError, UnicodeError):
        pytest.skip("this system takes only Unicode names")
    data, first, second = draw_pictures(folder), folder / "first", tmp_path / "second"
    ganloom.train("stylegan2", data, first, **TINY, steps=1)
    ganloom.train("stylegan2", data, second, **TINY, steps=1, init_from=first)
    for run in (first, second):
        assert run_here("resume", run, "--steps", 2) == 0
        assert ganloom.load(run).training_data == data


def test_equal_models_have_equal_bytes():
    archive = Archive({"recipe": "é", "training": {}}, {"recipe.model.weight": torch.ones(3)})
    (content,) = {archive.to_bytes() for _ in range(20)}
    assert Archive.from_bytes(content, "it").config == archive.config


def test_a_long_log_is_thinned_but_callbacks_can_read_it_all(photo, tmp_path, monkeypatch):
    ganloom.train(TOY, photo, tmp_path, preset="tiny", steps=4)
    folder, seen = RunFolder(tmp_path), []
    lines = folder.metrics.read_text().splitlines(keepends=True)
    scored = json.dumps(json.loads(lines[0]) | {"score/mine": 1.0}) + "\n"
    folder.metrics.write_text(
        "".join([*lines[:1] * 5000, scored, *lines[:1] * 5000, *lines, '{"step": 5, "s'])
    )
    parsed = []
    monkeypatch.setattr(metrics_log.migrate, "metrics", lambda config: lambda row: parsed.append(row) or row)
    monkeypatch.setattr(metrics_log, "OUTLINE_ROWS", 100)
    ganloom.resume(tmp_path, steps=5, recipe=TOY)
    assert len(parsed) < 1000
    assert "<dt>mine</dt>" in folder.report.read_text()

    class Reader(ganloom.Callback):
        def on_step(self, run):
            seen.append((type(run.history), len(run.history), run.history[-1]["step"]))

    ganloom.resume(tmp_path, steps=7, recipe=TOY, callbacks=[Reader()])
    assert seen == [(list, 10_007, 6), (list, 10_008, 7)]
    assert len(metrics(tmp_path)) == 10_008


def test_the_outline_stays_small_while_training(photo, tmp_path, monkeypatch):
    for name in ("metrics_log.OUTLINE_ROWS", "callbacks.OUTLINE_ROWS", "metrics_log.LAST_ROWS"):
        monkeypatch.setattr(f"ganloom.runs.{name}", 2)
    runs = []

    class Keeper(ganloom.Callback):
        def on_start(self, run):
            assert run.history == []
            runs.append(run)

    ganloom.train(TOY, photo, tmp_path, preset="tiny", steps=40, callbacks=[Keeper()])
    steps = [row["step"] for row in runs[0].outline]
    assert len(steps) < 25 and {1, 20, 21, 40} <= set(steps)
    assert [row["step"] for row in runs[0].history] == list(range(1, 41))


def test_changed_data_replaces_the_runs_copy_which_is_kept(tmp_path):
    def packed():
        return Path(shutil.make_archive(tmp_path / "set", "zip", pictures)).read_bytes()

    pictures, run = draw_pictures(tmp_path), tmp_path / "run"
    first = packed()
    ganloom.train("stylegan2", tmp_path / "set.zip", run, **TINY, steps=1)
    (pictures / "odd" / "1.png").unlink()
    second = packed()
    ganloom.resume(run, steps=2, allow_changed_data=True)
    assert (run / "superseded" / "data-1" / "set.zip").read_bytes() == first
    assert (run / "data" / "set.zip").read_bytes() == second
    ganloom.resume(run, steps=3)


def test_a_signal_after_the_last_step_still_ends_the_program(photo, tmp_path):
    class Late(ganloom.Callback):
        def on_end(self, run):
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt):
        ganloom.train("singan", photo, tmp_path, preset="tiny", steps=4, callbacks=[Late()])
    assert metrics(tmp_path)[-1]["step"] == 4
