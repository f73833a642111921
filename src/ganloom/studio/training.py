"""Training in a process of its own, which outlives the page and the server."""

import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile
from threading import Thread

from ganloom.base.errors import InputError, split_error
from ganloom.runs.folder import RunFolder
from ganloom.studio.workers import DETACHED, PYTHON


def start_training(words: Sequence[str], run: RunFolder, home: Path) -> None:
    """Run `ganloom WORDS`, and return once it reports from `run`. If it ends before that, raise its error."""
    began = time.time()
    with TemporaryFile() as output:
        process = subprocess.Popen(
            [*PYTHON, "-X", "utf8", "-m", "ganloom", *words],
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
            raise InputError(split_error(output.read().decode(errors="replace"))[1])
    Thread(target=process.wait, daemon=True).start()


def _last_report(run: RunFolder) -> float:
    return run.read_status().get("updated", 0)
