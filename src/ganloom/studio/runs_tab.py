"""Runs: the list, one run as it trains, and two side by side."""

from collections.abc import Iterator

import gradio as gr

from ganloom.base.errors import InputError, cause_of
from ganloom.studio import results, views
from ganloom.studio.forms import command_line
from ganloom.studio.navigation import Navigation
from ganloom.studio.runs import RunView
from ganloom.studio.training import start_training
from ganloom.studio.views import render
from ganloom.studio.widgets import QUIETLY, Updates, view
from ganloom.studio.workspace import Workspace

SECONDS_BETWEEN_LOOKS = 2
ON_CHANGED_DATA = "--allow-changed-data"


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
        return self._showing(runs) + render("address", opened)

    def _showing(self, runs: list[RunView]) -> str:
        everyone = self.workspace.runs().values()
        if len(runs) == 2:
            return views.comparison(runs, everyone, command_line(["compare", *map(self._typed, runs)]))
        if runs:
            return views.run_page(runs[0], everyone, self.workspace.notices.get(runs[0].key, ""))
        return render("run_list", everyone)

    def _act(self, opened: list[str], event: gr.EventData) -> Iterator[Updates]:
        go = self.navigation
        if event.action in ("list", "open", "compare"):
            yield go.to_runs(*opened[: event.action == "compare"], *filter(None, [event.subject]))
        elif event.action == "train":
            yield go.to_tab("train")
        elif event.action == "make":
            yield go.to_make(opened[0])
        else:
            act = {"stop": self._stop, "resume": self._resume, "export": self._export}[event.action]
            try:
                for count, notice in enumerate(act(self.workspace.run(opened[0]), event.subject)):
                    self.workspace.notices[opened[0]] = notice
                    if count == 0:  # later ones wait for the timer, since another run may be open by then
                        yield {self.page: self._draw(opened)}
            except (InputError, OSError) as error:
                self.workspace.notices[opened[0]] = render("problem", cause_of(error))

    def _stop(self, run: RunView, _: str) -> Iterator[str]:
        run.files.stop.touch()
        command = command_line([self.workspace.typed(run.files.stop)], program="touch")
        yield render("command", command)

    def _resume(self, run: RunView, anyway: str) -> Iterator[str]:
        words = ["resume", self._typed(run)] + ([ON_CHANGED_DATA] if anyway else [])
        yield render("notice", "Reading the data…", command_line(words))
        try:
            start_training(words, run.files, self.workspace.home)
        except InputError as error:
            if ON_CHANGED_DATA not in str(error):
                raise
            yield render("changed_data", str(error))
        else:
            yield render("command", command_line(words))

    def _export(self, run: RunView, suffix: str) -> Iterator[str]:
        out = "model.onnx" if suffix == "onnx" else "model.pt2"
        work = results.make(self.workspace, run.name, "export", [self._typed(run)], out=out)
        yield render("notice", "Exporting…", work.command)
        work.wait()
        yield render("result", results.read(work.folder))

    def _typed(self, run: RunView) -> str:
        return self.workspace.typed(run.files.path)
