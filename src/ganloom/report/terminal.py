"""Messages and progress, shown on the terminal and kept in the run's log."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from itertools import count
from pathlib import Path
from threading import Lock
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

SECONDS_BETWEEN_LINES = 10
QUIET_SECONDS = 3
WARNING = "Warning: "

Item = TypeVar("Item")
_SHOWING = Lock()


class Terminal:
    def __init__(self, stderr: bool = False, unit: str = "step") -> None:
        # No markup: file names are the user's text.
        self.console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self.unit = unit
        self.warnings: list[str] = []
        self.log: Path | None = None
        self.unwritten: list[str] = []
        self.bar: Progress | None = None
        self.recent: deque[tuple[int, float]] = deque(maxlen=100)  # (step, time)
        self.stage, self.last_line = "", 0.0

    def keep_log(self, path: Path) -> None:
        """Append everything said so far, and from now on, to `path`; recall the warnings it holds."""
        lines = path.read_text("utf-8", errors="replace").splitlines() if path.exists() else []
        self.warnings[:0] = [line.removeprefix(WARNING) for line in lines if line.startswith(WARNING)]
        self.log = path
        self._write(*self.unwritten)

    def say(self, message: str, style: str | None = None) -> None:
        self.console.print(message.encode(errors="replace").decode(), style=style)
        self._write(message)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        self.say(WARNING + message, style="yellow")

    def note_failure(self, error: Exception) -> None:
        """For the log and the report; whoever catches the error shows it."""
        self.warnings.append(f"The run failed: {error}")
        self._write(WARNING + self.warnings[-1])

    def _write(self, *lines: str) -> None:
        if self.log is None:
            self.unwritten += lines
            return
        with self.log.open("a", encoding="utf-8", errors="replace") as file:
            file.writelines(line + "\n" for line in lines)

    @contextmanager
    def progress_bar(self) -> Iterator[None]:
        if not (self.console.is_terminal or self.console.is_jupyter):
            yield
            return
        text = (TextColumn(f"{{task.fields[{name}]}}", markup=False) for name in ("stage", "detail"))
        # Slow to refresh, since drawing competes with training for the processor.
        self.bar = Progress(
            next(text), BarColumn(), next(text), console=self.console, transient=True, refresh_per_second=2
        )
        self.bar.add_task("", total=1, stage="starting", detail="")
        with self.bar:
            yield

    def advance_by_steps(self, stage: str, step: int, total: int) -> None:
        position, speed = f"{self.unit} {step}/{total}", self._speed(stage, step)
        self._show(stage, position, step / total, speed, speed and (total - step) / speed)

    def advance_by_time(self, stage: str, step: int, seconds: float, budget: float) -> None:
        position, speed = f"{self.unit} {step}", self._speed(stage, step)
        self._show(stage, position, seconds / budget, speed, max(0, budget - seconds))

    def _speed(self, stage: str, step: int) -> float:
        """Steps per second of late in this stage; 0 until two steps have been seen."""
        now = time.monotonic()
        if stage != self.stage:
            self.stage, self.last_line = stage, now - SECONDS_BETWEEN_LINES + 1
            self.recent.clear()
        self.recent.append((step, now))
        first_step, then = self.recent[0]
        return (step - first_step) / max(now - then, 1e-9)

    def _show(self, stage: str, position: str, done: float, speed: float, seconds_left: float) -> None:
        detail = position
        if speed:
            detail += f"  {speed:.3g} {self.unit}s/s  {timedelta(seconds=round(seconds_left))} left"
        if self.bar:
            self.bar.update(self.bar.task_ids[0], completed=done, stage=stage, detail=detail)
        if speed and (done == 1 or time.monotonic() > self.last_line + SECONDS_BETWEEN_LINES):
            self.last_line = time.monotonic()
            (self._write if self.bar else self.say)(f"{stage}  {detail}")


@contextmanager
def ticking(total: int, title: str, unit: str = "step") -> Iterator[Callable[[], None]]:
    """For long work outside a run: gives a function to call after each of `total` parts.

    Quick work shows nothing, and standard output is left to the result.
    """
    terminal, quiet_until = Terminal(stderr=True, unit=unit), time.monotonic() + QUIET_SECONDS
    numbers = count(1)
    with ExitStack() as shown:

        def tick() -> None:
            done = next(numbers)
            # Work within other work that is shown already stays quiet.
            if not terminal.stage and time.monotonic() >= quiet_until and _SHOWING.acquire(blocking=False):
                shown.callback(_SHOWING.release)
                shown.enter_context(terminal.progress_bar())
                terminal.stage = title
            if terminal.stage:
                terminal.advance_by_steps(title, done, max(done, total))

        yield tick


def with_progress(items: Iterable[Item], total: int, title: str, unit: str = "step") -> Iterator[Item]:
    with ticking(total, title, unit) as tick:
        for item in items:
            yield item
            tick()
