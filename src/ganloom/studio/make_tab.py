"""Make: any tool of a run's method, and what it has made."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import gradio as gr

from ganloom.base.errors import InputError, printable
from ganloom.recipes import installed, toolboxes
from ganloom.studio import results
from ganloom.studio.bench import WITHOUT_RUN, Bench
from ganloom.studio.forms import tools_of
from ganloom.studio.navigation import Navigation
from ganloom.studio.tool_form import ToolForm
from ganloom.studio.views import render
from ganloom.studio.widgets import QUIETLY, Updates, view
from ganloom.studio.workspace import Workspace, file_at
from ganloom.tools.declaring import RecipeInfo, Toolbox

SECONDS_BETWEEN_LOOKS = 1


@dataclass(frozen=True)
class Slot:
    """The place of one tool's form, which is built when it is first wanted.

    If the forms took turns in one place, Gradio would carry what was typed over to other fields.
    """

    element: str
    is_built: gr.State
    key: gr.State


class MakeTab:
    def __init__(self, workspace: Workspace, navigation: Navigation, tab: gr.Tab) -> None:
        self.workspace, self.timer = workspace, gr.Timer(SECONDS_BETWEEN_LOOKS, active=False)
        self.key = gr.Dropdown([], value=None, label="run", interactive=True, render=False)
        self.results, self.problem = view(render=False), view(render=False)
        self.redraw: dict[str, Any] = {"fn": self._draw, "inputs": self.key, "outputs": self.results}
        with gr.Row(elem_classes="columns"):
            with gr.Column(scale=2, elem_classes="controls"):
                self.key.render()
                self.tool = gr.Radio([], label="tool", show_label=False, interactive=True, elem_id="tools")
                self.slots = self._slots()
                self.style = gr.HTML(elem_classes="slot")  # shows one of them
            with gr.Column(scale=4):
                self.problem.render()
                self.results.render()

        tab.select(self._list, [navigation.making, self.key], [navigation.making, self.key], **QUIETLY)
        places = {part for slot in self.slots.values() for part in (slot.is_built, slot.key)}
        choice = self._choose, [self.key, self.tool], {self.tool, self.style, *places}
        gr.on([self.key.change, self.tool.input], *choice, trigger_mode="always_last", **QUIETLY)
        gr.on([tab.select, self.key.change, self.timer.tick], **self.redraw, **QUIETLY)
        self.results.click(self._cancel, self.key, None, **QUIETLY)
        varied = self.results.select(self._vary, self.key, self.problem, trigger_mode="multiple", **QUIETLY)
        varied.then(**self.redraw, **QUIETLY)

    def _slots(self) -> dict[tuple[str, str], Slot]:
        slots: dict[tuple[str, str], Slot] = {}
        for name, box in (installed() | toolboxes()).items():
            for command in tools_of(box):
                slot = slots[name, command] = Slot(f"slot-{len(slots)}", gr.State(False), gr.State(""))
                with gr.Column(elem_id=slot.element, elem_classes="slot"):
                    gr.render(triggers=[slot.is_built.change], show_progress="hidden")(
                        partial(self._build, box, command, slot)
                    )
        return slots

    def _build(self, box: Toolbox, command: str, slot: Slot) -> None:
        ToolForm(self.workspace, box, command, slot.key, self.redraw)

    def _bench(self, key: str | None) -> Bench | None:
        with suppress(InputError):
            return Bench(self.workspace, key) if key else None
        return None

    def _list(self, wanted: str, current: str | None) -> tuple[str, Any]:
        runs = {key: run for key, run in self.workspace.runs().items() if run.info and run.model}
        choices = {key: f"{printable(run.name)} ({run.recipe})" for key, run in runs.items()} | {
            WITHOUT_RUN + name: f"{name} (needs no run)"
            for name, box in toolboxes().items()
            if not isinstance(box, RecipeInfo)
        }
        key = next((key for key in (wanted, current, *runs) if key in choices), None)
        return "", gr.update(choices=[(label, key) for key, label in choices.items()], value=key)

    def _choose(self, key: str | None, command: str | None) -> Updates:
        if not (bench := self._bench(key)):
            return {self.style: "", self.tool: gr.update(choices=[], value=None)}
        tools = tools_of(bench.box)
        command = command if command and command in tools else next(iter(tools))
        slot, choices = self.slots[bench.box.name, command], [(name.split()[-1], name) for name in tools]
        shown = {self.style: render("unhidden", slot.element), slot.is_built: True, slot.key: key}
        return shown | {self.tool: gr.update(choices=choices, value=command)}

    def _draw(self, key: str | None) -> str:
        if not key:
            return render("empty", "Nothing to make with yet", "Train a run first.")
        if not (bench := self._bench(key)):
            return render("empty", "That run is no longer in the folder", "Choose another.")
        varied = ["sample", varier[0]] if (varier := bench.varier()) else []
        under_way = results.under_way(self.workspace, bench.name)
        return render("results", key, under_way, results.newest(self.workspace, bench.name), varied)

    def _cancel(self, key: str | None, event: gr.EventData) -> None:
        if bench := self._bench(key):
            for work in results.under_way(self.workspace, bench.name):
                if work.folder.name == event.subject:
                    work.job.cancel()

    def _vary(self, key: str | None, event: gr.EventData) -> Iterator[str]:
        yield ""
        try:
            if (bench := self._bench(key)) and (varier := bench.varier()):
                command, entry = varier
                bench.start(command, {entry.name: self.workspace.typed(file_at(event.sample))}).wait()
        except (InputError, OSError) as error:
            yield render("problem", str(error))
