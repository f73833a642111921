"""Gradio components for a form's entries."""

import io
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.utils import get_upload_folder
from PIL import Image

from ganloom.base.errors import InputError, cause_of
from ganloom.studio.forms import Entry, as_path, culprit
from ganloom.studio.results import bytes_of
from ganloom.studio.views import render
from ganloom.studio.wording import for_page
from ganloom.studio.workspace import (
    LARGEST_UPLOAD_BYTES,
    MOST_UPLOADED_FILES,
    UPLOAD_REFUSAL,
    Workspace,
    numbered_folder,
)

Updates = dict[Any, Any]
# For every event. The page offers no API, and shows its own progress. Even hidden, Gradio's would be kept
# up to date on every output of every past event, which takes the browser a second each time.
QUIETLY: dict[str, Any] = {"show_progress": "hidden", "show_progress_on": [], "api_visibility": "private"}

ONE_FILE = ("FILE", "PICTURE", "SAMPLE")  # the metavars of what cannot be a folder
DROP_ONE = '<button class="button">Choose a file</button><input type="file" hidden><output></output>'
DROP_MANY = """<button class="button">Choose files</button><input type="file" multiple hidden>
<button class="button">Choose a folder</button><input type="file" webkitdirectory hidden>
<output></output>"""
BRUSH = """<div ${value.picture ? "" : "hidden"}>
<div class="sheet"><img src="${value.picture ?? "data:,"}" alt="The picture to paint on">
<canvas></canvas></div>
<div class="line"><input type="range" min="4" max="100" value="28" aria-label="Brush size">
<button class="button">Clear</button></div></div>"""


@cache
def source_of(name: str) -> str:
    return Path(__file__).with_name(f"{name}.js").read_text("utf-8")


def view(script: str | None = None, **options: Any) -> Any:
    """For what `render` gives, with perhaps a script of its own. It takes no room while it is empty."""
    code = "\n".join(f"{{\n{source_of(name)}}}" for name in ("view", script) if name)
    return gr.HTML(js_on_load=code, apply_default_css=False, elem_classes="view", **options)


class Field:
    """An entry's input, and the line below it for its error. It starts as that `form` was left."""

    def __init__(self, entry: Entry, workspace: Workspace, form: str, **options: Any) -> None:
        self.entry, self.workspace, self.memory = entry, workspace, workspace.typed_into[form]
        options = {"label": entry.label, "info": for_page(entry.help) or None} | options
        self.usual = options.get("value", entry.default if entry.kind in ("switch", "slider") else "")
        options["value"] = self.remembered()
        with gr.Column(min_width=140, elem_classes=["field", f"{entry.kind}-field"]):
            self.input: Any = _input(entry, options)
            self.drop = self._drop_zone() if entry.kind == "file" else None
            self.problem = view()
        if self.drop:
            self.uploaded = self.drop.upload(self._keep, self.input, [self.input, self.problem], **QUIETLY)

    def remembered(self) -> Any:
        value = self.memory.get(self.entry.name, self.usual)
        return "" if self.entry.kind == "choice" and value not in self.entry.choices else value

    def _drop_zone(self) -> Any:
        return gr.HTML(
            html_template=DROP_ONE if self.entry.flag.metavar in ONE_FILE else DROP_MANY,
            js_on_load=source_of("drop"),
            apply_default_css=False,
            elem_classes="drop",
            most_files=MOST_UPLOADED_FILES,
            most_bytes=LARGEST_UPLOAD_BYTES,
            refusal=UPLOAD_REFUSAL,
        )

    def _keep(self, typed: str, event: gr.EventData) -> tuple[Any, str]:
        # The page says where Gradio has put them, and it could name any file.
        named = {name: Path(file).resolve() for name, file in event.files}
        received = Path(get_upload_folder()).resolve()
        files = {name: file for name, file in named.items() if file.is_relative_to(received)}
        try:
            path = self.workspace.typed(self.workspace.keep_upload(files))
        except (InputError, OSError) as error:
            return gr.skip(), render("problem", f"The upload was not kept. {cause_of(error)}")
        finally:
            for file in files.values():
                with suppress(OSError):
                    file.unlink()
        return f"{typed or ''}\n{path}".strip() if self.entry.flag.repeats else path, ""


def _input(entry: Entry, options: dict[str, Any]) -> Any:
    options["interactive"] = True
    if entry.kind == "switch":
        return gr.Checkbox(**options)
    if entry.kind == "slider":
        return gr.Slider(*entry.bounds, step=0.01, buttons=[], **options)
    has_default = isinstance(entry.default, str | int | float) and not isinstance(entry.default, bool)
    default = str(entry.default) if has_default else ""
    if entry.kind == "choice":
        others = [(choice, choice) for choice in entry.choices if choice != default]
        return gr.Dropdown([(default or "default", ""), *others], **options)
    options.setdefault("placeholder", "Drop here, or type a path" if entry.kind == "file" else default)
    return gr.Textbox(max_lines=6 if entry.flag.repeats else 1, **options)


class Brush:
    """Paints a mask on the picture that `choose` names, given what is in `subject` and in `key`."""

    def __init__(self, subject: Field, key: gr.State, choose: Callable[[str, str], str | None]) -> None:
        self.workspace, self.choose, painted_on = subject.workspace, choose, gr.State(None)
        self.input: Any = gr.HTML(
            {"picture": None},
            html_template=BRUSH,
            js_on_load=source_of("brush"),
            apply_default_css=False,
            elem_classes="brush",
        )
        follow = self._follow, [subject.input, key, painted_on], [self.input, painted_on]
        gr.on([self.input.expand, key.change, subject.input.submit, subject.input.blur], *follow, **QUIETLY)
        subject.uploaded.then(*follow, **QUIETLY)

    def _follow(self, typed: str, key: str, before: str | None) -> Any:
        picture = self.choose(typed, key)
        return gr.skip() if picture == before else (self._blank(picture), picture)

    def _blank(self, typed: str | None) -> dict[str, Any]:
        with suppress(InputError):  # the tool will say what is wrong with it
            if typed and "size" in (found := self.workspace.workers.ask(survey=as_path(typed))):
                return {"picture": found["pictures"][0], "size": found["size"], "mask": None, "of": typed}
        return {"picture": None}

    def mask_for(self, value: Mapping[str, Any], picture: str | None, chosen: str | None) -> str | None:
        """A new file of the strokes, white on black, if they were painted on `picture`. Or `chosen`."""
        if not value.get("mask") or value["of"] != picture:
            return chosen
        if chosen and chosen.strip():
            raise InputError(
                "Option mask names a file, and the picture is painted too. Empty it, or press Clear."
            )
        file = numbered_folder(self.workspace.uploads) / "mask.png"
        with Image.open(io.BytesIO(bytes_of(value["mask"])), formats=["PNG"]) as painted:
            painted.getchannel("A").resize(value["size"], Image.Resampling.BILINEAR).save(file)
        return self.workspace.typed(file)


class Consent:
    def __init__(self, text: str | None) -> None:
        self.input = gr.Checkbox(label=text or "", visible=bool(text), interactive=True, container=False)

    def hold_for(self, *inputs: Any) -> None:
        """It is unticked when one of these changes. The browser does that, so no click can come first."""
        for one in inputs:
            one.change(None, None, self.input, js="() => false", **QUIETLY)

    @staticmethod
    def require(text: str | None, is_given: bool) -> None:
        if text and not is_given:
            raise InputError("Confirm the consent first.")


class Form:
    """Fields, some of which may be in `fold`, and a line for errors that belong to none."""

    def __init__(
        self, fields: Iterable[Field], problem: Any, fold: Any = None, folded: Iterable[Field] = ()
    ) -> None:
        self.folded = list(folded)
        self.fields, self.problem, self.fold = [*fields, *self.folded], problem, fold
        self.entries = [field.entry for field in self.fields]
        self.inputs = {field.input for field in self.fields}
        self.files = [field.input for field in self.fields if field.entry.kind == "file"]
        self.outputs = {problem, fold, *(field.problem for field in self.fields)} - {None}

    def follow(self, *others: Any) -> None:
        """Remember what is typed. Errors go when that changes, and on the `others` events."""

        def remember(values: Updates) -> None:
            for field in self.fields:
                field.memory[field.entry.name] = values[field.input]

        changes, errors = [one.change for one in self.inputs], list(self.outputs - {self.fold})
        gr.on(changes, remember, self.inputs, trigger_mode="always_last", **QUIETLY)
        gr.on(
            [*changes, *others], None, None, errors, js=f"() => {json.dumps([''] * len(errors))}", **QUIETLY
        )

    def restore_on(self, load: Any) -> None:
        """For a form that is built with the page, and so before anything was typed."""
        inputs = [field.input for field in self.fields]
        load(lambda: [field.remembered() for field in self.fields], None, inputs, **QUIETLY)

    def entered(self, values: Updates) -> dict[str, Any]:
        return {field.entry.name: values[field.input] for field in self.fields}

    def cleared(self) -> Updates:
        return dict.fromkeys(self.outputs - {self.fold}, "")

    def showing(self, error: str, entered: Mapping[str, Any]) -> Updates:
        """Each of its lines beside the field that it is about."""
        lines: dict[Any, list[str]] = {}
        for line in error.splitlines():
            entry = culprit(line, self.entries, entered)
            place = next((field.problem for field in self.fields if field.entry is entry), self.problem)
            lines.setdefault(place, []).append(for_page(line, self.entries))
        is_in_fold = any(field.problem in lines for field in self.folded)
        shown = {place: render("problem", "\n".join(own)) for place, own in lines.items()}
        return self.cleared() | shown | ({self.fold: gr.update(open=True)} if is_in_fold else {})
