"""In a notebook: a progress bar with the latest preview below it."""

import html
from collections.abc import Mapping

from ganloom.base.progress import Throttle
from ganloom.report.rendering import embedded_file
from ganloom.report.terminal import Terminal, progress_of
from ganloom.runs.callbacks import Preview, Run

TAGS = {".mp4": "video autoplay loop muted controls", ".wav": "audio controls"}


class Notebook(Terminal):
    def on_start(self, run: Run) -> None:
        from IPython.display import display

        self.progress, self.preview = (
            display({"text/html": ""}, raw=True, display_id=True) for _ in range(2)
        )
        self.throttle = Throttle(seconds=0.5)

    def on_step(self, run: Run) -> None:
        if self.throttle.is_due():
            self._show_progress(run)

    def on_preview(self, run: Run, previews: Mapping[str, Preview]) -> None:
        for file in [preview.file for preview in previews.values()][:1]:
            tag = TAGS.get(file.suffix, 'img style="min-width: 384px; image-rendering: pixelated"')
            self.preview.update({"text/html": f'<{tag} src="{embedded_file(file)}"/>'}, raw=True)

    def on_end(self, run: Run) -> None:
        self._show_progress(run)

    def _show_progress(self, run: Run) -> None:
        title, detail, fraction = progress_of(run)
        fraction = 1 if run.state == "finished" else fraction
        line = f'{html.escape(title)} <progress value="{fraction:.3f}"></progress> {detail}'
        self.progress.update({"text/html": line}, raw=True)
