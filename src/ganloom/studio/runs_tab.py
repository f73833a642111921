"""Runs: the list, one run as it trains, and two side by side."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import gradio as gr

from ganloom.base.errors import DataProblem, InputError, cause_of
from ganloom.studio import results, views
from ganloom.studio.bench import Bench
from ganloom.studio.forms import Entry, command_line, words_of
from ganloom.studio.navigation import TABS_WITH_RUN, Navigation
from ganloom.studio.runs import RunView
from ganloom.studio.training import start_new_run, start_training
from ganloom.studio.views import render
from ganloom.studio.widgets import QUIETLY, Consent, Updates, view
from ganloom.studio.wording import for_page
from ganloom.studio.workspace import Notice, Workspace

SECONDS_BETWEEN_LOOKS = 2
# What the run's page may ask before it resumes.
RESUMING = [
    Entry("minutes", "text", "--minutes"),
    Entry("data", "file", "--data"),
    Entry("anyway", "switch", "--allow-changed-data"),
]

Answers = Mapping[str, Any]


class RunsTab:
    def __init__(self, workspace: Workspace, navigation: Navigation, tab: gr.Tab) -> None:
        self.workspace, self.navigation, opened = workspace, navigation, navigation.opened
        self.page, self.timer = view(), gr.Timer(SECONDS_BETWEEN_LOOKS, active=False)
        gr.on([tab.select, self.timer.tick], self._draw, opened, self.page, **QUIETLY)
        opened.change(self._draw, opened, self.page, trigger_mode="always_last", **QUIETLY)
        outputs = {self.page, *navigation.outputs}
        self.page.click(self._act, opened, outputs, trigger_mode="multiple", **QUIETLY)

    def _draw(self, opened: list[str]) -> str:
        try:
            runs = [self.workspace.run(key) for key in opened]
        except InputError as error:
            return render("problem", str(error)) + self._draw([])
        return self._showing(runs) + render("address", runs=",".join(opened))

    def _showing(self, runs: list[RunView]) -> str:
        everyone = self.workspace.runs().values()
        if len(runs) == 2:
            return views.comparison(runs, everyone, command_line(["compare", *map(self._typed, runs)]))
        if not runs:
            return render("run_list", everyone)
        made = Bench(self.workspace, runs[0].key).made() if runs[0].info else []
        exports = [one for one in made if one.tool == "export" and one.step == runs[0].model_step]
        return views.run_page(runs[0], everyone, self.workspace.notice_for(runs[0]), exports[:1])

    def _act(self, opened: list[str], event: gr.EventData) -> Iterator[Updates]:
        go = self.navigation
        if event.action in ("list", "open", "compare"):
            yield go.to_runs(*opened[: event.action == "compare"], *filter(None, [event.subject]))
        elif event.action == "train":
            yield go.to_tab("train")
        elif event.action in TABS_WITH_RUN:
            yield go.to_tab(event.action, opened[0])
        else:
            actions = {"stop": self._stop, "resume": self._resume, "anew": self._anew, "export": self._export}
            with suppress(InputError):  # if the run is gone, the page says so
                yield from self._following(actions[event.action], self.workspace.run(opened[0]), event)

    def _following(self, act: Any, run: RunView, event: gr.EventData) -> Iterator[Updates]:
        """An action yields its notices, or the key of another run to open."""
        notices, answers = self.workspace.notices, event.answers | {"subject": event.subject}
        try:
            for count, notice in enumerate(act(run, answers)):
                if not isinstance(notice, Notice):
                    yield self.navigation.to_runs(notice)
                    continue
                notices[run.key] = notice
                if count == 0:  # later ones wait for the timer, since another run may be open by then
                    yield {self.page: self._draw([run.key])}
        except DataProblem as error:
            asked = render("data_problem", run, type(error).__name__, for_page(error.cause), answers)
            notices[run.key] = Notice(asked, run.stamp)
        except (InputError, OSError) as error:
            notices[run.key] = Notice(render("problem", for_page(cause_of(error))), run.stamp)

    def _stop(self, run: RunView, _: Answers) -> Iterator[Notice]:
        run.files.stop.touch()
        yield Notice(render("command", command_line([self.workspace.typed(run.files.stop)], program="touch")))

    def _resume(self, run: RunView, answers: Answers) -> Iterator[Notice]:
        if is_other_data := answers["subject"] == "anyway":
            Consent.require(run.info.consent if run.info else None, answers.get("consent", False))
        words = ["resume", self._typed(run), *words_of(RESUMING, {**answers, "anyway": is_other_data})]
        yield Notice(render("notice", "Reading the data…", command_line(words)))
        start_training(words, run.files, self.workspace.home)
        yield Notice(render("command", command_line(words)))

    def _anew(self, run: RunView, answers: Answers) -> Iterator[Notice | str]:
        """A new run on the data as it is now, from this one's weights."""
        Consent.require(run.info.consent if run.info else None, answers.get("consent", False))
        data = next(iter(RESUMING[1].values(answers.get("data"))), run.data)
        method = ["--method", str(run.settings["method"])] if "method" in run.settings else []
        words = ["train", run.recipe, data, *method, "--init-from", self._typed(run)]
        yield Notice(render("bar", None))
        key = start_new_run(self.workspace, [*words, *RESUMING[0].words(answers.get("minutes"))], Path(data))
        yield Notice("")
        yield key

    def _export(self, run: RunView, answers: Answers) -> Iterator[Notice]:
        out = "model.onnx" if answers["subject"] == "onnx" else "model.pt2"
        work = results.make(self.workspace, run.name, "export", [self._typed(run)], run=run, out=out)
        yield Notice(render("notice", "Exporting…", work.command))
        work.wait()
        yield Notice("")

    def _typed(self, run: RunView) -> str:
        return self.workspace.typed(run.files.path)
