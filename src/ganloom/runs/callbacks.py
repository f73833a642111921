"""The one way to watch a run. The terminal, the report and the trackers use it too."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from torch import Tensor

from ganloom.engine.recipe import Recipe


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
    history: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """The lines of metrics.jsonl."""
    recipe: Recipe = field(init=False, repr=False)
    """With all its networks, and `recipe.model`."""
    wants_stop: bool = False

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
                self.state = "stopped"
                raise
            except BaseException as error:
                self.state, self.error = "failed", f"The run failed: {error}"
                self.warnings.append(self.error)
                raise
