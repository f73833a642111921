"""What Make and Explore share: choosing a run, and showing what was made with it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gradio as gr

from ganloom.base.errors import InputError, printable
from ganloom.recipes import toolboxes
from ganloom.studio import results
from ganloom.studio.bench import WITHOUT_RUN, Bench
from ganloom.studio.navigation import Navigation
from ganloom.studio.views import render
from ganloom.studio.widgets import QUIETLY, view
from ganloom.studio.workspace import Workspace
from ganloom.tools.declaring import RecipeInfo, Toolbox

SECONDS_BETWEEN_LOOKS = 1


def bench_for(workspace: Workspace, key: str | None) -> Bench | None:
    with suppress(InputError):
        return Bench(workspace, key) if key else None
    return None


class RunChoice:
    """Among the runs with a model, and the toolboxes that need none, as far as the tab `offers` them."""

    def __init__(
        self, workspace: Workspace, navigation: Navigation, tab: gr.Tab, offers: Callable[[Toolbox], bool]
    ) -> None:
        self.workspace, self.offers = workspace, offers
        self.input = gr.Dropdown([], value=None, label="run", interactive=True, render=False)
        wanted = navigation.wanted_run(str(tab.id))
        gr.on([tab.select, wanted.change], self._list, [wanted, self.input], [wanted, self.input], **QUIETLY)

    def _list(self, wanted: str, current: str | None) -> tuple[Any, Any]:
        runs = [
            run for run in self.workspace.runs().values() if run.info and run.model and self.offers(run.info)
        ]
        choices = {run.key: f"{printable(run.name)} ({run.recipe})" for run in runs}
        key = next((key for key in (wanted, current, *choices) if key in choices), None)
        for name, box in toolboxes().items():
            if self.offers(box) and not isinstance(box, RecipeInfo):
                choices[WITHOUT_RUN + name] = f"{name} (needs no run)"
        key = next((one for one in (wanted, current) if one in choices), key)
        return "", gr.update(choices=[(label, key) for key, label in choices.items()], value=key)


class Shelf:
    """The results of the run that `key` names: of all its tools, or `only` of that one."""

    def __init__(self, workspace: Workspace, key: gr.Dropdown, tab: gr.Tab, only: str | None = None) -> None:
        self.workspace, self.only = workspace, only
        self.view, self.timer, page = (
            view(render=False),
            gr.Timer(SECONDS_BETWEEN_LOOKS, active=False),
            gr.State(0),
        )
        self.redraw: dict[str, Any] = {
            "fn": self._draw,
            "inputs": [key, page],
            "outputs": self.view,
            **QUIETLY,
        }
        gr.on([tab.select, self.timer.tick, page.change], **self.redraw)
        key.change(lambda: 0, None, page, **QUIETLY).then(**self.redraw)
        self.view.click(self._act, [key, page], page, **QUIETLY)

    def _draw(self, key: str | None, page: int) -> str:
        if not (bench := bench_for(self.workspace, key)):
            if self.only:
                return ""
            if key:
                return render("empty", "That run is no longer in the folder", "Choose another.")
            return render("empty", "Nothing to make with yet", "Train a run first.")
        varied = ["sample", varier[0]] if (varier := bench.varier()) else []
        under_way = [
            work for work in results.under_way(self.workspace, bench.name) if self.only in (None, work.tool)
        ]
        made = [one for one in bench.made() if self.only in (None, one.tool)]
        pages = [made[start : start + results.PAGE] for start in range(0, len(made), results.PAGE)] or [[]]
        page = min(page, len(pages) - 1)
        return render(
            "results", key, under_way, pages[page], page, len(pages), varied, is_quiet=bool(self.only)
        )

    def _act(self, key: str | None, page: int, event: gr.EventData) -> int:
        if event.action == "page":
            return max(0, int(event.subject))
        if bench := bench_for(self.workspace, key):
            for work in results.under_way(self.workspace, bench.name):
                if work.folder.name == event.subject:
                    work.job.cancel()
        return page
