"""Wherever a warning is raised in a run, it reaches the callbacks, the log, the status and the report."""

import json
import threading
import warnings

import pytest

import ganloom
from ganloom.base.warnings import collecting_warnings, warn
from tests.failing import Complaining, complain
from tests.support import TOY, draw_photo

OPTIONS = {"preset": "tiny", "steps": 4}
BEFORE_BUILDING = ["In the settings.", "In the reader.", "Listed in the data."]
LATER = ["In the constructor.", "In a loader thread.", "In a step."]


class Listener(ganloom.Callback):
    def __init__(self):
        self.heard = []

    def on_message(self, run, text, is_warning):
        assert threading.current_thread() is threading.main_thread()
        if is_warning:
            self.heard.append(text)


def assert_kept_once(run, texts):
    assert json.loads((run / "status.json").read_text())["warnings"] == texts
    for text in texts:
        assert (run / "report.html").read_text().count(f"<li>{text}</li>") == 1
        assert f"Warning: {text}\n" in (run / "log.txt").read_text()


@pytest.mark.parametrize("action", ["default", "always"])
def test_a_recipes_warnings_reach_everything_in_every_run(photo, tmp_path, capsys, action):
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter(action)
        for name, source in (("first", None), ("tuned", tmp_path / "first")):
            listener = Listener()
            ganloom.train(
                Complaining, photo, tmp_path / name, callbacks=[listener], init_from=source, **OPTIONS
            )
            expected = [*BEFORE_BUILDING, LATER[0], *(["In init_from."] if source else []), *LATER[1:]]
            assert listener.heard == expected
            assert_kept_once(tmp_path / name, expected)
            assert capsys.readouterr().out.count("In a step.") == 1
    assert {str(warning.message) for warning in shown} == {"Old interface.", "This function is deprecated."}


def test_check_lists_them_and_resuming_lists_none_twice(photo, tmp_path):
    assert ganloom.check(Complaining, photo, preset="tiny")["warnings"] == BEFORE_BUILDING
    with warnings.catch_warnings(record=True):
        ganloom.train(Complaining, photo, tmp_path, **OPTIONS)
        ganloom.resume(tmp_path, steps=5, recipe=Complaining)
    assert_kept_once(tmp_path, BEFORE_BUILDING + LATER)


@pytest.mark.slow
def test_the_warnings_of_another_process_reach_the_first(photo, tmp_path, capfd):
    with warnings.catch_warnings(record=True):
        ganloom.train(Complaining, photo, tmp_path, processes=2, **OPTIONS)
    assert_kept_once(tmp_path, [*BEFORE_BUILDING, *LATER, "In a step of the second process."])
    assert "In a step" not in capfd.readouterr().err


@pytest.mark.parametrize("action", ["ignore", "error"])
def test_pythons_filters_do_not_touch_the_runs_own_warnings(tmp_path, action):
    photo = draw_photo(tmp_path / "photo.png")
    (tmp_path / "notes.txt").touch()
    with warnings.catch_warnings():
        warnings.simplefilter(action, UserWarning)
        ganloom.train(TOY, photo, tmp_path / "run", **OPTIONS)
    assert_kept_once(tmp_path / "run", ["Skipped notes.txt: not a picture"])


def test_the_method_is_named_before_any_warning(photo, tmp_path):
    class Early(ganloom.SinGANRecipe):
        @classmethod
        def defaults_here(cls, settings):
            complain("In the settings.")
            return super().defaults_here(settings)

    ganloom.train(Early, photo, tmp_path, **OPTIONS)
    first, second, *_ = (tmp_path / "log.txt").read_text().splitlines()
    assert first.startswith("Method: ") and second == "Warning: In the settings."


def test_a_refused_command_leaves_its_warnings_to_python(photo, tmp_path):
    (tmp_path / "used").touch()
    show = warnings.showwarning
    with pytest.warns(UserWarning, match="In the settings"), pytest.raises(ganloom.InputError):
        ganloom.train(Complaining, photo, tmp_path, **OPTIONS)
    assert warnings.showwarning is show


def test_runs_in_two_threads_keep_their_own_warnings():
    both, found = threading.Barrier(2), {}

    def collect(name):
        with collecting_warnings() as queue:
            both.wait(10)
            warn(name)
            both.wait(10)
            found[name] = list(queue.drain())

    with warnings.catch_warnings():
        other = threading.Thread(target=collect, args=["other"])
        other.start()
        collect("main")
        other.join()
    assert found == {"main": ["main"], "other": ["other"]}
