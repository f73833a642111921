"""The form of one tool, made from its declaration."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import gradio as gr

from ganloom.base.errors import InputError
from ganloom.studio.bench import Bench
from ganloom.studio.forms import Entry, entries_of, folded, summary_of, tools_of
from ganloom.studio.views import render
from ganloom.studio.widgets import QUIETLY, Brush, Consent, Field, Form, Updates, view
from ganloom.studio.workspace import Workspace
from ganloom.tools.declaring import Toolbox


class ToolForm:
    """`key` holds the chosen run's. `redraw` is the event that shows the results."""

    def __init__(
        self, workspace: Workspace, box: Toolbox, command: str, key: gr.State, redraw: Mapping[str, Any]
    ) -> None:
        self.workspace, self.box, self.command, self.key = workspace, box, command, key
        tool, self.name = tools_of(box)[command], f"{box.name}: {command}"
        entries = entries_of(tool.request)
        hidden, self.roles = folded(entries), {entry.flag.role: entry for entry in entries}
        view(value=render("summary", self.name, summary_of(command, tool)))
        self.brush: Brush | None = None
        fields = [self._field(entry) for entry in entries if entry not in hidden]
        with gr.Accordion("More", open=False, visible=bool(hidden)) as fold:
            more = [Field(entry, workspace, self.name) for entry in hidden]
        seed = next((field.input for field in (*fields, *more) if field.entry.name == "seed"), None)
        with gr.Column(elem_classes="buttons"):
            self.consent, self.form = Consent(box.consent), Form(fields, view(), fold, more)
            with gr.Row():
                clicks = [gr.Button("Make", variant="primary", min_width=100).click]
                if seed:
                    clicks += [gr.Button("Next seed", min_width=100).click(_next, seed, seed, **QUIETLY).then]
        self.consent.hold_for(key, *self.form.files)
        self.form.follow(
            key.change, self.consent.input.input, *([self.brush.input.input] if self.brush else [])
        )

        inputs = {key, self.consent.input, *self.form.inputs, *([self.brush.input] if self.brush else [])}
        for click in clicks:
            click(self._submit, inputs, self.form.outputs, trigger_mode="multiple", **QUIETLY).then(**redraw)

    def _field(self, entry: Entry) -> Field:
        if entry.flag.role != "subject" or "mask" not in self.roles:
            return Field(entry, self.workspace, self.name)
        hint = {"placeholder": "The run's own, or drop another"} if self.roles["mask"].is_needed else {}
        field = Field(entry, self.workspace, self.name, **hint)
        self.brush = Brush(field, self.key, self._subject)
        return field

    def _subject(self, typed: str | None, key: str) -> str | None:
        """A tool that needs a mask changes only what is painted, so it can start from the run's picture."""
        with suppress(InputError):
            if not typed and self.roles["mask"].is_needed:
                return Bench(self.workspace, key).own_input()
        return typed

    def _submit(self, values: Updates) -> Iterator[Updates]:
        entered = self.form.entered(values)
        try:
            Consent.require(self.box.consent, values[self.consent.input])
            if self.brush:
                subject, mask = self.roles["subject"].name, self.roles["mask"].name
                entered[subject] = self._subject(entered[subject], values[self.key])
                entered[mask] = self.brush.mask_for(values[self.brush.input], entered[subject], entered[mask])
            work = Bench(self.workspace, values[self.key]).start(self.command, entered)
            yield self.form.cleared()
            work.wait()
        except (InputError, OSError) as error:
            yield self.form.showing(str(error), entered)


def _next(seed: str) -> str:
    with suppress(ValueError):
        return str(int(seed or 0) + 1)
    return seed
