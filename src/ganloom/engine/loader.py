"""Which examples a step sees: a function of the seed and the step, so resuming needs no loader state."""

from concurrent.futures import Future, ThreadPoolExecutor
from threading import Barrier
from typing import Any

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.data import default_collate

from ganloom.backend.randomness import generator_for
from ganloom.engine.recipe import Examples


class Loader:
    """Reads an endless sequence of shuffled epochs, so a set smaller than the batch works too.

    Workers are threads: decoders release the interpreter's lock, and threads share a set's cache.
    """

    def __init__(
        self, examples: Examples, seed: int, stage: int, device: torch.device, workers: int = 0
    ) -> None:
        self.examples, self.device, self.workers = examples, device, workers
        self.key = (seed, "data", stage)
        self.epoch, self.order = -1, torch.empty(0)
        # Even what is not read ahead is read there, since rounding can depend on the number of threads.
        self.pool = _serial_workers(max(1, workers))
        self.ahead: dict[tuple[int, int], Future[Any]] = {}

    def read(self, start: int, count: int) -> Any:
        """Positions `start` onward of the sequence, stacked on the device."""
        stacked = (self.ahead.pop((start, count), None) or self._begin(start, count)).result()
        if self.device.type == "cpu":
            return stacked
        is_pinned = self.device.type == "cuda"
        return tree_map_only(torch.Tensor, lambda part: part.to(self.device, non_blocking=is_pinned), stacked)

    def read_ahead(self, start: int, count: int) -> None:
        if self.workers:
            self.ahead[start, count] = self._begin(start, count)

    def _begin(self, start: int, count: int) -> Future[Any]:
        indices, share = self._indices(start, count), -(-count // max(1, self.workers))
        others = [self.pool.submit(self._items, indices[n : n + share]) for n in range(share, count, share)]
        # The pool starts its tasks in order, so those that this one waits for are running or done.
        return self.pool.submit(
            lambda: self._stacked(
                self._items(indices[:share]) + [i for part in others for i in part.result()]
            )
        )

    def _stacked(self, items: list[Any]) -> Any:
        """For a GPU in pinned memory, from which it is copied while the host goes on."""
        stacked = default_collate(items)
        if self.device.type != "cuda":
            return stacked
        with torch.cuda.device(self.device):  # a new thread would otherwise wake the first GPU
            return tree_map_only(torch.Tensor, torch.Tensor.pin_memory, stacked)

    def _items(self, indices: list[tuple[int, int]]) -> list[Any]:
        read = getattr(self.examples, "in_epoch", lambda index, epoch: self.examples[index])
        return [read(index, epoch) for index, epoch in indices]

    def _indices(self, start: int, count: int) -> list[tuple[int, int]]:
        """Each with its epoch."""
        indices = []
        for position in range(start, start + count):
            epoch, offset = divmod(position, len(self.examples))
            if epoch != self.epoch:
                self.epoch = epoch
                self.order = torch.randperm(len(self.examples), generator=generator_for(*self.key, epoch))
            indices.append((int(self.order[offset]), epoch))
        return indices


def _serial_workers(count: int) -> ThreadPoolExecutor:
    """Threads in which PyTorch computes alone.

    Otherwise each would keep an OpenMP team. With more members than cores, OpenMP lets the training's own
    sleep between operations, which can halve its speed.
    """
    pool, everyone, threads = ThreadPoolExecutor(count), Barrier(count), torch.get_num_threads()

    def go_serial() -> None:
        torch.get_num_threads()  # a thread's first use of PyTorch would undo the next line
        torch.set_num_threads(1)
        everyone.wait()  # so that no thread takes two of these tasks

    try:
        for task in [pool.submit(go_serial) for _ in range(count)]:
            task.result()
    finally:
        everyone.abort()
        torch.set_num_threads(threads)  # which is also what later threads start with
    return pool
