"""Make: any tool of a run's method, and what it has made."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import gradio as gr

from ganloom.errors import InputError, cause_of
from ganloom.recipes import toolboxes
from ganloom.scores import printable
from ganloom.studio import results
from ganloom.studio.forms import Entry, entries_of, folded, summary_of, tools_of, words_of
from ganloom.studio.navigation import Navigation
from ganloom.studio.runs import RunView
from ganloom.studio.views import render
from ganloom.studio.widgets import QUIETLY, Brush, Consent, Field, Form, Updates, view
from ganloom.studio.workspace import Work, Workspace, file_at
from ganloom.tools.declaring import RecipeInfo, Tool, Toolbox

SECONDS_BETWEEN_LOOKS = 1
WITHOUT_RUN = "/"  # begins the key of a toolbox that needs no model, as no run's does


@dataclass(frozen=True)
class Bench:
    """A run with its method's tools, or tools that need no run."""

    box: Toolbox
    run: RunView | None

    @property
    def name(self) -> str:
        return self.run.name if self.run else self.box.name

    def varier(self) -> tuple[str, Entry] | None:
        """The command that takes a sample, and its entry for that."""
        for command, tool in tools_of(self.box).items():
            for entry in entries_of(tool.request):
                if entry.flag.role == "sample":
                    return command, entry
        return None


class MakeTab:
    def __init__(self, workspace: Workspace, navigation: Navigation, tab: gr.Tab) -> None:
        self.workspace, self.timer = workspace, gr.Timer(SECONDS_BETWEEN_LOOKS, active=False)
        with gr.Row(elem_classes="columns"):
            with gr.Column(scale=2, elem_classes="controls"):
                self.key = gr.Dropdown([], value=None, label="run", interactive=True)
                self.tool = gr.Radio([], label="tool", show_label=False, interactive=True, elem_id="tools")
                gr.render([self.key, self.tool], [self.tool.change, self.key.change], show_progress="hidden")(
                    self._form
                )
            with gr.Column(scale=4):
                self.results = view()

        self.redraw: dict[str, Any] = {
            "fn": self._draw,
            "inputs": self.key,
            "outputs": self.results,
            **QUIETLY,
        }
        tab.select(self._list, [navigation.making, self.key], [navigation.making, self.key], **QUIETLY)
        self.key.change(self._offer, [self.key, self.tool], self.tool, **QUIETLY)
        gr.on([tab.select, self.key.change, self.timer.tick], **self.redraw)
        self.results.click(self._cancel, self.key, None, **QUIETLY)

    def _bench(self, key: str | None) -> Bench | None:
        if key and key.startswith(WITHOUT_RUN):
            return Bench(toolboxes()[key.removeprefix(WITHOUT_RUN)], None)
        with suppress(InputError):
            if key and (run := self.workspace.run(key)).info:
                return Bench(run.info, run)
        return None

    def _list(self, wanted: str, current: str | None) -> tuple[str, Any]:
        runs = {key: run for key, run in self.workspace.runs().items() if run.info and run.model}
        choices = {key: f"{printable(run.name)} ({run.recipe})" for key, run in runs.items()} | {
            WITHOUT_RUN + name: f"{name}: {box.summary}"
            for name, box in toolboxes().items()
            if not isinstance(box, RecipeInfo)
        }
        key = next((key for key in (wanted, current, *runs) if key in choices), None)
        return "", gr.update(choices=[(label, key) for key, label in choices.items()], value=key)

    def _offer(self, key: str | None, current: str | None) -> Any:
        tools = tools_of(bench.box) if (bench := self._bench(key)) else {}
        choices = [(command.split()[-1], command) for command in tools]
        return gr.update(choices=choices, value=current if current in tools else next(iter(tools), None))

    def _draw(self, key: str | None) -> str:
        if not (bench := self._bench(key)):
            return render(
                "empty", "Nothing to make with yet", "Train a run first. You can use it while it trains."
            )
        varied = ["sample", varier[0]] if (varier := bench.varier()) else []
        under_way = results.under_way(self.workspace, bench.name)
        return render("results", key, under_way, results.newest(self.workspace, bench.name), varied)

    def _cancel(self, key: str | None, event: gr.EventData) -> None:
        if event.action == "cancel" and (bench := self._bench(key)):
            for work in results.under_way(self.workspace, bench.name):
                if work.folder.name == event.subject:
                    work.job.cancel()

    def _form(self, key: str | None, command: str | None) -> None:
        if (bench := self._bench(key)) and command in tools_of(bench.box):
            ToolForm(self, bench, command)


class ToolForm:
    """It is built anew whenever another run or tool is chosen."""

    def __init__(self, tab: MakeTab, bench: Bench, command: str) -> None:
        self.workspace, self.bench, self.command = tab.workspace, bench, command
        tool = tools_of(bench.box)[command]
        self.entries = entries_of(tool.request)
        hidden, self.roles = folded(self.entries), {entry.flag.role: entry for entry in self.entries}
        view(value=render("summary", f"{bench.name} {command}", summary_of(command, tool)))
        self.brush: Brush | None = None
        fields = [self._field(entry) for entry in self.entries if entry not in hidden]
        with gr.Accordion("More", open=False, visible=bool(hidden)) as fold:
            more = [Field(entry, self.workspace) for entry in hidden]
        self.consent = Consent(bench.box.consent)
        self.seed = next((field.input for field in (*fields, *more) if field.entry.name == "seed"), None)
        with gr.Row():
            button = gr.Button("Make", variant="primary", min_width=100)
            again = gr.Button("Next seed", visible=self.seed is not None, min_width=100)
        self.form = Form(fields, view(), fold, more)

        inputs = {self.consent.input, *self.form.inputs, *([self.brush.input] if self.brush else [])}
        ends: dict[str, Any] = {"inputs": inputs, "outputs": self.form.outputs, **QUIETLY}
        button.click(self._submit, **ends).then(**tab.redraw)
        if self.seed:
            again.click(_next_seed, self.seed, self.seed, **QUIETLY).then(self._submit, **ends).then(
                **tab.redraw
            )
        if bench.varier():
            tab.results.click(self._vary, **ends, trigger_mode="multiple").then(**tab.redraw)

    def _field(self, entry: Entry) -> Field:
        mask = self.roles.get("mask")
        if entry.flag.role != "subject" or not mask:
            return Field(entry, self.workspace)
        # A tool that needs a mask changes only what is painted, so the run's own picture is a good start.
        start = self._own_input() if mask.is_needed else None
        field = Field(entry, self.workspace, value=start)
        self.brush = Brush(field, start)
        return field

    def _own_input(self) -> str | None:
        file = self.bench.run and self.bench.run.single_input
        return self.workspace.typed(file) if file else None

    def _submit(self, values: Updates) -> Iterator[Updates]:
        entered = self.form.entered(values)
        if self.brush and (painted := self.brush.saved(values[self.brush.input])):
            entered[self.roles["mask"].name] = painted
        yield from self._run(self.command, entered, values)

    def _vary(self, values: Updates, event: gr.EventData) -> Iterator[Updates]:
        if event.action == "vary" and (varier := self.bench.varier()):
            command, entry = varier
            entered = self.form.entered(values) if command == self.command else {}
            yield from self._run(
                command, entered | {entry.name: self.workspace.typed(file_at(event.subject))}, values
            )
        else:
            yield {self.form.problem: gr.skip()}

    def _run(self, command: str, entered: dict[str, Any], values: Updates) -> Iterator[Updates]:
        try:
            Consent.require(self.bench.box.consent, values[self.consent.input])
            work = self._start(command, tools_of(self.bench.box)[command], entered)
            yield self.form.cleared()
            if error := work.job.answer.result()["error"]:
                raise InputError(error)
        except (InputError, OSError) as error:
            yield self.form.showing(cause_of(error), entered)

    def _start(self, command: str, tool: Tool, entered: dict[str, Any]) -> Work:
        run, entries = self.bench.run, entries_of(tool.request)
        seed = before = None
        for entry in entries:
            given = entry.values(entered.get(entry.name))
            if entry.name == "seed":
                seed = entered["seed"] = given[0] if given else str(entry.default)
            elif entry.flag.role in ("subject", "sample"):
                before = given[0] if given else self._own_input()
        model = [self.workspace.typed(run.files.path)] if run and tool.needs_model else []
        out = "" if tool.makes or "out" in tool.request.model_fields else None
        arguments = [*model, *words_of(entries, entered)]
        return results.make(
            self.workspace, self.bench.name, command, arguments, out=out, seed=seed, before=before
        )


def _next_seed(typed: str) -> str:
    with suppress(ValueError):
        return str(int(typed or 0) + 1)
    return typed
