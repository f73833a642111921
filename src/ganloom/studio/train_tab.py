"""Train: from data to a new run."""

import json
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import gradio as gr

from ganloom.base.errors import InputError
from ganloom.config.settings import Settings
from ganloom.demo import CREDIT, PHOTO
from ganloom.recipes import installed
from ganloom.runs.folder import RunFolder
from ganloom.studio.forms import Entry, command_line, settings_of, words_of
from ganloom.studio.navigation import Navigation
from ganloom.studio.training import start_training
from ganloom.studio.views import render
from ganloom.studio.widgets import QUIETLY, Consent, Field, Form, Updates, view
from ganloom.studio.workspace import UPLOAD_LIMIT, Workspace
from ganloom.tools.declaring import Flag, RecipeInfo

DATA = Entry("data", "file", None, f"Uploads may have up to {UPLOAD_LIMIT}.", flag=Flag("DATA"))
USUAL_MINUTES = "5"
INVITATION = render("empty", "Drop a photo, a folder or a zip", "Pictures, clips or sounds.")


class TrainTab:
    def __init__(self, workspace: Workspace, navigation: Navigation) -> None:
        self.workspace, self.navigation = workspace, navigation
        self.surveyed, self.suggested = gr.State(""), gr.State(None)  # the data, and the recipe for it
        with gr.Row(elem_classes="columns"):
            with gr.Column(scale=3, elem_classes="drop-zone"):
                self.glimpse = view(value=INVITATION)
                self.data = Field(
                    DATA, workspace, placeholder="Or type a path, and press Enter", elem_id="path"
                )
                example = gr.Button("Try the example photo", size="md", elem_classes="plain")
            with gr.Column(scale=2, visible=False, elem_classes="controls") as self.panel:
                self._build_panel()

        survey: dict[str, Any] = {
            "fn": self._survey,
            "inputs": [self.data.input, self.surveyed, self.suggested],
            "outputs": {
                self.glimpse,
                self.data.problem,
                self.panel,
                self.recipe,
                self.surveyed,
                self.suggested,
            },
        }
        gr.on([self.data.input.submit, self.data.input.blur], **survey, **QUIETLY)
        self.data.uploaded.then(**survey, **QUIETLY)
        example.click(self._example, None, self.data.input, **QUIETLY).then(**survey, **QUIETLY)
        self.recipe.change(
            self._offer, [self.recipe, self.picker], [self.picker, self.consent.input], **QUIETLY
        )
        gr.on(
            [self.surveyed.change, self.recipe.change],
            self._check,
            [self.recipe, self.surveyed],
            self.found,
            trigger_mode="always_last",
            **QUIETLY,
        )

    def _build_panel(self) -> None:
        recipes = [(f"{name}: {info.summary}", name) for name, info in installed().items()]
        self.recipe = gr.Dropdown(recipes, value=None, label="recipe", interactive=True, filterable=False)
        self.found, shared = view(), settings_of(Settings)
        with gr.Row():
            minutes = Field(shared["minutes"], self.workspace, value=USUAL_MINUTES, info=None)
            size = Field(
                shared["size"], self.workspace, placeholder="automatic", label="size in pixels", info=None
            )
        with gr.Accordion("Other settings", open=False) as fold:
            self.picker = gr.Dropdown([], multiselect=True, label="settings to change", interactive=True)

            @gr.render([self.recipe, self.picker, gr.State({})], show_progress="hidden")
            def picked(recipe: str | None, names: list[str] | None, placed: dict[str, str]) -> None:
                entries, fields = settings_of(installed()[recipe].settings) if recipe else {}, []
                # Gradio keeps what was typed by its place, so a setting that is taken away leaves a gap.
                placed |= {name: "" for name in names or () if name not in placed}
                for name in placed:
                    with gr.Column():
                        if name in entries and name in (names or ()):
                            fields.append(self._picked_field(entries[name], placed))
                self._wire(Form([self.data, minutes, size], self.problem, fold, fields))

        self.consent = Consent(None)
        self.button, self.problem = gr.Button("Train", variant="primary"), view()

    def _picked_field(self, entry: Entry, chosen: dict[str, str]) -> Field:
        """Gradio resets a dropdown whenever its panel is drawn again, so `chosen` keeps its value."""
        if entry.kind != "choice":
            return Field(entry, self.workspace, key=entry.name)
        value = chosen[entry.name] if chosen[entry.name] in entry.choices else ""
        field = Field(entry, self.workspace, key=entry.name, value=value)
        field.input.input(lambda value: chosen.update({entry.name: value}), field.input, **QUIETLY)
        return field

    def _example(self) -> str:
        (copy := self.workspace.uploads / PHOTO.name).parent.mkdir(exist_ok=True)
        return self.workspace.typed(copy if copy.exists() else shutil.copyfile(PHOTO, copy))

    def _survey(self, typed: str, surveyed: str, suggested: str | None) -> Iterator[Updates]:
        if typed == surveyed:
            yield {self.data.problem: gr.skip()}
            return
        nothing = {self.glimpse: INVITATION, self.panel: gr.update(visible=False), self.surveyed: ""}
        if not (paths := DATA.values(typed)):
            yield nothing
            return
        yield {self.data.problem: render("bar", None)}
        try:
            found = self.workspace.workers.ask(survey=paths[0])
        except InputError as error:
            yield nothing | {self.data.problem: render("problem", str(error))}
            return
        is_example = self.workspace.home / paths[0] == self.workspace.uploads / PHOTO.name
        media = Counter[str](found["media"])
        suited = next((name for name, info in installed().items() if info.suits and info.suits(media)), None)
        yield {
            self.glimpse: render("glimpse", found["pictures"], media, CREDIT if is_example else ""),
            self.data.problem: "",
            self.panel: gr.update(visible=True),
            self.recipe: gr.skip() if suited == suggested else suited,  # a choice holds for data of its kind
            self.suggested: suited,
            self.surveyed: typed,
        }

    def _offer(self, recipe: str | None, picked: list[str] | None) -> tuple[Any, Any]:
        info = installed().get(recipe or "")
        entries = settings_of(info.settings) if info else {}
        choices = [name for name in entries if name not in ("minutes", "size")]
        consent = info.consent if info else None
        return (
            gr.update(choices=choices, value=[name for name in picked or () if name in entries]),
            gr.update(label=consent or "", visible=bool(consent), value=False),
        )

    def _check(self, recipe: str | None, typed: str) -> Iterator[str]:
        if not typed:
            yield ""
            return
        yield render("bar", None)
        try:
            words = ["check", _info(recipe).name, *DATA.words(typed)]
            found = json.loads(
                self.workspace.workers.ask(words=[*words, "--json"])["output"].splitlines()[-1]
            )
            yield render("checked", found, command_line(words))
        except InputError as error:
            yield render("problem", str(error))

    def _wire(self, form: Form) -> None:
        def train(values: Updates) -> Iterator[Updates]:
            entered = form.entered(values)
            try:
                info = _info(values[self.recipe])
                Consent.require(info.consent, values[self.consent.input])
                words = ["train", info.name, *words_of(form.entries, entered)]
                folder = self.workspace.new_run(Path(*DATA.values(entered["data"])))
                words += ["--out", self.workspace.typed(folder)]
                yield form.cleared() | {
                    self.problem: render("notice", "Reading the data…", command_line(words))
                }
                try:
                    start_training(words, RunFolder(folder), self.workspace.home)
                finally:
                    with suppress(OSError):
                        folder.rmdir()  # if it never began
            except (InputError, OSError) as error:
                yield form.showing(str(error), entered)
                return
            self.workspace.notices[key := self.workspace.key_of(folder)] = render(
                "command", command_line(words)
            )
            yield form.cleared() | self.navigation.to_runs(key)

        inputs = {self.recipe, self.consent.input, *form.inputs}
        self.button.click(train, inputs, form.outputs | self.navigation.outputs, **QUIETLY)


def _info(recipe: str | None) -> RecipeInfo:
    """Only a name is taken, and never file.py:Class."""
    if recipe not in installed():
        raise InputError("No recipe is suggested for this data. Choose one.")
    return installed()[recipe]
