"""A run goes on without a network, without locks, after a failed write, and past its end."""

import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest

import ganloom
from ganloom import Progress
from ganloom.engine.schedules import LRSchedule, scheduled_factor
from ganloom.engine.trainer import Trainer
from tests.cases import DATA, StopAt
from tests.support import TOY, assert_same_state, metrics, run_here


def status(run):
    return json.loads((run / "status.json").read_text())


@pytest.fixture
def train(photo, tmp_path):
    def run(**options):
        ganloom.train(TOY, photo, tmp_path / "run", preset="tiny", steps=12, **options)
        return tmp_path / "run"

    return run


@pytest.mark.parametrize(
    ("recipe", "section"),
    [
        ("stylegan2", "fit"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in (("mocogan-hd", "image.fit"), ("simswap", "critic"), ("vec2face", "loss"))
        ),
    ],
)
def test_the_checkpoint_supplies_the_backbone(recipe, section, small_backbone, tmp_path):
    name, weights = small_backbone[0], Path(shutil.copy(small_backbone[1], tmp_path))
    options = {
        "preset": "tiny",
        "steps": 8,
        f"{section}.backbone": name,
        f"{section}.backbone_weights": weights,
    } | ({"method": "replay"} if recipe == "mocogan-hd" else {})  # whose default has no backbone
    data = DATA[recipe](tmp_path)
    ganloom.train(recipe, data, tmp_path / "whole", **options)
    ganloom.train(recipe, data, tmp_path / "run", callbacks=[StopAt(1)], **options)
    weights.unlink()
    ganloom.resume(tmp_path / "run")
    assert_same_state(tmp_path / "whole", tmp_path / "run")


def test_it_trains_and_resumes_where_there_are_no_locks(train, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    run = train(callbacks=[StopAt(3)])
    ganloom.resume(run, recipe=TOY)
    assert (status(run)["state"], status(run)["step"]) == ("finished", 12)
    assert any("has no locks" in warning for warning in status(run)["warnings"])


@pytest.mark.parametrize("name", ["status.json", "report.html"])
@pytest.mark.parametrize("failing", [0, 1])
def test_it_survives_a_failed_write_of_a_file_that_only_shows_it(train, monkeypatch, name, failing):
    replace, writes = Path.replace, itertools.count()

    def flaky(path, target):
        if target.name == name and next(writes) == failing:
            raise OSError(errno.ESTALE, "Stale file handle")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", flaky)
    found = status(train())
    assert (found["state"], found["step"]) == ("finished", 12)
    assert any(f"{name} could not be updated" in warning for warning in found["warnings"])


@pytest.mark.parametrize(
    ("stopped_at", "minutes", "state", "step"),
    [(12, 5, "finished", 17), (4, 3, "stopped", 7), (4, 8, "finished", 12), (4, 11, "finished", 15)],
)
def test_resuming_for_some_minutes_takes_just_those(train, monkeypatch, stopped_at, minutes, state, step):
    monkeypatch.setattr(Trainer, "now", lambda trainer: 60.0 * trainer.at.step)  # a minute a step
    run = train(callbacks=[StopAt(stopped_at)])
    assert run_here("resume", run, "--minutes", minutes, "--recipe", TOY) == 0
    assert (status(run)["state"], status(run)["step"]) == (state, step)
    ganloom.resume(run, recipe=TOY)  # which completes the plan, and nothing more
    assert [row["step"] for row in metrics(run)] == list(range(1, max(step, 12) + 1))


def test_a_finished_run_says_how_to_train_on(train, capsys):
    run = train()
    ganloom.resume(run, recipe=TOY)
    assert f"To train on, use: ganloom resume {run} --minutes 5" in capsys.readouterr().out
    for options in ({"minutes": 0}, {"minutes": 1, "steps": 20}):
        with pytest.raises(ganloom.InputError, match="minutes"):
            ganloom.resume(run, recipe=TOY, **options)


@pytest.mark.parametrize(("floor", "factor"), [(0, 0.1), (0.02, 0.02098), (0.5, 0.5005)])
def test_added_steps_have_a_rate_that_learns(floor, factor):
    assert scheduled_factor(LRSchedule("linear", floor=floor), Progress(0, 1005, 1000)) == pytest.approx(
        factor
    )
