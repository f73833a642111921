"""The studio's folder, its runs and its workers, without a page."""

import json
import os
import shutil
import time
import wave
from collections import Counter

import pytest

import ganloom
from ganloom.recipes import BUILT_IN
from ganloom.runs.folder import RunFolder
from ganloom.runs.metrics_log import MetricsLog
from ganloom.studio import results, views
from ganloom.studio.survey import survey
from ganloom.studio.workspace import Workspace
from tests.support import ROOT, assert_same_state, draw_clips, draw_pictures, run_python


@pytest.fixture
def workspace(tiny_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_run, tmp_path / "runs" / "tiny")
    yield (workspace := Workspace(tmp_path / "runs"))
    workspace.workers.close()


@pytest.mark.parametrize(
    ("found", "recipe"),
    [
        ({"picture": 1}, "singan"),
        ({"picture": 200, "video": 2, "sound": 1}, "stylegan2"),
        ({"video": 1}, "mocogan-hd"),
        ({"picture": 100, "sound": 100}, "cmcgan"),
        ({"sound": 3}, None),
        ({}, None),
    ],
)
def test_the_suggested_recipe_fits_the_data(found, recipe):
    assert (
        next((n for n, info in BUILT_IN.items() if info.suits and info.suits(Counter(found))), None) == recipe
    )


def test_runs_of_the_first_release_and_damaged_ones_are_shown(workspace):
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", workspace.folder / "old")
    (workspace.folder / "tiny" / "config.toml").write_text("[")
    runs = workspace.runs()
    assert {key: run.state for key, run in runs.items()} == {"tiny": "damaged"} | {
        f"old/{run.name}": "saved" for run in (workspace.folder / "old").iterdir()
    }
    assert all("Download model" in views.run_page(run) for run in runs.values())
    assert "is not valid TOML" in views.run_page(runs["tiny"])


def test_a_run_behind_a_link_is_listed_once_and_only_its_own_files_are_served(workspace, tiny_run):
    (workspace.folder / "linked").symlink_to(tiny_run)
    (workspace.folder / "loop").symlink_to(workspace.folder)
    (workspace.folder / "tiny" / "notes.txt").touch()
    assert workspace.runs().keys() == {"tiny", "linked"}
    assert workspace.may_serve(workspace.folder / "linked" / "model.safetensors")
    assert not workspace.may_serve(workspace.folder / "tiny" / "notes.txt")


def test_a_run_whose_process_is_gone_is_not_said_to_be_training(workspace):
    def state(**status):
        (workspace.folder / "tiny" / "status.json").write_text(json.dumps({"state": "training", **status}))
        return Workspace(workspace.folder).run("tiny").state

    assert state(pid=os.getpid(), updated=time.time()) == "training"
    assert state(pid=os.getpid(), updated=1) == state(pid=2**22 + 1, updated=time.time()) == "interrupted"


def test_the_stop_file_stops_a_run_that_then_resumes_exactly(photo, tiny_run, tmp_path, monkeypatch):
    class Asking(ganloom.Callback):
        def on_step(self, run):
            if run.step == 5:
                (run.folder / "stop").touch()

    monkeypatch.setattr("ganloom.base.progress.Throttle.is_due", lambda *_: True)
    ganloom.train("singan", photo, tmp_path, preset="tiny", steps=12, callbacks=[Asking()])
    status = json.loads((tmp_path / "status.json").read_text())
    assert (status["state"], status["step"] < 8, (tmp_path / "stop").exists()) == ("stopped", True, False)
    ganloom.resume(tmp_path)
    assert_same_state(tmp_path, tiny_run)


def test_the_latest_metrics_are_the_last_scores_and_the_last_whole_row(tmp_path):
    rows = [{"step": n} | ({"score/a": 1} if n in (2, 3) else {}) for n in range(1, 101)]
    (tmp_path / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"step": 1')
    assert [row["step"] for row in MetricsLog(RunFolder(tmp_path)).latest()] == [3, 100]


def test_names_stay_text(workspace):
    name = os.fsdecode(b'<img src=x>"\xe9')
    (workspace.folder / "tiny").rename(workspace.folder / name)
    (run,) = workspace.runs().values()
    for page in (
        views.render("run_list", [run]),
        views.run_page(run),
        views.comparison([run, run], [run], name),
    ):
        assert b"&lt;img src=x&gt;&#34;?" in page.encode() and "<img src=x" not in page


def test_uploads_keep_their_folders_and_stay_inside(workspace, photo):
    kept = workspace.keep_upload({"set/a/1.png": photo, "set/b/1.png": photo})
    assert kept == workspace.uploads / "0001" / "set" and (kept / "b" / "1.png").is_file()
    assert len([*workspace.keep_upload({"1.png": photo, "2.png": photo}).iterdir()]) == 2
    for files in ({"../a.png": photo}, {str(workspace.home / "a.png"): photo}, {}):
        with pytest.raises(ganloom.InputError, match="can be used"):
            workspace.keep_upload(files)
    with pytest.raises(ganloom.InputError, match="2 GB and 20,000 files"):
        workspace.keep_upload(dict.fromkeys(map(str, range(20_001)), photo))


def test_new_runs_get_names_of_their_own(workspace, tmp_path):
    names = [workspace.new_run(tmp_path / name).name for name in ("tiny.png", "made", "-a b!.zip", "!", "!")]
    assert names == ["tiny-2", "made-2", "a-b", "run", "run-2"]


def test_a_worker_does_what_the_command_does_and_can_be_cancelled(workspace, photo, tmp_path):
    def sample(*flags):
        return results.make(workspace, "tiny", "sample", ["runs/tiny", *flags], seed="3")

    (tmp_path / "torch.py").write_text("raise SystemExit")  # a user's file is never imported
    assert sample("--count", "2", "--seed", "3").job.answer.result()["error"] == ""
    assert sample("--count", "0").job.answer.result()["error"].startswith("Option count cannot be '0'.")
    (made,) = results.newest(workspace, "tiny")
    assert (
        made.command == "ganloom sample runs/tiny --count 2 --seed 3 --out runs/made/tiny/0001-sample-seed-3"
    )
    expected = ganloom.run_tool("sample", "runs/tiny", out="again", count=2, seed=3).files
    assert [file.read_bytes() for file in made.files()] == [file.read_bytes() for file in expected]

    assert workspace.workers.ask(survey=str(photo))["size"] == [40, 32]
    assert workspace.workers.ask(survey=str(draw_pictures(tmp_path)))["media"] == {"picture": 7}
    assert len(workspace.workers.ask(survey=str(draw_clips(tmp_path)))["pictures"]) == 3
    with pytest.raises(ganloom.InputError, match="absent does not exist"):
        workspace.workers.ask(survey="absent")

    job = sample("--count", "9000").job
    while not job.progress and not job.answer.done():
        time.sleep(0.01)
    job.cancel()
    assert job.answer.result()["error"] == next(results.newest(workspace, "tiny")).remarks == "Cancelled."


def test_without_gradio_the_command_says_what_to_install(tmp_path):
    script = "import sys; sys.modules['gradio'] = None; from ganloom.cli import main; sys.exit(main())"
    result = run_python("-c", script, "studio", tmp_path)
    assert result.returncode == 2 and "[studio]" in result.stderr


def test_a_survey_finds_both_of_two_kinds_of_file_that_alternate(photo, tmp_path):
    for number in range(150):
        shutil.copy(photo, tmp_path / f"{number}.png")
        (tmp_path / f"{number}.json").write_text("{}")
    assert survey(tmp_path)["media"] == {"picture": 150}
    for sidecar in tmp_path.glob("*.json"):
        with wave.open(str(sidecar.with_suffix(".wav")), "wb") as sound:
            sound.setparams((1, 2, 8000, 80, "NONE", ""))
            sound.writeframes(bytes(160))
    assert survey(tmp_path)["media"].keys() == {"picture", "sound"}
