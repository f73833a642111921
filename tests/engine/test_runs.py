"""The life of a run folder: saving, stopping, resuming and refusing."""

import json
import shutil
import signal

import pytest
import safetensors.torch
import torch

import ganloom
from ganloom import InputError
from ganloom.runs.folder import RunFolder
from ganloom.runs.record import Record
from tests.support import TOY, assert_same_state, damage, draw_photo, metrics, run_python


@pytest.fixture
def run(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "run")


def test_the_last_few_and_the_periodic_checkpoints_stay(photo, tmp_path):
    ganloom.train(
        TOY,
        photo,
        tmp_path,
        preset="tiny",
        steps=17,
        checkpoint_every=2,
        keep_every=5,
        train={"keep_last": 2},
    )
    assert RunFolder(tmp_path).checkpoint_steps() == [0, 5, 10, 15, 16, 17]


@pytest.mark.parametrize(
    ("name", "processes"), [("SIGINT", 1), ("SIGTERM", 1), pytest.param("SIGTERM", 2, marks=pytest.mark.slow)]
)
def test_a_signal_saves_first(photo, tiny_run, tmp_path, name, processes):
    command = [
        "train",
        "singan",
        photo,
        "--out",
        tmp_path,
        "--preset",
        "tiny",
        "--steps",
        12,
        "--processes",
        processes,
    ]
    result = run_python("tests/interrupt.py", name, "mid-stage", 2, *command)
    assert result.returncode == 128 + getattr(signal, name)
    assert "Traceback" not in result.stderr
    assert "saved at step 2" in result.stdout
    ganloom.resume(tmp_path, processes=1)
    assert_same_state(tmp_path, tiny_run, tolerance=0 if processes == 1 else 1e-3)


@pytest.mark.parametrize(
    "harm",
    [damage, lambda path: path.write_bytes(path.read_bytes()[:999]), lambda path: path.write_bytes(b"")],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(run, tiny_run, capsys, harm):
    harm(RunFolder(run).checkpoint(12))
    ganloom.resume(run)
    said = capsys.readouterr().out
    assert "step-00000012.safetensors is damaged" in said
    assert "from step 9" in said
    assert "is damaged" in (run / "report.html").read_text()
    assert_same_state(run, tiny_run)


def test_when_every_checkpoint_is_damaged_starting_over_is_the_users_choice(run, tiny_run):
    for path in (run / "checkpoints").iterdir():
        damage(path)
    with pytest.warns(UserWarning, match="is damaged"), pytest.raises(InputError, match="--from 0"):
        ganloom.resume(run)
    ganloom.resume(run, from_step=0)
    assert_same_state(run, tiny_run)


def test_a_damaged_model_file_gives_way_to_the_checkpoint(run, tiny_run):
    damage(run / "model.safetensors")
    with pytest.warns(UserWarning, match="damaged"):
        assert torch.equal(ganloom.load(run).generate(), ganloom.load(tiny_run).generate())
    with pytest.raises(InputError, match="checksum"):
        ganloom.load(run / "model.safetensors")


def test_a_run_with_only_its_config_resumes_from_step_0(tiny_run, tmp_path, capsys):
    shutil.copy(tiny_run / "config.toml", tmp_path)
    ganloom.resume(tmp_path)
    assert "from step 0" in capsys.readouterr().out
    assert_same_state(tmp_path, tiny_run)


def test_a_model_without_its_checkpoints_is_never_lost(run, tiny_run):
    shutil.rmtree(run / "checkpoints")
    with pytest.raises(InputError, match="no checkpoint"):
        ganloom.resume(run)
    ganloom.resume(run, from_step=0)
    kept = run / "superseded" / "1" / "model.safetensors"
    assert kept.read_bytes() == (tiny_run / "model.safetensors").read_bytes()


def test_resume_leaves_another_programs_folder_alone(tmp_path):
    for name in ("config.toml", ".download.partial"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="not a ganloom run"):
        ganloom.resume(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"config.toml", ".download.partial"}


def test_a_fine_tuning_restarts_without_its_source(photo, run, tmp_path):
    ganloom.train("singan", photo, tmp_path / "tuned", preset="tiny", steps=12, init_from=run)
    shutil.rmtree(run)
    again = shutil.copytree(tmp_path / "tuned", tmp_path / "again")
    ganloom.resume(again, from_step=0)
    assert_same_state(again, tmp_path / "tuned")


@pytest.mark.slow
def test_a_run_of_one_process_continues_with_two(photo, tmp_path):
    ganloom.train(TOY, photo, tmp_path, preset="tiny", steps=4, train={"microbatch": 4})
    ganloom.resume(tmp_path, steps=6, processes=2, recipe=TOY)
    assert "2 processes" in (tmp_path / "log.txt").read_text()
    assert metrics(tmp_path)[-1]["step"] == 6


def test_going_back_keeps_what_came_later(run, tiny_run):
    ganloom.resume(run, from_step=4)
    kept = run / "superseded" / "1"
    assert (kept / "step-00000012.safetensors").read_bytes() == RunFolder(tiny_run).checkpoint(
        12
    ).read_bytes()
    assert metrics(run) == metrics(kept)
    with pytest.raises(InputError, match="among: 0, 4, 8, 9, 12"):
        ganloom.resume(run, from_step=5)


def test_extending_keeps_the_final_rate_and_may_be_done_in_parts(run, tiny_run, tmp_path):
    ganloom.resume(run, steps=14)
    ganloom.resume(run, steps=18)
    at_once = shutil.copytree(tiny_run, tmp_path / "at-once")
    ganloom.resume(at_once, steps=18)
    assert_same_state(run, at_once)
    assert [row["step"] for row in metrics(run)] == list(range(1, 19))
    assert len({row["generator/lr"] for row in metrics(run)[11:]}) == 1
    with pytest.raises(InputError, match="only extend"):
        ganloom.resume(run, steps=5)


def test_resuming_a_finished_run_changes_nothing(run, tiny_run):
    ganloom.resume(run)
    assert_same_state(run, tiny_run)
    assert metrics(run) == metrics(tiny_run)


def test_moved_data_is_found_and_changed_data_is_refused(tmp_path):
    photo, run = draw_photo(tmp_path / "a.png"), tmp_path / "run"
    ganloom.train("singan", photo, run, preset="tiny", steps=12)
    moved = photo.rename(tmp_path / "b.png")
    ganloom.resume(run, steps=13)  # from the run's own copy
    shutil.rmtree(run / "data")
    with pytest.raises(InputError, match="--data"):
        ganloom.resume(run, steps=14)
    with pytest.raises(InputError, match="not the data"):
        ganloom.resume(run, steps=14, data=draw_photo(tmp_path / "c.png", seed=1))
    ganloom.resume(run, steps=14, data=moved)
    ganloom.resume(run, steps=15)
    assert metrics(run)[-1]["step"] == 15


def test_train_never_writes_into_a_used_folder(photo, run, tiny_run, tmp_path):
    with pytest.raises(InputError, match="holds a run"):
        ganloom.train("singan", photo, run, preset="tiny", seed=1)
    assert_same_state(run, tiny_run)
    with pytest.raises(InputError, match="not empty"):
        ganloom.train("singan", photo, tmp_path, preset="tiny")
    with pytest.raises(InputError, match="not a writable folder"):
        ganloom.train("singan", photo, photo, preset="tiny")


def test_two_commands_cannot_write_to_one_run(run):
    with RunFolder(run).locked():
        result = run_python("-m", "ganloom", "resume", run, "--steps", 20)
    assert (result.returncode, "in use" in result.stderr) == (2, True)
    assert metrics(run)[-1]["step"] == 12


def test_minutes_records_its_steps_so_that_a_replay_is_exact(photo, tmp_path):
    run = tmp_path / "run"
    ganloom.train(TOY, photo, run, preset="tiny", minutes=0.05, keep_every=1000, log={"every": 50})
    stages = Record.read(run / "config.toml").stages
    assert all(stage.settled for stage in stages)
    assert sum(stage.steps for stage in stages) == metrics(run)[-1]["step"]
    replay = shutil.copytree(run, tmp_path / "replay")
    ganloom.resume(replay, from_step=0, recipe=TOY)
    assert_same_state(replay, run)


def test_a_stored_run_never_runs_its_recipes_file(photo, tmp_path):
    ganloom.train(TOY, photo, tmp_path, preset="tiny", steps=2)
    for function in (ganloom.load, ganloom.resume):
        with pytest.raises(InputError, match="--recipe"):
            function(tmp_path)
        with pytest.raises(InputError, match="not singan"):
            function(tmp_path, recipe="singan")


def test_files_from_a_later_format_are_refused(run):
    safetensors.torch.save_file({"a": torch.zeros(1)}, run / "later.safetensors", {"format_version": "3"})
    with pytest.raises(InputError, match="Upgrade"):
        ganloom.load(run / "later.safetensors")
    config = run / "config.toml"
    config.write_text(config.read_text().replace("format_version = 2", "format_version = 3"))
    with pytest.raises(InputError, match="Upgrade"):
        ganloom.resume(run)


def test_the_model_header_holds_its_config(tiny_run):
    with safetensors.safe_open(tiny_run / "model.safetensors", "pt") as file:
        header = file.metadata()
    assert header["format_version"] == "2"
    assert json.loads(header["config"])["settings"]["preset"] == "tiny"


def test_the_callers_random_state_is_left_alone(photo, tmp_path):
    before = torch.get_rng_state()
    ganloom.train("singan", photo, tmp_path, preset="tiny", steps=12)
    ganloom.load(tmp_path).generate()
    assert torch.equal(torch.get_rng_state(), before)


def test_skipped_files_are_named_and_strict_refuses_them(tmp_path):
    photo = draw_photo(tmp_path / "a.png")
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match=r"notes\.txt"):
        ganloom.train(TOY, photo, tmp_path / "run", preset="tiny", strict=True)
    ganloom.train(TOY, photo, tmp_path / "run", preset="tiny", steps=2)
    assert "Skipped notes.txt" in (tmp_path / "run" / "log.txt").read_text()
