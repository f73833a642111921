"""Processes that keep torch loaded, so that a tool starts at once. Each does one job at a time."""

import json
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Lock, Thread
from typing import Any

from ganloom.base.errors import InputError

# Without -P, a Python file in the user's folder could be imported in the place of a library.
PYTHON = (sys.executable, "-P")
# Out of reach of the terminal's Ctrl-C, and of its closing.
DETACHED: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NO_WINDOW", 0),
}
MOST_WORKERS = 4

Answer = dict[str, Any]


class Job:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process, self.is_cancelled = process, False
        self.progress: tuple[str, int, int] | None = None  # the title, how many are done, and of how many
        self.answer: Future[Answer] = Future()

    def cancel(self) -> None:
        if not self.answer.done():
            self.is_cancelled = True
            self.process.kill()


class Workers:
    def __init__(self, home: Path) -> None:
        self.home, self._lock, self._turn = home, Lock(), Lock()
        self._idle: list[subprocess.Popen[bytes]] = []
        self._jobs: set[Job] = set()

    def warm_up(self) -> None:
        with self._lock:
            if not self._idle and not self._jobs:
                self._idle.append(self._spawn())

    def start(self, request: dict[str, Any], then: Callable[[Answer], None] = lambda answer: None) -> Job:
        """The job ends, and `then` is called, whether or not a page still waits for it."""
        with self._lock:
            if len(self._jobs) >= MOST_WORKERS:
                raise InputError(
                    f"The studio does {MOST_WORKERS} things at once. Wait for one, or cancel it."
                )
            self._idle = [process for process in self._idle if process.poll() is None]
            self._jobs.add(job := Job(self._idle.pop() if self._idle else self._spawn()))
        Thread(target=self._follow, args=(job, request, then), daemon=True).start()
        return job

    def ask(self, **request: Any) -> Answer:
        """Waits for the answer, and raises its error."""
        if error := (answer := self.start(request).answer.result()).get("error"):
            raise InputError(error)
        return answer

    def ask_in_turn(self, **request: Any) -> Answer:
        """If all ask so, one process answers them, and what it has loaded stays of use."""
        with self._turn:
            return self.ask(**request)

    def close(self) -> None:
        with self._lock:
            for job in self._jobs:
                job.cancel()
            while self._idle:
                _end(self._idle.pop())

    def _spawn(self) -> subprocess.Popen[bytes]:
        command = [*PYTHON, "-m", "ganloom.studio.worker"]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=self.home, **DETACHED
        )

    def _follow(self, job: Job, request: dict[str, Any], then: Callable[[Answer], None]) -> None:
        answer = _converse(job, request)
        with self._lock:
            self._jobs.remove(job)
            if answer is None or job.is_cancelled or len(self._idle) > 1:
                _end(job.process)
            else:
                self._idle.append(job.process)
        if answer is None:
            lost = "It ended without a word, perhaps for lack of memory. Ask for less."
            answer = {"error": "Cancelled." if job.is_cancelled else lost}
        try:
            then(answer)
        finally:
            job.answer.set_result(answer)


def _converse(job: Job, request: dict[str, Any]) -> Answer | None:
    """None if the process ends first."""
    assert job.process.stdin and job.process.stdout
    with suppress(OSError, ValueError):
        job.process.stdin.write(json.dumps(request).encode() + b"\n")
        job.process.stdin.flush()
        for message in map(json.loads, job.process.stdout):
            if "progress" not in message:
                return message
            job.progress = message["progress"]
    return None


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()
