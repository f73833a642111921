"""The one channel for warnings: a run collects them all, and elsewhere they are Python's own."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

# These concern a library's developers, and not the user's run.
FOR_DEVELOPERS = (
    DeprecationWarning,
    PendingDeprecationWarning,
    FutureWarning,
    ImportWarning,
    ResourceWarning,
)


class WarningQueue:
    """Takes each text once, from any thread. Its owner drains it when it is safe to act on them."""

    def __init__(self) -> None:
        self.thread = threading.current_thread()
        self._seen: set[str] = set()
        self._waiting: deque[str] = deque()
        self._lock = threading.RLock()

    def add(self, text: str) -> None:
        with self._lock:
            if text not in self._seen:
                self._seen.add(text)
                self._waiting.append(text)

    def drain(self) -> Iterator[str]:
        while self._waiting:
            yield self._waiting.popleft()


_queues: list[WarningQueue] = []  # of the open `collecting_warnings` blocks, oldest first


def warn(text: str) -> None:
    """Warn the user. In a run, Python's filters can neither hide the warning nor turn it into an error."""
    if queue := _current_queue():
        queue.add(text)
    else:
        warnings.warn(text, stacklevel=2)


@contextmanager
def collecting_warnings() -> Iterator[WarningQueue]:
    """Queue what `warn` and `warnings.warn` are given. What is not drained is raised again at the end."""
    # Python shows a warning once for each place in the code, and this block makes it forget those. Around
    # the whole run it would also discard the filters that libraries set meanwhile.
    with warnings.catch_warnings():
        pass
    queue, previous = WarningQueue(), warnings.showwarning
    warnings.showwarning = hook = partial(_collect_or_show, previous)
    _queues.append(queue)
    try:
        yield queue
    finally:
        _queues.remove(queue)
        if warnings.showwarning is hook:  # otherwise another thread's run still needs it
            warnings.showwarning = previous
        for text in queue.drain():
            warn(text)


def _current_queue() -> WarningQueue | None:
    """This thread's innermost. A thread that has none, such as a data loader's, uses the newest."""
    queues = list(_queues)
    own = [queue for queue in queues if queue.thread is threading.current_thread()]
    return (own or queues)[-1] if queues else None


def _collect_or_show(
    show: Callable[..., None], message: Warning | str, category: type[Warning], *where: Any, **more: Any
) -> None:
    # PyTorch announces many of its deprecations as UserWarning.
    is_for_developers = issubclass(category, FOR_DEVELOPERS) or "deprecat" in str(message).lower()
    if (queue := _current_queue()) and not is_for_developers:
        queue.add(str(message))
    else:
        show(message, category, *where, **more)
