"""The whole page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import gradio as gr

from ganloom.recipes import installed
from ganloom.studio.explore_tab import ExploreTab
from ganloom.studio.make_tab import MakeTab
from ganloom.studio.navigation import Navigation
from ganloom.studio.runs_tab import RunsTab
from ganloom.studio.train_tab import TrainTab
from ganloom.studio.views import render
from ganloom.studio.widgets import QUIETLY, Updates, view
from ganloom.studio.workspace import Workspace


def build(workspace: Workspace, has_password: bool = False) -> gr.Blocks:
    explorer = next(info.explorer for info in installed().values() if info.explorer)
    with gr.Blocks(title="ganloom studio", analytics_enabled=False, fill_width=True) as page:
        header, navigation = view(script="address", value=render("header", has_password)), Navigation()
        with navigation.tabs.render():
            with _tab("Train") as train:
                restored = TrainTab(workspace, navigation).restore_on(page.load)
            with _tab("Runs") as runs:
                timers = {runs: RunsTab(workspace, navigation, runs).timer}
            with _tab("Explore") as explore:
                timers[explore] = (exploring := ExploreTab(workspace, navigation, explore, explorer)).timer
                exploring.form.restore_on(page.load)
            with _tab("Make") as make:
                timers[make] = MakeTab(workspace, navigation, make).timer

        for tab in (train, *timers):  # only what is seen is kept up to date
            tab.select(
                lambda tab=tab: [gr.update(active=own is tab) for own in timers],
                None,
                [*timers.values()],
                **QUIETLY,
            )

        def go(query: Mapping[str, str]) -> Updates:
            usual = "make" if workspace.under_way else "runs" if workspace.runs() else "train"
            return navigation.to_address(query) or navigation.to_tab(usual)

        def arrive(request: gr.Request) -> Updates:
            workspace.workers.warm_up()
            return go(dict(request.query_params)) | {header: render("header", has_password, has_arrived=True)}

        def go_back(event: gr.EventData) -> Updates:
            return go(dict(parse_qsl(event.query.removeprefix("?"))))

        restored.then(arrive, None, {header, *navigation.outputs}, **QUIETLY)
        header.click(go_back, None, navigation.outputs, trigger_mode="always_last", **QUIETLY)
    return page.queue(default_concurrency_limit=None)


def _tab(name: str) -> gr.Tab:
    return gr.Tab(name, id=name.lower(), elem_id=name.lower())


def looks() -> dict[str, Any]:
    """For `launch`. The fonts are the system's, so none is fetched."""
    theme = gr.themes.Base(
        primary_hue="indigo",
        neutral_hue="zinc",
        radius_size="lg",
        font=["system-ui", "sans-serif"],
        font_mono=["ui-monospace", "Consolas", "monospace"],
    ).set(
        input_placeholder_color_dark="*neutral_400",
        body_text_color_subdued="*neutral_500",
        button_large_text_size="*text_md",
    )
    return {"theme": theme, "css_paths": Path(__file__).with_name("style.css")}
