"""Deferring the signals that would end the process, until the run has saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

CAUSES = {
    "SIGINT": "Ctrl-C",
    "SIGTERM": "another program asked it to end",
    "SIGHUP": "its terminal was closed",
    "SIGQUIT": "Ctrl-\\",
    "SIGBREAK": "Ctrl-Break",
    "SIGXCPU": "its processor time ran out",
    "SIGALRM": "a timer ran out",
    **dict.fromkeys(("SIGUSR1", "SIGUSR2"), "as schedulers send before a time limit"),
}


def describe_signal(number: int) -> str:
    name = signal.Signals(number).name
    return f"{name} ({CAUSES[name]})"


class Signals:
    def __init__(self) -> None:
        self.number = 0

    @contextmanager
    def deferred(self, may_come_twice: bool) -> Iterator[None]:
        """A second Ctrl-C stops at once, unless one `may_come_twice`, as torchrun passes it on."""

        def remember(number: int, frame: object) -> None:
            if self.number == number == signal.SIGINT and not may_come_twice:
                raise KeyboardInterrupt
            self.number = number

        may_handle = threading.current_thread() is threading.main_thread()
        numbers = [getattr(signal, name) for name in CAUSES if may_handle and hasattr(signal, name)]
        previous = {
            number: signal.signal(number, remember)
            for number in numbers
            # What nohup ignores, or the caller's program handles, would not end the process.
            if number in (signal.SIGINT, signal.SIGTERM) or signal.getsignal(number) == signal.SIG_DFL
        }
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
