"""Exchanging CPU tensors within one Linux machine.

gloo hands each exchange to threads of its own. When training fills the cores, they wait for one.
"""

import mmap
import os
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch
from torch import Tensor

SLOT_BYTES = 4 << 20  # larger tensors travel in parts


class SharedMemory:
    """Each process writes to its own slot, waits for the others, and reads all slots."""

    def __init__(self, rank: int, slots: Tensor, links: list[socket.socket]) -> None:
        # Two sets of slots alternate, so that a quick process never writes what a slow one still reads.
        self.rank, self.slots, self.turn = rank, slots, 0  # bytes (2, processes, SLOT_BYTES)
        self.links = links  # rank 0's to all others, or another's to rank 0

    def add_up(self, flat: Tensor) -> None:
        """In place. All add in the same order, and so get the same bits."""
        for part in flat.split(SLOT_BYTES // flat.itemsize):
            first, second, *rest = self._everyones(part)
            torch.add(first, second, out=part)
            for row in rest:
                part.add_(row)

    def gather(self, flat: Tensor) -> Tensor:
        """A row from each process."""
        parts = flat.split(SLOT_BYTES // flat.itemsize)
        return torch.cat([self._everyones(part).clone() for part in parts], dim=1)

    def _everyones(self, part: Tensor) -> Tensor:
        self.turn = 1 - self.turn
        rows = self.slots[self.turn].view(part.dtype)[:, : len(part)]
        rows[self.rank] = part
        for action in (_listen, _call) if self.rank == 0 else (_call, _listen):
            for link in self.links:
                action(link)
        return rows


def _call(link: socket.socket) -> None:
    link.sendall(b".")


def _listen(link: socket.socket) -> None:
    if not link.recv(1):
        raise ConnectionError("it has ended")


@contextmanager
def shared_memory(
    rank: int, size: int, broadcast: Callable[[bytes], bytes], timeout: float
) -> Iterator[SharedMemory | None]:
    """None where the system offers none. It has no name, so nothing is left of it after a kill.

    `broadcast` waits for all, and gives them rank 0's bytes.
    """
    # Rank 0 hands the memory out through a socket in a folder that only this user may enter.
    with ExitStack() as held:
        with ExitStack() as meeting:
            door = _open_door(meeting, size) if rank == 0 else None
            address = broadcast(os.fsencode(door[0].getsockname()) if door else b"")
            links = []
            if address and not door:
                links.append(held.enter_context(socket.socket(socket.AF_UNIX)))
                links[0].connect(address)
            broadcast(b"")  # which notices a dead process, as accept() would not
            if door:
                listener, memory = door
                for _ in range(1, size):
                    links.append(held.enter_context(listener.accept()[0]))
                    socket.send_fds(links[-1], [b"."], [memory])
            elif address:
                if not (received := socket.recv_fds(links[0], 1, 1)[1]):
                    raise ConnectionError("it has ended")
                meeting.callback(os.close, memory := received[0])
            slots = torch.frombuffer(mmap.mmap(memory, 0), dtype=torch.uint8) if links else None
        for link in links:
            link.settimeout(timeout)
        yield None if slots is None else SharedMemory(rank, slots.view(2, size, SLOT_BYTES), links)


def _open_door(meeting: ExitStack, size: int) -> tuple[socket.socket, int] | None:
    """A listening socket, and the memory's file descriptor."""
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):  # a path too long for a socket; a Python built without memfd
            listener = meeting.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(f"{meeting.enter_context(tempfile.TemporaryDirectory())}/door")
            listener.listen(size)
            meeting.callback(os.close, memory := os.memfd_create("ganloom"))
            os.ftruncate(memory, 2 * size * SLOT_BYTES)
            return listener, memory
    return None
