"""Standard output and error that outlive their reader: a pipe into `head`, or a terminal that was closed."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any

from ganloom.base.files import tolerate_any_text


@contextmanager
def surviving_closed_output() -> Iterator[None]:
    """Work goes on, and what nobody reads is dropped."""
    with ExitStack() as held:
        for stream, redirect in ((sys.stdout, redirect_stdout), (sys.stderr, redirect_stderr)):
            if _is_file(stream):
                held.callback(held.enter_context(redirect(_BrokenPipeSafe(stream))).finish)
        yield


def _is_file(stream: Any) -> bool:
    """A notebook's stream, or one that is wrapped already, is left as it is."""
    return stream is not None and (stream is sys.__stdout__ or stream is sys.__stderr__)


class _BrokenPipeSafe:
    def __init__(self, stream: Any) -> None:
        tolerate_any_text(stream)
        self.stream, self.was_terminal = stream, stream.isatty()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def isatty(self) -> bool:
        return self.was_terminal

    def finish(self) -> None:
        with suppress(OSError):  # any other error comes up again when Python ends
            self.flush()

    def write(self, text: str) -> int:
        with self._dropping():
            self.stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._dropping():
            self.stream.flush()

    @contextmanager
    def _dropping(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            is_hung_up = self.was_terminal and error.errno == errno.EIO
            is_closed_on_windows = os.name == "nt" and error.errno == errno.EINVAL
            if not (isinstance(error, ConnectionError) or is_hung_up or is_closed_on_windows):
                raise
            # So that the text still in the buffer, and other libraries' writes, do not fail either.
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, self.stream.fileno())
            os.close(nowhere)
