"""How far long work has come: measuring that, and showing it."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from itertools import count
from threading import Lock
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from ganloom.base.errors import printable
from ganloom.base.files import tolerate_any_text

SECONDS_BETWEEN_LINES = 10
QUIET_SECONDS = 3

Item = TypeVar("Item")


def in_notebook() -> bool:
    return Console().is_jupyter


def plain_console(stderr: bool = False) -> Console:
    """Without markup, since file names are the user's text."""
    tolerate_any_text(sys.stderr if stderr else sys.stdout)
    stream: dict[str, Any] = {"stderr": stderr, "force_terminal": False if in_notebook() else None}
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True, force_jupyter=False, **stream)


class Speedometer:
    def __init__(self) -> None:
        self.recent: deque[tuple[int, float]] = deque(maxlen=100)  # (steps done, time)

    def after(self, done: int) -> float:
        """Steps per second of late; 0 until two have been seen."""
        self.recent.append((done, now := time.monotonic()))
        first, then = self.recent[0]
        return (done - first) / max(now - then, 1e-9)


def described(position: str, unit: str, speed: float, seconds_left: float | None) -> str:
    left = timedelta(seconds=round(seconds_left or 0))
    units = unit + ("es" if unit.endswith(("ch", "s")) else "s")
    return f"{unit} {position}  {speed:.3g} {units}/s  {left} left" if speed else f"{unit} {position}"


class Throttle:
    """Due a second after each new title, and then at intervals."""

    def __init__(self, seconds: float = SECONDS_BETWEEN_LINES) -> None:
        self.seconds, self.title, self.next = seconds, "", 0.0

    def is_due(self, title: str = "") -> bool:
        now = time.monotonic()
        if title != self.title:
            self.title, self.next = title, now + 1
        if is_due := now >= self.next:
            self.next = now + self.seconds
        return is_due


class ProgressBar:
    """A bar on a terminal, and elsewhere a plain line now and then."""

    def __init__(self, console: Console) -> None:
        self.console, self.throttle = console, Throttle()
        title, detail = (TextColumn(f"{{task.fields[{name}]}}", markup=False) for name in ("title", "detail"))
        # Slow to refresh, since drawing competes with training for the processor.
        self.bar = Progress(title, BarColumn(), detail, console=console, transient=True, refresh_per_second=2)
        self.task = self.bar.add_task("", total=1, title="", detail="")

    def show(self, title: str, detail: str, fraction: float) -> None:
        title, detail = printable(title), printable(detail)
        if self.console.is_terminal:
            self.bar.update(self.task, completed=fraction, title=title, detail=detail)
            self.bar.start()
        elif self.throttle.is_due(title) or fraction == 1:
            self.console.print(f"{title}  {detail}")

    def close(self) -> None:
        if self.console.is_terminal:
            self.bar.stop()


class ProgressSink:
    """Where long work outside a run reports: to `update(title, done, total)`, or else to standard error."""

    def __init__(self, update: Callable[[str, int, int], object] | None = None) -> None:
        self.update, self.showing = update, Lock()

    def track(self, items: Iterable[Item], total: int, title: str, unit: str = "step") -> Iterator[Item]:
        with self.task(total, title, unit) as tick:
            for item in items:
                yield item
                tick()

    @contextmanager
    def task(self, total: int, title: str, unit: str = "step") -> Iterator[Callable[[], None]]:
        """Gives a function to call after each of `total` parts."""
        numbers, speedometer, quiet_until = count(1), Speedometer(), time.monotonic() + QUIET_SECONDS
        bar = None
        with ExitStack() as shown:

            def tick() -> None:
                nonlocal bar
                speed = speedometer.after(done := next(numbers))
                most = max(done, total)
                if self.update:
                    self.update(title, done, most)
                # Quick work stays quiet, as does work within other work that is shown already.
                elif not bar and time.monotonic() >= quiet_until and self.showing.acquire(blocking=False):
                    shown.callback(self.showing.release)
                    shown.callback((bar := ProgressBar(plain_console(stderr=True))).close)
                if bar:
                    bar.show(
                        title,
                        described(f"{done}/{most}", unit, speed, speed and (most - done) / speed),
                        done / most,
                    )

            yield tick


_STANDARD_ERROR = ProgressSink()
_sink = ContextVar("progress_sink", default=_STANDARD_ERROR)


def current_sink() -> ProgressSink:
    """That of the running tool, for code below it."""
    return _sink.get()


@contextmanager
def reporting_to(sink: ProgressSink) -> Iterator[None]:
    token = _sink.set(sink)
    try:
        yield
    finally:
        _sink.reset(token)
