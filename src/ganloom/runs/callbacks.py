"""The one way to watch a run. The terminal, the report and the trackers use it too."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from torch import Tensor

from ganloom.config.settings import Method
from ganloom.engine.recipe import Recipe
from ganloom.runs.folder import RunFolder
from ganloom.runs.metrics_log import MetricsLog


class Preview(NamedTuple):
    content: Tensor
    """A picture (channels, height, width), a clip or a sound, in −1..1."""
    file: Path


class Callback:
    """Override any of these. They are called in rank 0 alone, between steps."""

    def on_start(self, run: "Run") -> None:
        """Before the first step, also of a resumed run."""

    def on_step(self, run: "Run") -> None: ...

    def on_log(self, run: "Run", metrics: Mapping[str, float]) -> None:
        """Every `log.every` steps: the means since the last time, and any scores."""

    def on_preview(self, run: "Run", previews: Mapping[str, Preview]) -> None: ...

    def on_checkpoint(self, run: "Run", file: Path) -> None: ...

    def on_message(self, run: "Run", text: str, is_warning: bool) -> None:
        """Some come before `on_start`."""

    def on_end(self, run: "Run") -> None:
        """However it ended, which `run.state` says."""


@dataclass
class Run:
    """A run as its callbacks see it."""

    folder: Path
    callbacks: list[Callback]
    method: Method | None = None
    """With its `name`, `paper` and `departures`. None for a recipe that has only one."""
    state: Literal["training", "finished", "stopped", "failed"] = "training"
    stage: str = ""
    stage_number: int = 1
    stages: int = 1
    step: int = 0
    total: int | None = None
    """Steps in all. Under --minutes it is an estimate, and None until there is one."""
    seconds: float = 0.0
    seconds_left: float | None = None
    steps_per_second: float = 0.0
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    reason: str | None = None
    """Why it has stopped or failed."""
    saved_step: int = 0
    """Where `resume` would continue."""
    outline: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """`history`, thinned to a few thousand rows. It has the latest ones, and all with scores."""
    recipe: Recipe = field(init=False, repr=False)
    """With all its networks, and `recipe.model`."""
    wants_stop: bool = False

    @cached_property
    def history(self) -> list[dict[str, Any]]:
        """The lines of metrics.jsonl. They are read at the first use, since a long run has very many."""
        last = self.outline[-1]["step"] if self.outline else 0
        return [row for row in MetricsLog(RunFolder(self.folder)).rows() if row["step"] <= last]

    def add_row(self, row: dict[str, Any]) -> None:
        self.outline.append(row)
        if "history" in vars(self):
            self.history.append(row)

    def read_rows(self) -> None:
        """Those up to the present step, after the run has been opened or has gone back."""
        self.outline = MetricsLog(RunFolder(self.folder)).outline(self.step)
        vars(self).pop("history", None)

    def stop(self) -> None:
        """Save a checkpoint and end within a step. `train` then returns the model, and `resume` goes on."""
        self.wants_stop = True

    def say(self, text: str) -> None:
        self.notify("on_message", text, False)

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        self.notify("on_message", text, True)

    def notify(self, event: str, *arguments: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, event)(self, *arguments)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Each callback that has started also ends, and knows how."""
        with ExitStack() as started:
            try:
                for callback in self.callbacks:
                    callback.on_start(self)
                    started.callback(callback.on_end, self)
                yield
            except KeyboardInterrupt:
                self.state, self.reason = "stopped", self.reason or "Stopped by Ctrl-C."
                raise
            except SystemExit:
                self.state, self.reason = "stopped", "The program that trained it has ended."
                raise
            except BaseException as error:
                self.state, self.error = "failed", f"The run failed: {str(error) or type(error).__name__}"
                self.reason = self.error
                self.warnings.append(self.error)
                raise
