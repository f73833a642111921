"""Runs: the list, one run as it trains, and two side by side."""

from collections.abc import Iterator
from typing import Any

import gradio as gr

from ganloom.errors import InputError, cause_of
from ganloom.scores import printable
from ganloom.studio import results, views
from ganloom.studio.forms import command_line
from ganloom.studio.navigation import Navigation
from ganloom.studio.runs import RunView
from ganloom.studio.training import start_training
from ganloom.studio.views import render
from ganloom.studio.widgets import QUIETLY, Updates, view
from ganloom.studio.workspace import Workspace

SECONDS_BETWEEN_LOOKS = 2


class RunsTab:
    def __init__(self, workspace: Workspace, navigation: Navigation, tab: gr.Tab) -> None:
        self.workspace, self.navigation, opened = workspace, navigation, navigation.opened
        navigation.notice.render()
        self.other = gr.Dropdown([], label="compare with", visible=False, interactive=True, elem_id="other")
        page, self.timer = view(), gr.Timer(SECONDS_BETWEEN_LOOKS, active=False)

        draw: dict[str, Any] = {"fn": self._draw, "inputs": [opened, self.other], "outputs": page, **QUIETLY}
        gr.on([tab.select, self.timer.tick, self.other.input], **draw)
        opened.change(self._open, opened, [page, self.other], trigger_mode="always_last", **QUIETLY)
        page.click(self._act, opened, navigation.outputs, trigger_mode="multiple", **QUIETLY).then(**draw)

    def _draw(self, opened: str, other: str | None = None) -> str:
        try:
            runs = [self.workspace.run(key) for key in (opened, other) if opened and key]
        except InputError:
            runs = []
        if len(runs) == 2:
            return views.comparison(runs, command_line(["compare", *map(self._typed, runs)]))
        return views.run_page(runs[0]) if runs else render("run_list", self.workspace.runs().values())

    def _open(self, opened: str) -> tuple[str, Any]:
        others = [(printable(run.name), key) for key, run in self.workspace.runs().items() if key != opened]
        choices = [("no other run", ""), *others]
        return self._draw(opened), gr.update(choices=choices, value="", visible=bool(opened and others))

    def _act(self, opened: str, event: gr.EventData) -> Iterator[Updates]:
        go = self.navigation
        if event.action in ("open", "list"):
            yield go.to_run(event.subject)
        elif event.action == "train":
            yield go.to_tab("train")
        elif event.action == "make":
            yield go.to_make(opened)
        else:
            act = {"stop": self._stop, "resume": self._resume, "export": self._export}[event.action]
            try:
                yield from ({go.notice: notice} for notice in act(self.workspace.run(opened), event.subject))
            except (InputError, OSError) as error:
                yield {go.notice: render("problem", cause_of(error))}

    def _stop(self, run: RunView, _: str) -> Iterator[str]:
        run.files.stop.touch()
        command = command_line([self.workspace.typed(run.files.stop)], program="touch")
        yield render("notice", "It saves, and stops after this step.", command)

    def _resume(self, run: RunView, _: str) -> Iterator[str]:
        words = ["resume", self._typed(run)]
        yield render("notice", "Reading the data…", command_line(words))
        start_training(words, run.files, self.workspace.home)
        yield render("notice", "Training goes on if you close this page.", command_line(words))

    def _export(self, run: RunView, suffix: str) -> Iterator[str]:
        yield render("bar", None)
        out = "model.onnx" if suffix == "onnx" else "model.pt2"
        work = results.make(self.workspace, run.name, "export", [self._typed(run)], out=out)
        if error := work.job.answer.result()["error"]:
            raise InputError(error)
        yield render("result", results.read(work.folder))

    def _typed(self, run: RunView) -> str:
        return self.workspace.typed(run.files.path)
