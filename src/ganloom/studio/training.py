"""Training in a process of its own, which outlives the page and the server."""

import json
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from threading import Thread

from ganloom.base.errors import DataProblem, InputError, split_error
from ganloom.runs.folder import RunFolder
from ganloom.studio.forms import command_line
from ganloom.studio.views import render
from ganloom.studio.workers import DETACHED, PYTHON
from ganloom.studio.workspace import Notice, Workspace

PROBLEMS = {kind.__name__: kind for kind in DataProblem.__subclasses__()}


def start_new_run(workspace: Workspace, words: Sequence[str], data: Path) -> str:
    """Run `ganloom WORDS` with a new --out, which is named after the data. Returns the run's key."""
    folder = workspace.new_run(data)
    words = [*words, "--out", workspace.typed(folder)]
    try:
        start_training(words, RunFolder(folder), workspace.home)
    finally:
        with suppress(OSError):
            folder.rmdir()  # if it never began
    workspace.finder.expect_new()
    workspace.runs()  # which forgets the notices of a run that was there before
    workspace.notices[key := workspace.key_of(folder)] = Notice(render("command", command_line(words)))
    return key


def start_training(words: Sequence[str], run: RunFolder, home: Path) -> None:
    """Run `ganloom WORDS`, and return once it reports from `run`. If it ends before that, raise its error."""
    began = time.time()
    with TemporaryFile() as output:
        process = subprocess.Popen(
            [*PYTHON, "-X", "utf8", "-m", "ganloom.studio.trainer", *words],
            cwd=home,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,  # the run's log has it all
            stderr=output,
            **DETACHED,
        )
        while process.poll() is None and _last_report(run) < began:
            time.sleep(0.1)
        if process.returncode and _last_report(run) < began:
            output.seek(0)
            raise _error_in(output.read().decode(errors="replace"))
    Thread(target=process.wait, daemon=True).start()


def _error_in(printed: str) -> InputError:
    with suppress(ValueError, LookupError, TypeError):
        kind, cause = json.loads(printed.splitlines()[-1])
        return PROBLEMS[kind](cause)
    return InputError(split_error(printed)[1])


def _last_report(run: RunFolder) -> float:
    return run.read_status().get("updated", 0)
