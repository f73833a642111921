"""Messages and progress, on the terminal and in the run's log."""

from ganloom.base.errors import printable
from ganloom.base.files import dispensable
from ganloom.base.progress import ProgressBar, Throttle, described, plain_console
from ganloom.runs.callbacks import Callback, Run
from ganloom.runs.folder import WARNING_PREFIX, RunFolder


class Terminal(Callback):
    def __init__(self) -> None:
        self.console = plain_console()
        self.bar = ProgressBar(self.console)

    def on_step(self, run: Run) -> None:
        self.bar.show(*progress_of(run))

    def on_message(self, run: Run, text: str, is_warning: bool) -> None:
        self.console.print(_line(text, is_warning), style="yellow" if is_warning else None)

    def on_end(self, run: Run) -> None:
        self.bar.close()


class Log(Callback):
    """log.txt. What is said before the run starts waits, since a refused command writes nothing."""

    def __init__(self) -> None:
        self.waiting: list[str] | None = []
        self.throttle = Throttle()

    def on_start(self, run: Run) -> None:
        waiting, self.waiting = self.waiting or [], None
        self._write(run, *waiting)

    def on_step(self, run: Run) -> None:
        if self.throttle.is_due(run.stage):
            self._write(run, "  ".join(progress_of(run)[:2]))

    def on_message(self, run: Run, text: str, is_warning: bool) -> None:
        self._write(run, _line(text, is_warning))

    def on_end(self, run: Run) -> None:
        if run.error:  # whoever catches the error shows it
            self._write(run, _line(run.error, is_warning=True))

    def _write(self, run: Run, *lines: str) -> None:
        if self.waiting is not None:
            self.waiting += lines
            return
        log = RunFolder(run.folder).log
        with dispensable(log), log.open("a", encoding="utf-8", errors="replace") as file:
            file.writelines(line + "\n" for line in lines)


def _line(text: str, is_warning: bool) -> str:
    return WARNING_PREFIX + printable(text) if is_warning else printable(text)


def progress_of(run: Run) -> tuple[str, str, float]:
    """The stage, a line on the progress, and the share that is done."""
    minutes = run.recipe.settings.minutes
    is_timed = bool(minutes) and run.seconds < 60 * minutes
    position, fraction = (
        (str(run.step), run.seconds / 60 / minutes)
        if is_timed
        else (f"{run.step}/{run.total or run.step}", run.step / (run.total or max(1, run.step)))
    )
    title = f"{run.stage} ({run.stage_number}/{run.stages})" if run.stages > 1 else run.stage
    return title, described(position, "step", run.steps_per_second, run.seconds_left), fraction
