"""status.json: what other programs see of a run."""

import json
import os
import time

from ganloom.base.files import dispensable, write_atomically
from ganloom.base.progress import Throttle
from ganloom.base.version import FORMAT_VERSION
from ganloom.report.tables import facts_of
from ganloom.runs.callbacks import Callback, Run
from ganloom.runs.folder import RunFolder

FIELDS = ("state", "stage", "step", "total", "seconds", "seconds_left", "warnings", "reason", "saved_step")


class Status(Callback):
    def __init__(self) -> None:
        self.throttle, self.has_started = Throttle(seconds=1), False

    def on_start(self, run: Run) -> None:
        self.has_started = True
        self._write(run)

    def on_step(self, run: Run) -> None:
        if self.throttle.is_due():
            self._write(run)

    def on_message(self, run: Run, text: str, is_warning: bool) -> None:
        if is_warning and self.has_started:
            self._write(run)

    def on_end(self, run: Run) -> None:
        self._write(run)  # a failure comes back as a warning, which writes it again

    def _write(self, run: Run) -> None:
        """`pid` and `updated` let a reader detect a run that was killed in the state "training"."""
        status = {name: getattr(run, name) for name in FIELDS}
        status |= {"kept_step": run.kept_step, "conclusion": run.conclusion}
        status |= facts_of(run.method)
        status |= {"pid": os.getpid(), "updated": time.time(), "format_version": FORMAT_VERSION}
        with dispensable(file := RunFolder(run.folder).status):
            write_atomically(file, json.dumps(status, indent=1).encode())
