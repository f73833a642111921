"""Watching a run, stopping it, and its status file."""

import json

import pytest
import torch

import ganloom
from tests.support import TOY, assert_same_state, metrics


def status(run):
    return json.loads((run / "status.json").read_text())


class StopAt(ganloom.Callback):
    def __init__(self, step):
        self.step = step

    def on_step(self, run):
        if run.step == self.step:
            run.stop()


def test_a_callback_hears_every_event_in_order(photo, tmp_path):
    events = []

    class Listener(ganloom.Callback):
        def on_start(self, run):
            events.append(("start", run.step, run.total, status(tmp_path)["state"]))

        def on_step(self, run):
            events.append(("step", run.step, run.stage))

        def on_log(self, run, means):
            assert means.items() <= metrics(tmp_path)[-1].items()
            events.append(("log", run.step))

        def on_preview(self, run, previews):
            assert all(preview.file.exists() for preview in previews.values())
            events.append(("preview", run.step))

        def on_checkpoint(self, run, file):
            assert file.exists()
            events.append(("checkpoint", run.step))

        def on_end(self, run):
            events.append(("end", run.state))

    ganloom.train(TOY, photo, tmp_path, preset="tiny", steps=2, callbacks=[Listener()])
    stages = [
        [("log", n), ("step", n, name), ("preview", n), ("checkpoint", n)]
        for n, name in ((1, "first"), (2, "second"))
    ]
    assert events == [
        ("start", 0, 2, "training"),
        ("checkpoint", 0),
        *stages[0],
        *stages[1],
        ("end", "finished"),
    ]


@pytest.mark.parametrize(("step", "processes"), [(4, 1), (6, 1), pytest.param(4, 2, marks=pytest.mark.slow)])
def test_a_stopped_run_returns_its_model_and_resumes_exactly(photo, tiny_run, tmp_path, step, processes):
    model = ganloom.train(
        "singan", photo, tmp_path, preset="tiny", steps=12, processes=processes, callbacks=[StopAt(step)]
    )
    assert status(tmp_path).items() >= {"state": "stopped", "step": step, "total": 12}.items()
    with pytest.warns(UserWarning, match="levels have trained"):
        assert torch.equal(model.generate(), ganloom.load(tmp_path).generate())
    ganloom.resume(tmp_path, processes=1, callbacks=[StopAt(12)])
    assert (
        status(tmp_path).items()
        >= {"state": "finished", "stage": "level 2", "step": 12, "seconds_left": 0}.items()
    )
    assert_same_state(tmp_path, tiny_run, tolerance=0 if processes == 1 else 1e-3)


def test_a_timed_run_estimates_its_total(photo, tmp_path):
    ganloom.train(TOY, photo, tmp_path, preset="tiny", minutes=10, callbacks=[StopAt(20)])
    assert status(tmp_path)["total"] > 20
    assert status(tmp_path)["seconds"] + status(tmp_path)["seconds_left"] == pytest.approx(600)


def test_warnings_and_a_failure_reach_the_status_and_survive_a_resume(photo, tmp_path):
    class Failing(ganloom.Callback):
        def on_step(self, run):
            run.warn("mine")
            assert status(tmp_path)["warnings"] == ["mine"]
            raise KeyError("provoked")

    with pytest.raises(KeyError):
        ganloom.train(TOY, photo, tmp_path, preset="tiny", steps=4, callbacks=[Failing()])
    assert status(tmp_path)["state"] == "failed"
    ganloom.resume(tmp_path, recipe=TOY)
    assert status(tmp_path)["warnings"] == ["mine", "The run failed: 'provoked'"]


@pytest.mark.parametrize("callbacks", [[print], [StopAt], "text"])
def test_anything_else_is_refused_before_work_starts(photo, tmp_path, callbacks):
    with pytest.raises(ganloom.InputError, match=r"ganloom\.Callback"):
        ganloom.train(TOY, photo, tmp_path / "run", callbacks=callbacks)
    assert not (tmp_path / "run").exists()


def test_stopping_never_returns_weights_that_are_not_finite(photo, tmp_path):
    class Spoiling(ganloom.Callback):
        def on_step(self, run):
            if run.step == 3 and not run.wants_stop:
                next(run.recipe.model.parameters()).data.fill_(torch.nan)
                run.stop()

    model = ganloom.train(TOY, photo, tmp_path, preset="tiny", steps=12, callbacks=[Spoiling()])
    assert model.generate().isfinite().all()
    assert status(tmp_path)["state"] == "stopped"
    assert "Going back to step 0" in status(tmp_path)["warnings"][0]
