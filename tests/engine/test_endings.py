"""However a run ends, it saves its last whole step, says why, and resumes bit for bit."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

import ganloom
from ganloom.engine.loader import Loader
from ganloom.recipes import find_recipe
from ganloom.runs.folder import RunFolder
from ganloom.storage.loading import model_step
from tests.support import ROOT, TOY, assert_same_state, draw_pictures, metrics

OPTIONS = {"preset": "tiny", "steps": 8, "toy": {"norm": True}, "log": {"every": 2}}
posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")


@pytest.fixture(scope="module")
def whole(photo, tmp_path_factory):
    ganloom.train(TOY, photo, run := tmp_path_factory.mktemp("whole"), **OPTIONS)
    return run


def assert_ended(run, state, step, why):
    status = json.loads((run / "status.json").read_text())
    assert (status["state"], status["saved_step"]) == (state, step)
    assert RunFolder(run).checkpoint_steps()[-1] == model_step(RunFolder(run)) == step
    for text in (status["reason"], (run / "log.txt").read_text(), (run / "report.html").read_text()):
        assert why in text
    assert f"saved at step {step}." in (run / "log.txt").read_text()


def assert_resumes_like(run, whole, recipe=TOY):
    ganloom.resume(run, recipe=recipe)
    assert_same_state(run, whole)
    assert metrics(run) == metrics(whole)
    assert (run / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    assert {file.name for file in (run / "samples").iterdir()} == {
        file.name for file in (whole / "samples").iterdir()
    }


class At(ganloom.Callback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_step(self, run):
        if run.step == self.step:
            self.action()


@posix
@pytest.mark.parametrize("name", ["SIGHUP", "SIGQUIT", "SIGUSR1", "SIGXCPU"])
def test_a_signal_that_would_end_the_process_saves(photo, whole, tmp_path, name):
    number = getattr(signal, name)

    class AgainAtTheEnd(At):
        def on_end(self, run):
            self.action()

    before = signal.signal(number, signal.SIG_DFL)
    try:
        with pytest.raises(KeyboardInterrupt):
            sender = AgainAtTheEnd(3, lambda: signal.raise_signal(number))
            ganloom.train(TOY, photo, tmp_path, callbacks=[sender], **OPTIONS)
    finally:
        assert signal.signal(number, before) == signal.SIG_DFL
    assert_ended(tmp_path, "stopped", 3, name)
    assert_resumes_like(tmp_path, whole)


@posix
def test_under_nohup_it_trains_on(photo, whole, tmp_path):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        sender = At(3, lambda: signal.raise_signal(signal.SIGHUP))
        ganloom.train(TOY, photo, tmp_path, callbacks=[sender], **OPTIONS)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert_same_state(tmp_path, whole)


@pytest.mark.parametrize(
    ("method", "call", "saved"),
    [
        ("read", 13, 6),
        ("generator_loss", 14, 6),  # in the second microbatch, when the batch norms have changed
        ("critic_loss", 13, 4),  # the generator has had its update, so the stage's start is the last save
        ("after_step", 7, 4),
        ("begin_stage", 2, 4),
        ("generator_loss", 9, 4),
        ("preview", 1, 4),
        ("scores", 1, 8),
        ("on_log", 3, 6),
        ("on_step", 7, 7),
        ("on_checkpoint", 2, 4),
    ],
)
@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_an_error_anywhere_saves_only_whole_steps(photo, whole, tmp_path, method, call, saved, error):
    class Watcher(ganloom.Callback): ...

    kind, calls = find_recipe(TOY), []
    owner = Loader if method == "read" else Watcher if method.startswith("on_") else kind
    original = getattr(owner, method)

    def failing(*arguments):
        result = original(*arguments)
        calls.append(method)
        if len(calls) == call:
            raise error("provoked")
        return result

    with pytest.MonkeyPatch.context() as patch, pytest.raises(error, match="provoked"):
        patch.setattr(owner, method, failing)
        ganloom.train(kind, photo, tmp_path, callbacks=[Watcher()], **OPTIONS)
    state, why = ("failed", "provoked") if error is OSError else ("stopped", "Ctrl-C")
    assert_ended(tmp_path, state, saved, why)
    assert_resumes_like(tmp_path, whole)


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_streamed_data_that_vanishes_ends_the_run_saved(tmp_path, processes):
    data, run = draw_pictures(tmp_path), tmp_path / "run"
    options = {"preset": "tiny", "steps": 6, "pictures": {"cache_mb": 0}, "train": {"workers": 0}}
    with pytest.raises(ganloom.InputError, match="can no longer be read"):
        remover = At(3, lambda: shutil.move(data, tmp_path / "away"))
        ganloom.train("stylegan2", data, run, callbacks=[remover], processes=processes, **options)
    assert_ended(run, "failed", 3, "can no longer be read")
    shutil.move(tmp_path / "away", data)
    ganloom.resume(run, processes=1)
    ganloom.train("stylegan2", data, tmp_path / "whole", **options)
    assert_same_state(run, tmp_path / "whole", tolerance=0 if processes == 1 else 1e-3)


def without_a_reader(*arguments, terminal=False):
    """The exit status of a command whose output and errors go where nobody is left to read them."""
    reader, writer = os.openpty() if terminal else os.pipe()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=writer, stderr=writer, cwd=ROOT) as process:
        os.close(writer)
        if terminal:
            os.read(reader, 1)
        os.close(reader)
        return process.wait(240)


@pytest.mark.parametrize(("words", "status"), [(["--help"], 0), (["train", "unknown", "--help"], 2)])
def test_a_closed_pipe_leaves_a_commands_status_as_it_is(words, status):
    assert without_a_reader("-m", "ganloom", *words) == status


def test_training_goes_on_when_nobody_reads_its_output(photo, whole, tmp_path):
    script = f"import ganloom; ganloom.train({TOY!r}, {str(photo)!r}, {str(tmp_path)!r}, **{OPTIONS!r})"
    assert without_a_reader("-c", script) == 0
    assert_same_state(tmp_path, whole)


@posix
@pytest.mark.slow
@pytest.mark.parametrize(("name", "terminal"), [("SIGINT", False), ("SIGHUP", True)])
def test_a_signal_that_also_ends_the_reader_saves(photo, tmp_path, name, terminal):
    command = ["train", TOY, photo, "--out", tmp_path, "--preset=tiny"]
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests themselves may be under nohup
    try:
        status = without_a_reader("tests/interrupt.py", name, "mid-stage", 3, *command, terminal=terminal)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert status == 128 + getattr(signal, name)
    assert_ended(tmp_path, "stopped", 3, name)
