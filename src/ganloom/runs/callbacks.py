"""A run's visible state, and the callbacks that watch it. The terminal and the report are callbacks too."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from torch import Tensor

from ganloom.base.warnings import WarningQueue
from ganloom.config.settings import Method, Settings
from ganloom.engine.recipe import Recipe
from ganloom.engine.trainer import Position
from ganloom.recipes import BUILT_IN, name_of
from ganloom.runs.folder import RunFolder
from ganloom.runs.metrics_log import OUTLINE_ROWS, MetricsLog
from ganloom.runs.record import Record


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
        """Some come before `on_start`. A command gives each warning once."""

    def on_end(self, run: "Run") -> None:
        """However it ended, which `run.state` says."""


@dataclass
class Run:
    """A run as its callbacks see it."""

    folder: Path
    callbacks: list[Callback]
    queued_warnings: WarningQueue = field(repr=False)
    """Warnings can come in mid-step or from another thread, so they wait here for the next event."""
    started: float = field(repr=False)
    """When the command began, by `time.monotonic`."""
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
    kept_step: int | None = None
    """That of a finished run's model, if it is an earlier one than the last."""
    conclusion: str | None = None
    """The recipe's sentence on a finished run's model."""
    outline: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """`history`, thinned to a few thousand rows. It has the latest ones, and all with scores."""
    recipe: Recipe = field(init=False, repr=False)
    """With all its networks, and `recipe.model`."""
    record: Record = field(init=False, repr=False)
    wants_stop: bool = False
    _most_outline_rows: int = field(default=0, init=False, repr=False)

    @cached_property
    def history(self) -> list[dict[str, Any]]:
        """The lines of metrics.jsonl. They are read at the first use, since a long run has very many."""
        last = self.outline[-1]["step"] if self.outline else 0
        return [row for row in MetricsLog(RunFolder(self.folder)).rows() if row["step"] <= last]

    def stop(self) -> None:
        """Save a checkpoint and end within a step. `train` then returns the model, and `resume` goes on."""
        self.wants_stop = True

    def warn(self, text: str) -> None:
        self.queued_warnings.add(text)
        self.deliver_warnings()

    def say(self, text: str) -> None:
        """Queued warnings come after it, so that the method is always the log's first line."""
        self._call("on_message", text, False)
        self.deliver_warnings()

    # The rest is for runs/ alone.

    def announce_method(self, recipe_cls: type[Recipe], settings: Settings) -> None:
        if method := settings.method_named(settings.method):
            changes = [] if name_of(recipe_cls) in BUILT_IN else [f"whatever {recipe_cls.__name__} overrides"]
            self.method = replace(method, departures=[*method.departures, *changes])
            self.say(f"Method: {method.name}. {self.method.description()}")

    def open_at(self, at: Position) -> None:
        """Take over what earlier commands have logged, and stand where training will continue."""
        self.move_to(at, at.seconds)
        self.saved_step = at.step
        self.read_rows()
        self.warnings = list(dict.fromkeys([*RunFolder(self.folder).logged_warnings(), *self.warnings]))

    def move_to(self, at: Position, seconds: float) -> None:
        stages = self.record.stages
        self.stage, self.stage_number, self.stages = stages[at.stage].name, at.stage + 1, len(stages)
        self.step, self.seconds = at.step, seconds
        if stages[-1].settled:
            self.total = self.record.steps

    def add_row(self, row: dict[str, Any]) -> None:
        """One that has just been added to metrics.jsonl."""
        self.outline.append(row)
        if "history" in vars(self):
            self.history.append(row)
        if len(self.outline) > self._most_outline_rows:
            self._read_outline()

    def read_rows(self) -> None:
        """Those up to the present step, after the run has been opened or has gone back."""
        self._read_outline()
        vars(self).pop("history", None)

    def _read_outline(self) -> None:
        self.outline = MetricsLog(RunFolder(self.folder)).outline(self.step)
        self._most_outline_rows = len(self.outline) + OUTLINE_ROWS

    def notify(self, event: str, *arguments: Any) -> None:
        self.deliver_warnings()
        self._call(event, *arguments)

    def deliver_warnings(self) -> None:
        for text in self.queued_warnings.drain():
            self._list_warning(text)
            self._call("on_message", text, True)

    def _list_warning(self, text: str) -> None:
        if text not in self.warnings:  # as it may be from before a resume
            self.warnings.append(text)

    def _call(self, event: str, *arguments: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, event)(self, *arguments)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Each callback that has started also ends, and knows how."""
        with ExitStack() as started:
            started.callback(self.deliver_warnings)  # those that `on_end` raises
            try:
                for callback in self.callbacks:
                    callback.on_start(self)
                    started.callback(callback.on_end, self)
                yield
            except BaseException as error:
                with suppress(Exception):
                    self.deliver_warnings()
                self._end_with(error)
                raise

    def _end_with(self, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt):
            self.state, self.reason = "stopped", self.reason or "Stopped by Ctrl-C."
        elif isinstance(error, SystemExit):
            self.state, self.reason = "stopped", "The program that trained it has ended."
        else:
            self.state = "failed"
            self.reason = self.error = f"The run failed: {str(error) or type(error).__name__}"
            self._list_warning(self.error)
