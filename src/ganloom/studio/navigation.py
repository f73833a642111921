"""What one tab needs of the others, to send the user there."""

from collections.abc import Mapping
from typing import Any

import gradio as gr

from ganloom.studio.widgets import Updates

TABS_WITH_RUN = ("make", "explore")


class Navigation:
    def __init__(self) -> None:
        self.tabs = gr.Tabs(render=False)
        self.opened = gr.State([])  # the keys of the runs that Runs shows: one, two, or none for the list
        self._wanted = {tab: gr.State("") for tab in TABS_WITH_RUN}
        self.wanted_tool = gr.State("")  # the command whose form Make is to show
        self.outputs: set[Any] = {self.tabs, self.opened, self.wanted_tool, *self._wanted.values()}

    def wanted_run(self, tab: str) -> gr.State:
        """The key of the run that the tab is to use. It empties this once it has."""
        return self._wanted[tab]

    def to_tab(self, name: str, key: str = "") -> Updates:
        return {self.tabs: gr.update(selected=name)} | ({self._wanted[name]: key} if key else {})

    def to_runs(self, *keys: str) -> Updates:
        return self.to_tab("runs") | {self.opened: list(keys)}

    def to_address(self, query: Mapping[str, str]) -> Updates | None:
        """None if it names no place."""
        tab = query.get("tab", "runs" if "runs" in query else "")
        if tab in TABS_WITH_RUN:
            return self.to_tab(tab, query.get("run", "")) | {self.wanted_tool: query.get("tool", "")}
        if tab == "runs":
            return self.to_runs(*filter(None, query.get("runs", "").split(",")[:2]))
        return self.to_tab(tab) if tab == "train" else None
