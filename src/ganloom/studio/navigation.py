"""What one tab needs of the others, to send the user there."""

from typing import Any

import gradio as gr

from ganloom.studio.widgets import Updates


class Navigation:
    def __init__(self) -> None:
        self.tabs = gr.Tabs(render=False)
        self.opened = gr.State([])  # the keys of the runs that Runs shows: one, two, or none for the list
        self.making = gr.State("")  # the key of the run that Make is to use
        self.outputs: set[Any] = {self.tabs, self.opened, self.making}

    def to_tab(self, name: str) -> Updates:
        return {self.tabs: gr.update(selected=name)}

    def to_runs(self, *keys: str) -> Updates:
        return self.to_tab("runs") | {self.opened: list(keys)}

    def to_make(self, key: str) -> Updates:
        return self.to_tab("make") | {self.making: key}
