"""Train: from data to a new run."""

import json
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gradio as gr

from ganloom.base.errors import InputError
from ganloom.config.settings import Settings
from ganloom.demo import CREDIT, PHOTO
from ganloom.recipes import installed
from ganloom.studio.forms import Entry, command_line, settings_of, words_of
from ganloom.studio.navigation import Navigation
from ganloom.studio.training import start_new_run
from ganloom.studio.views import render
from ganloom.studio.widgets import QUIETLY, Consent, Field, Form, Updates, view
from ganloom.studio.wording import for_page
from ganloom.studio.workspace import UPLOAD_LIMIT, Workspace
from ganloom.tools.declaring import Flag, RecipeInfo

DATA = Entry("data", "file", None, f"Uploads may have up to {UPLOAD_LIMIT}.", flag=Flag("DATA"))
USUAL_MINUTES = "5"
INVITATION = render("empty", "Drop a photo, a folder or a zip", "Pictures, clips or sounds.")
FORM = "train"


class Look(NamedTuple):
    """What a survey of the data has found."""

    data: str
    media: Counter[str]
    pictures: list[str]
    suited: str
    hints: list[str]

    def recipe(self, suggested: str, chosen: str | None) -> str | None:
        """A choice holds for data of its kind."""
        return chosen if self.suited == suggested else self.suited or None


class TrainTab:
    def __init__(self, workspace: Workspace, navigation: Navigation) -> None:
        self.workspace, self.navigation, self.memory = workspace, navigation, workspace.typed_into[FORM]
        # The data that was looked at, and its recipe. The browser holds them, so they are as a click saw.
        self.surveyed, self.suggested = gr.Textbox("", visible=False), gr.Textbox("", visible=False)
        with gr.Row(elem_classes="columns"):
            with gr.Column(scale=3, elem_classes="drop-zone"):
                self.glimpse = view(value=INVITATION)
                self.data = Field(
                    DATA, workspace, FORM, placeholder="Or type a path, and press Enter", elem_id="path"
                )
                example = gr.Button("Try the example photo", size="md", elem_classes="plain")
            with gr.Column(scale=2, visible=False, elem_classes="controls") as self.panel:
                self._build_panel()

        shown = {self.glimpse, self.data.input, self.data.problem, self.panel, self.recipe}
        self.survey: dict[str, Any] = {
            "fn": self._survey,
            "inputs": [self.data.input, self.suggested, self.recipe],
            "outputs": shown | {self.surveyed, self.suggested},
            "trigger_mode": "always_last",
            **QUIETLY,
        }
        self.check: dict[str, Any] = self.survey | {
            "fn": self._check,
            "inputs": [self.recipe, self.surveyed, self.size.input],
            "outputs": self.found,
        }
        self.data.input.submit(**self.survey).then(**self.check)  # the folder may have changed
        self.data.input.blur(
            self._leave,
            {self.data.input, self.surveyed, self.suggested, self.recipe},
            self.survey["outputs"],
            **QUIETLY,
        )
        self.data.uploaded.then(**self.survey)
        example.click(self._example, None, self.data.input, **QUIETLY).then(**self.survey)
        self.recipe.change(
            self._offer, [self.recipe, self.picker], [self.picker, self.consent.input], **QUIETLY
        )
        self.picker.change(lambda names: self.memory.update(picked=names), self.picker, **QUIETLY)
        gr.on([self.surveyed.change, self.recipe.change, self.size.input.change], **self.check)

    def restore_on(self, load: Any) -> Any:
        """After a reload, the form is as it was left. Returns that event."""
        fields = (self.data, self.minutes, self.size)

        def remembered() -> list[Any]:
            recipe, picked = self.memory.get("recipe"), self.memory.get("picked")
            chosen = [recipe, self.memory.get("suggested", ""), self._offer(recipe, picked)[0]]
            return [field.remembered() for field in fields] + chosen

        outputs = [*(field.input for field in fields), self.recipe, self.suggested, self.picker]
        (restored := load(remembered, None, outputs, **QUIETLY)).then(**self.survey)
        return restored

    def _build_panel(self) -> None:
        recipes = [(f"{name}: {info.summary}", name) for name, info in installed().items()]
        self.recipe = gr.Dropdown(recipes, value=None, label="recipe", interactive=True, filterable=False)
        self.found, shared = view(), settings_of(Settings)
        with gr.Row():
            self.minutes = Field(shared["minutes"], self.workspace, FORM, value=USUAL_MINUTES, info=None)
            self.size = Field(
                shared["size"],
                self.workspace,
                FORM,
                placeholder="automatic",
                label="size in pixels",
                info=None,
            )
        with gr.Accordion("Other settings", open=False) as fold:
            self.picker = gr.Dropdown([], multiselect=True, label="settings to change", interactive=True)

            @gr.render([self.recipe, self.picker, gr.State({})], show_progress="hidden")
            def picked(recipe: str | None, names: list[str] | None, placed: dict[str, None]) -> None:
                entries, fields = settings_of(installed()[recipe].settings) if recipe else {}, []
                # Gradio keeps what was typed by its place, so a setting that is taken away leaves a gap.
                placed |= dict.fromkeys(names or ())
                for name in placed:
                    with gr.Column():
                        if name in entries and name in (names or ()):
                            fields.append(Field(entries[name], self.workspace, FORM, key=name))
                self._wire(Form([self.data, self.minutes, self.size], self.problem, fold, fields))

        with gr.Column(elem_classes="buttons"):
            self.consent, self.problem = Consent(None), view()
            self.button = gr.Button("Train", variant="primary")
        self.consent.hold_for(self.data.input)
        Form([self.data, self.minutes, self.size], self.problem).follow(
            self.recipe.change, self.consent.input.input
        )

    def _example(self) -> str:
        (copy := self.workspace.uploads / PHOTO.name).parent.mkdir(exist_ok=True)
        return self.workspace.typed(copy if copy.exists() else shutil.copyfile(PHOTO, copy))

    def _leave(self, values: Updates) -> Iterator[Updates]:
        if values[self.data.input] == values[self.surveyed]:
            yield {self.glimpse: gr.skip()}
        else:
            yield from self._survey(values[self.data.input], values[self.suggested], values[self.recipe])

    def _survey(self, typed: str, suggested: str, chosen: str | None) -> Iterator[Updates]:
        nothing = {self.glimpse: INVITATION, self.panel: gr.update(visible=False), self.surveyed: ""}
        if not DATA.values(typed):
            yield nothing
            return
        yield {self.data.problem: render("bar", None)}
        try:
            look = self._look(typed)
        except InputError as error:
            yield nothing | {self.data.problem: render("problem", for_page(str(error)))}
            return
        is_example = self.workspace.home / DATA.values(typed)[0] == self.workspace.uploads / PHOTO.name
        self.memory["suggested"] = look.suited
        yield {
            self.glimpse: render(
                "glimpse", look.pictures, look.media, CREDIT if is_example else "", look.hints
            ),
            self.data.input: gr.skip() if look.data == typed else look.data,
            self.data.problem: "",
            self.panel: gr.update(visible=True),
            self.recipe: gr.skip() if look.suited == suggested else look.recipe(suggested, chosen),
            self.suggested: look.suited,
            self.surveyed: look.data,
        }

    def _look(self, typed: str) -> Look:
        (path,) = DATA.values(typed)
        found = self.workspace.workers.ask(survey=path, unpack_to=str(self.workspace.uploads))
        if not (media := Counter[str](found["media"])):
            raise InputError(
                f"{path} holds no picture, clip or sound. Put some in it, and press Enter again."
            )
        recipes, counts = installed().values(), media + Counter(folder=found["folders"])
        return Look(
            data=self.workspace.typed(Path(found["instead"])) if "instead" in found else typed,
            media=media,
            pictures=found["pictures"],
            suited=next((info.name for info in recipes if info.suits and info.suits(media)), ""),
            hints=[hint for info in recipes if info.hint and (hint := info.hint(counts))],
        )

    def _offer(self, recipe: str | None, picked: list[str] | None) -> tuple[Any, Any]:
        info, self.memory["recipe"] = installed().get(recipe or ""), recipe
        entries = settings_of(info.settings) if info else {}
        choices = [name for name in entries if name not in ("minutes", "size")]
        consent = info.consent if info else None
        return (
            gr.update(choices=choices, value=[name for name in picked or () if name in entries]),
            gr.update(label=consent or "", visible=bool(consent), value=False),
        )

    def _check(self, recipe: str | None, typed: str, size: str) -> Iterator[str]:
        if not (typed and recipe):
            yield ""
            return
        yield render("bar", None)
        try:
            entries = settings_of(_info(recipe).settings)
            picked = [entries[name] for name in self.memory.get("picked") or () if name in entries]
            words = [
                "check",
                recipe,
                *DATA.words(typed),
                *entries["size"].words(size),
                *words_of(picked, self.memory),
            ]
            found = json.loads(
                self.workspace.workers.ask(words=[*words, "--json"])["output"].splitlines()[-1]
            )
            yield render("checked", found, command_line(words))
        except InputError as error:
            yield render("warning", for_page(str(error)))

    def _wire(self, form: Form) -> None:
        def train(values: Updates) -> Iterator[Updates]:
            entered, recipe = form.entered(values), values[self.recipe]
            try:
                if not DATA.values(entered["data"]):
                    raise InputError(f"Option data is empty. {DATA.request}")
                if entered["data"] != values[self.surveyed]:  # it was edited just now
                    look = self._look(entered["data"])
                    entered["data"], recipe = look.data, look.recipe(values[self.suggested], recipe)
                info = _info(recipe)
                Consent.require(info.consent, values[self.consent.input])
                words = ["train", info.name, *words_of(form.entries, entered)]
                yield form.cleared() | {
                    self.problem: render("notice", "Reading the data…", command_line(words))
                }
                key = start_new_run(self.workspace, words, Path(*DATA.values(entered["data"])))
            except (InputError, OSError) as error:
                yield form.showing(str(error), entered)
                return
            yield form.cleared() | self.navigation.to_runs(key)

        inputs = {self.recipe, self.surveyed, self.suggested, self.consent.input, *form.inputs}
        self.button.click(train, inputs, form.outputs | self.navigation.outputs, **QUIETLY)
        if form.folded:  # the others are followed for good, since these events go with each redrawing
            (picked := Form(form.folded, self.problem)).follow()
            self.consent.hold_for(*picked.files)
        for field in form.folded:
            getattr(field.input, "blur" if field.entry.kind != "choice" else "change")(**self.check)


def _info(recipe: str | None) -> RecipeInfo:
    """Only a name is taken, and never file.py:Class."""
    if recipe not in installed():
        raise InputError("No recipe is suggested for this data. Choose one.")
    return installed()[recipe]
