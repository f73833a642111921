"""Leaving busy cores to the programs that are using them.

Every parallel operation waits for its slowest thread. One that shares a core is descheduled for milliseconds
at a time, which makes two threads several times slower than one.
"""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

WINDOW, GLANCE = 1.0, 0.1  # seconds over which the load is measured
TAKEN, FREED = 0.4, 0.15  # shares of a core in other work: above one it is taken, below the other free
QUIET_WINDOWS = 5  # before more threads are used again


@contextmanager
def num_threads(count: int | None = None) -> Iterator[None]:
    """Compute with `count` threads, if given, and afterwards with as many as before."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def free_cores(most: int) -> int:
    """Of so many, by a short look at what other programs are doing."""
    advisor = ThreadAdvisor(most, window=GLANCE)
    time.sleep(GLANCE)
    return advisor.advice(most)


class ThreadAdvisor:
    """Watches the machine's load, without trying other thread counts: those would change a run's rounding."""

    def __init__(self, most: int, window: float = WINDOW) -> None:
        self.most, self.window, self.quiet = most, window, 0
        everyone = range(psutil.cpu_count() or 1)
        self.cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(everyone)
        self.time, self.others = time.monotonic(), self._others_seconds()

    def advice(self, threads: int) -> int:
        """How many threads to use from now on, instead of `threads`."""
        if self.most == 1 or time.monotonic() < self.time + self.window:
            return threads
        now, others = time.monotonic(), self._others_seconds()
        free = len(self.cores) - (others - self.others) / (now - self.time)
        self.time, self.others = now, others
        fewer, more = (max(1, min(self.most, math.floor(free + margin))) for margin in (TAKEN, FREED))
        self.quiet = self.quiet + 1 if more > threads else 0
        return more if self.quiet >= QUIET_WINDOWS else min(fewer, threads)

    def _others_seconds(self) -> float:
        cores = (times for core, times in enumerate(psutil.cpu_times(percpu=True)) if core in self.cores)
        return (
            sum(times.user + times.system + getattr(times, "nice", 0) for times in cores)
            - time.process_time()
        )


class ThreadSchedule:
    """A run's thread counts. Its `changes` are kept, so that steps which it repeats come out as they did."""

    def __init__(self, fixed: int | None, changes: list[tuple[int, int]]) -> None:
        self.fixed, self.changes = fixed, changes
        self.advisor = ThreadAdvisor(fixed or torch.get_num_threads())

    def apply(self, step: int) -> None:
        most = self.advisor.most
        recorded = next((count for start, count in reversed(self.changes) if start <= step), most)
        if (threads := self.fixed or min(most, recorded)) != torch.get_num_threads():
            torch.set_num_threads(threads)

    def adapt(self, step: int) -> bool:
        """Whether the machine's load calls for a change at `step`."""
        if self.fixed or (self.changes and self.changes[-1][0] >= step):
            return False
        if (threads := self.advisor.advice(torch.get_num_threads())) != torch.get_num_threads():
            self.changes.append((step, threads))
        return threads != torch.get_num_threads()
