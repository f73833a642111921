"""The whole page."""

from pathlib import Path
from typing import Any

import gradio as gr

from ganloom.studio.make_tab import MakeTab
from ganloom.studio.navigation import Navigation
from ganloom.studio.runs_tab import RunsTab
from ganloom.studio.train_tab import TrainTab
from ganloom.studio.widgets import QUIETLY, Updates
from ganloom.studio.workspace import Workspace


def build(workspace: Workspace) -> gr.Blocks:
    with gr.Blocks(title="ganloom studio", analytics_enabled=False, fill_width=True) as page:
        gr.HTML("<h1>ganloom <span>studio</span></h1>", apply_default_css=False, elem_id="name")
        navigation = Navigation()
        with navigation.tabs.render():
            with gr.Tab("Train", id="train") as train:
                TrainTab(workspace, navigation)
            with gr.Tab("Runs", id="runs") as runs:
                runs_timer = RunsTab(workspace, navigation, runs).timer
            with gr.Tab("Make", id="make") as make:
                make_timer = MakeTab(workspace, navigation, make).timer

        for tab in (train, runs, make):  # only what is seen is kept up to date
            timers = gr.update(active=tab is runs), gr.update(active=tab is make)
            tab.select(
                lambda timers=timers: tuple(map(dict, timers)), None, [runs_timer, make_timer], **QUIETLY
            )

        def arrive(request: gr.Request) -> Updates:
            workspace.workers.warm_up()
            if workspace.under_way:
                return navigation.to_tab("make")
            if keys := dict(request.query_params).get("runs"):
                return navigation.to_runs(*keys.split(",")[:2])
            return navigation.to_tab("runs" if workspace.runs() else "train")

        page.load(arrive, None, {navigation.tabs, navigation.opened}, **QUIETLY)
    return page.queue(default_concurrency_limit=None)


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
