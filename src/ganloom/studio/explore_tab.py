"""Explore: a picture that follows the sliders, the favourites, and their film."""

import random
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import gradio as gr

from ganloom.base.errors import InputError, cause_of
from ganloom.base.files import write_atomically
from ganloom.studio import results
from ganloom.studio.bench import Bench
from ganloom.studio.favourites import DIRECTIONS, FURTHEST, Favourite, Favourites, Place
from ganloom.studio.forms import entries_of, tool_named
from ganloom.studio.navigation import Navigation
from ganloom.studio.shelf import RunChoice, Shelf
from ganloom.studio.views import render
from ganloom.studio.widgets import QUIETLY, Field, Form, Updates, view
from ganloom.studio.wording import for_page
from ganloom.studio.workspace import Workspace
from ganloom.tools.declaring import Explorer, RecipeInfo

FILM_OPTIONS = ("music", "seconds", "size")
SECONDS_A_FAVOURITE = 3


class ExploreTab:
    def __init__(self, workspace: Workspace, navigation: Navigation, tab: gr.Tab, explorer: Explorer) -> None:
        self.workspace, self.explorer = workspace, explorer
        self.places: dict[str, Place] = {}  # by a run's key, where it was left
        self.key = RunChoice(workspace, navigation, tab, self._offers).input

        def frame(asked: dict[str, Any]) -> dict[str, Any]:
            return self._frame(asked)

        with gr.Column(elem_classes="controls"):
            self.key.render()
        self.stage = view(script="explore", server_functions=[frame])
        with gr.Column(visible=False, elem_classes="controls") as self.filming:
            self.strip = view()
            entries = {entry.name: entry for entry in entries_of(tool_named(explorer.film).request)}
            with gr.Row():
                fields = [Field(entries[name], workspace, "film") for name in FILM_OPTIONS]
            self.form = Form(fields, view())
            film = gr.Button("Make the film", variant="primary", elem_classes="plain")
        shelf = Shelf(workspace, self.key, tab, only=explorer.film)
        shelf.view.render()
        self.timer = shelf.timer

        gr.on(
            [self.key.change, tab.select],
            self._open,
            self.key,
            [self.stage, self.strip, self.filming],
            **QUIETLY,
        )
        self.stage.select(self._keep, self.key, self.strip, trigger_mode="multiple", **QUIETLY)
        self.strip.click(self._act, self.key, [self.stage, self.strip], trigger_mode="multiple", **QUIETLY)
        inputs = {self.key, *self.form.inputs}
        film.click(self._film, inputs, self.form.outputs, trigger_mode="multiple", **QUIETLY).then(
            **shelf.redraw
        )
        self.form.follow()

    def _offers(self, box: object) -> bool:
        return isinstance(box, RecipeInfo) and box.explorer == self.explorer

    def _favourites(self, key: str) -> Favourites:
        run = self.workspace.run(key)
        return Favourites(self.workspace.made / run.name / f"favourites-{run.identity}")

    def _open(self, key: str | None) -> tuple[Any, ...]:
        with suppress(InputError):
            if key:
                return (
                    self._stage(key, self.places.get(key, Place())),
                    self._strip(key),
                    gr.update(visible=True),
                )
        nothing = render("empty", "Nothing to explore yet", "Train on a folder of pictures or of clips.")
        return nothing, "", gr.update(visible=False)

    def _stage(self, key: str, place: Place) -> str:
        """Each has its own number, so that going back to a favourite resets sliders that were moved."""
        return render("stage", key, place, DIRECTIONS, FURTHEST, random.getrandbits(32))

    def _strip(self, key: str, problem: str = "") -> str:
        try:
            favourites = self._favourites(key)
            return render("strip", [(one, favourites.file(one)) for one in favourites.all()], problem)
        except InputError as error:
            return render("problem", str(error))

    def _draw(self, asked: dict[str, Any]) -> tuple[dict[str, Any], Place, list[str]]:
        """The page keeps the `version` of the model while sliders move, even if training saves another."""
        run, place = self.workspace.run(asked["key"]), Place.model_validate(asked["place"])
        paths = [run.files.path, *([self._favourites(run.key).folder / place.start] if place.start else [])]
        words = [*self.explorer.edit.split(), *map(self.workspace.typed, paths), *place.words()]
        version = asked.get("version") or self._version(run.key)
        self.places[run.key] = place
        return (
            self.workspace.painter.ask_in_turn(draw=words, version=version) | {"version": version},
            place,
            words,
        )

    def _version(self, key: str) -> str:
        run = self.workspace.run(key)
        return f"{run.identity}-{run.model_step}"

    def _place_of(self, key: str, favourite: Favourite) -> Place:
        """In a model that has trained on, its seed shows something else, so its picture is followed there."""
        if favourite.version == self._version(key):
            return favourite.place
        file = self._favourites(key).file(favourite)
        followed = file.with_stem(f"{file.stem}-{self.workspace.run(key).model_step}")
        if not followed.exists():
            drawn, _, _ = self._draw({"key": key, "place": {"start": favourite.name}})
            write_atomically(followed, results.bytes_of(drawn["file"]))
        self.places[key] = Place(seed=favourite.place.seed, start=followed.name)
        return self.places[key]

    def _frame(self, asked: dict[str, Any]) -> dict[str, Any]:
        try:
            drawn, _, words = self._draw(asked)
        except (InputError, OSError) as error:
            return {"below": render("problem", for_page(cause_of(error)))}
        command = self.workspace.with_new_out(words, f"explored{drawn['suffix']}")
        return {"picture": drawn["view"], "version": drawn["version"], "below": render("command", command)}

    def _keep(self, key: str, event: gr.EventData) -> str:
        try:
            drawn, place, _ = self._draw(event.asked)
            self._favourites(key).add(
                results.bytes_of(drawn["file"]), drawn["suffix"], place, drawn["version"]
            )
        except (InputError, OSError) as error:
            return self._strip(key, cause_of(error))
        return self._strip(key)

    def _act(self, key: str, event: gr.EventData) -> tuple[Any, Any]:
        try:
            if event.action == "return":
                return self._stage(
                    key, self._place_of(key, Favourite.model_validate_json(event.subject))
                ), gr.skip()
            self._favourites(key).move(event.subject, {"earlier": -1, "later": 1}.get(event.action))
        except (InputError, OSError) as error:
            return gr.skip(), self._strip(key, cause_of(error))
        return gr.skip(), self._strip(key)

    def _film(self, values: Updates) -> Iterator[Updates]:
        entered = self.form.entered(values)
        try:
            favourites = self._favourites(values[self.key])
            files = [self.workspace.typed(favourites.file(one)) for one in favourites.all()]
            if len(files) < 2:
                raise InputError("A film needs two favourites. Keep some more.")
            if not (entered["music"] or entered["seconds"]):
                entered["seconds"] = SECONDS_A_FAVOURITE * len(files)
            bench = Bench(self.workspace, values[self.key])
            work = bench.start(self.explorer.film, entered | {"through": "\n".join(files)})
            yield self.form.cleared()
            work.wait()
        except (InputError, OSError) as error:
            yield self.form.showing(str(error), entered)
