"""Make: any tool of a run's method, and what it has made."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import gradio as gr

from ganloom.base.errors import InputError
from ganloom.recipes import installed, toolboxes
from ganloom.studio.forms import tools_of
from ganloom.studio.navigation import Navigation
from ganloom.studio.shelf import RunChoice, Shelf, bench_for
from ganloom.studio.tool_form import ToolForm
from ganloom.studio.views import render
from ganloom.studio.widgets import QUIETLY, Updates, view
from ganloom.studio.wording import for_page
from ganloom.studio.workspace import Workspace, file_at, next_number
from ganloom.tools.declaring import Toolbox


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
        self.workspace, self.wanted = workspace, navigation.wanted_tool
        self.key = RunChoice(workspace, navigation, tab, lambda box: True).input
        self.shelf, self.problem = Shelf(workspace, self.key, tab), view(render=False)
        self.timer = self.shelf.timer
        with gr.Row(elem_classes="columns"):
            with gr.Column(scale=2, elem_classes="controls"):
                self.key.render()
                self.tool = gr.Radio([], label="tool", show_label=False, interactive=True, elem_id="tools")
                self.slots = self._slots()
                self.style = gr.HTML(elem_classes="slot")  # shows one of them
            with gr.Column(scale=4):
                self.problem.render()
                self.shelf.view.render()

        places = {part for slot in self.slots.values() for part in (slot.is_built, slot.key)}
        outputs = {self.tool, self.style, self.problem, self.wanted, *places}
        choice = self._choose, [self.key, self.tool, self.wanted], outputs
        gr.on(
            [self.key.change, self.tool.input, self.wanted.change],
            *choice,
            trigger_mode="always_last",
            **QUIETLY,
        )
        varied = self.shelf.view.select(
            self._vary, self.key, self.problem, trigger_mode="multiple", **QUIETLY
        )
        varied.then(**self.shelf.redraw)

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
        ToolForm(self.workspace, box, command, slot.key, self.shelf.redraw)

    def _choose(self, key: str | None, command: str | None, wanted: str) -> Updates:
        if not (bench := bench_for(self.workspace, key)):
            return {self.style: "", self.tool: gr.update(choices=[], value=None)}
        tools = tools_of(bench.box)
        chosen = next(one for one in (wanted, command, *tools) if one and one in tools)
        slot, choices = self.slots[bench.box.name, chosen], [(name.split()[-1], name) for name in tools]
        return {
            self.style: render("unhidden", slot.element) + render("address", run=key, tool=chosen),
            self.tool: gr.update(choices=choices, value=chosen),
            self.problem: "",
            self.wanted: "" if wanted == chosen else wanted,  # or it waits for its run
            slot.is_built: True,
            slot.key: key,
        }

    def _vary(self, key: str | None, event: gr.EventData) -> Iterator[str]:
        yield ""
        try:
            if (bench := bench_for(self.workspace, key)) and (varier := bench.varier()):
                (command, entry), seed = varier, next_number(self.workspace.made / bench.name)
                sample = self.workspace.typed(file_at(event.sample))
                bench.start(command, {entry.name: sample, "seed": seed}).wait()
        except (InputError, OSError) as error:
            yield render("problem", for_page(str(error)))
