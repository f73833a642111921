"""What one tab needs of the others, to send the user there."""

from typing import Any

import gradio as gr

from ganloom.studio.widgets import Updates, view


class Navigation:
    """Each component is placed later, by the tab that shows it."""

    def __init__(self) -> None:
        self.tabs = gr.Tabs(render=False)
        self.opened = gr.State("")  # the key of the run that Runs shows, or nothing for the list
        self.notice = view(render=False)
        self.making = gr.State("")  # the key of the run that Make is to use
        self.outputs: set[Any] = {self.tabs, self.opened, self.notice, self.making}

    def to_tab(self, name: str) -> Updates:
        return {self.tabs: gr.update(selected=name)}

    def to_run(self, key: str, notice: str = "") -> Updates:
        return self.to_tab("runs") | {self.opened: key, self.notice: notice}

    def to_make(self, key: str) -> Updates:
        return self.to_tab("make") | {self.making: key}
