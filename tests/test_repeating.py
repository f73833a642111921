"""Repeating a command that was cut short completes it, and overwrites nothing else."""

import errno
import os
import shutil
from contextlib import contextmanager
from contextvars import Context
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import ganloom
from ganloom import demo
from ganloom.base.files import write_atomically
from ganloom.tools.unfinished import Unfinished
from tests.support import draw_photo, run_here

RUNS = Path(__file__).parent / "fixtures" / "format-1"
FULL = OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for seed in range(3):
        draw_photo(Path(f"in/{seed}.png"), (32, 32), seed)


@contextmanager
def failing(error, after=1):
    """While a file is being written, once `after` are whole."""
    left, fsync = [after], os.fsync

    def fail(descriptor):
        left[0] -= 1
        if left[0] < 0:
            raise error
        fsync(descriptor)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        yield


def run(line, out="out"):
    return run_here(*(RUNS / word[1:] if word[0] == "@" else word for word in line.split()), "--out", out)


def contents(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in Path(folder).rglob("*")}


@pytest.mark.parametrize(
    "line",
    [
        "sample @singan --count 3",
        "sample @stylegan2 --count 3",
        "sample @stylegan2 --count 3 --atlas",
        "sample @mocogan-hd --count 2",
        "stylegan2 project @stylegan2 in/0.png --steps 1 --backbone none",
        "stylegan2 vary @stylegan2 in/0.png --steps 1 --backbone none --count 3",
        "cmcgan to-sound @cmcgan in/0.png --variations 2 --spectrogram",
        "vec2face render @vec2face in --variations 2",
        "simswap swap @simswap --aligned --source in/0.png --target in",
    ],
)
def test_a_full_disk_says_to_repeat_and_that_completes_it(line, capsys):
    assert run(line, "whole") == 0
    with failing(FULL):
        assert run(line) == 1
    assert "repeat this command" in capsys.readouterr().err
    assert run(line) == 0
    assert contents("out") == contents("whole")
    assert run(line) == 2 and "exists already" in capsys.readouterr().err


def test_a_set_by_class_is_completed_unless_another_file_has_come():
    model = ganloom.load(RUNS / "stylegan2")
    model.spec = model.spec.model_copy(update={"class_names": ["a", "b"], "class_counts": [1, 1]})
    model.training_data, model._labels = None, lambda *_: None

    def sample(out):
        with pytest.warns(UserWarning, match="unknown"):
            return ganloom.run_tool("sample", model, out=out, count=4, by_class=True).files

    assert sorted(sample("whole")) == sorted(Path("whole").rglob("*.*"))
    with failing(KeyboardInterrupt(), 3), pytest.raises(KeyboardInterrupt):
        sample("out")
    Path("out/a/mine.txt").write_text("mine")
    with pytest.raises(ganloom.InputError, match="not empty"):
        ganloom.run_tool("sample", model, out="out", count=4, by_class=True)
    Path("out/a/mine.txt").unlink()
    sample("out")
    assert contents("out") == contents("whole")


def test_aligning_is_completed_although_its_folder_must_be_empty(monkeypatch, capsys):
    monkeypatch.setattr("ganloom.faces.detecting.align_photos.Detector", lambda *_: torch.nn.Identity())
    monkeypatch.setattr("ganloom.faces.detecting.align_photos._crops", lambda *_: [torch.zeros(3, 16, 16)])
    with failing(FULL):
        assert run("faces align in") == 1
    assert run("faces align in") == 0 and contents("out").keys() == contents("in").keys()
    assert run("faces align in") == 2 and "not empty" in capsys.readouterr().err


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_at_either_side_of_a_note_is_made_good(moment, monkeypatch):
    """A kill leaves the folder as it is at that moment, which a copy keeps."""
    line, note = "sample @stylegan2 --count 3", Unfinished.note

    def copying(self, path, content):
        if moment == "after":
            note(self, path, content)
        if path.name == "sample-0-0001.png":
            shutil.copytree("out", "killed")
        if moment == "before":
            note(self, path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Unfinished, "note", copying)
        assert run(line) == 0
    Path("out").rename("whole")
    first = Path("killed").rename("out") / "sample-0-0000.png"
    written = first.stat().st_mtime_ns
    assert [path.name for path in Path("out").glob("[!.]*")] == [first.name]
    assert run(line) == 0
    assert contents("out") == contents("whole") and first.stat().st_mtime_ns == written


def test_only_the_same_command_may_go_on_and_only_over_its_own_files(capsys):
    line = "sample @stylegan2 --count 3"
    with failing(KeyboardInterrupt()):
        assert run(line) == 130
    assert run(f"{line} --truncation 0.5") == run("sample @singan --count 3") == 2
    other = ganloom.load(RUNS / "stylegan2")
    next(other.parameters()).add_(1)
    with pytest.raises(ganloom.InputError, match="exists already"):
        ganloom.run_tool("sample", other, out="out", count=3)
    for name in ("sample-0-0002.png", "sample-0-0000.png"):  # a new file, and then an edited result
        Path("out", name).write_text("mine")
        before = contents("out")
        assert run(line) == 2 and f"{name} exists already" in capsys.readouterr().err
        assert contents("out") == before


def test_the_result_of_an_input_that_has_changed_is_made_again():
    line = "vec2face render @vec2face in"
    with failing(FULL):
        assert run(line) == 1
    draw_photo(Path("in/0.png"), (32, 32), 9)
    assert run(line) == run(line, "whole") == 0
    assert contents("out") == contents("whole")


def test_the_same_command_cannot_run_twice_at_once(capsys):
    def meddle(*_):
        assert run_from_elsewhere() == 2

    def run_from_elsewhere():
        return Context().run(run, "sample @singan --count 2")

    ganloom.run_tool("sample", RUNS / "singan", out="out", count=2, progress=meddle)
    assert "out is in use" in capsys.readouterr().err and len(contents("out")) == 2


def test_a_failure_before_the_first_result_leaves_nothing():
    with failing(FULL, after=0):
        assert run("sample @singan --count 2", "new/out") == 1
    assert not Path("new").exists()


def test_the_demo_goes_on_in_its_own_folder(monkeypatch):
    def train(recipe, photo, out, **options):
        write_atomically(out / "config.toml", b"")
        raise KeyboardInterrupt

    model = SimpleNamespace(
        generate=lambda count: torch.zeros(count, 3, 4, 4),
        stream=lambda count=1, **_: iter(torch.zeros(count, 3, 4, 4)),
    )
    monkeypatch.setattr("ganloom.api.training.train", train)
    monkeypatch.setattr("ganloom.api.training.resume", lambda *_, **__: model)
    assert run_here("demo") == 130
    with failing(FULL, after=2):
        assert run_here("demo") == 1
    assert run_here("demo") == 0
    assert sorted(path.name for path in Path("ganloom-demo").iterdir()) == ["config.toml", "results"]
    assert len(contents("ganloom-demo/results")) == demo.FULL_SIZE_SAMPLES + 2
