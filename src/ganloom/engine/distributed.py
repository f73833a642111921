"""A run's processes and their collectives, on torch.distributed. It uses no DDP and no pickles."""

import json
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ganloom.backend.threads import num_threads
from ganloom.base.errors import RunFailed

HAS_LIBUV = sys.platform != "win32"  # PyTorch is built without it there


class LostContact(RunFailed):
    """Another process has ended, and the cause lies there."""


@dataclass
class World:
    """This process's place among the others. With one process every collective is a no-op."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    cause_of_loss: Callable[[], str | None] = lambda: None  # of another process, if it can be known

    @classmethod
    def from_environment(cls) -> "World":
        """As torchrun describes it."""
        if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ:
            return cls()
        return cls(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), int(os.getenv("LOCAL_RANK", "0")))

    @staticmethod
    def in_step() -> "World":
        """The processes that are all running the caller's code: within `together`, or else this one alone."""
        return _in_step.get() or World()

    @contextmanager
    def together(self) -> Iterator[None]:
        """Around code that every process runs at the same point, and that may therefore share out work."""
        token = _in_step.set(self)
        try:
            yield
        finally:
            _in_step.reset(token)

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace float tensors by their mean over processes, in one flat all-reduce."""
        if self.size == 1 or not tensors:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        with self._peer_failures():
            dist.all_reduce(flat)
        flat /= self.size
        for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))

    def concatenate(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Each tensor's rows from all processes in turn, in one all-gather."""
        if self.size == 1:
            return list(tensors)
        flat = torch.cat([tensor.flatten().double() for tensor in tensors])
        parts = self._gather(flat).split([tensor.numel() for tensor in tensors], dim=1)
        return [
            part.reshape(-1, *like.shape[1:]).to(like.dtype)
            for part, like in zip(parts, tensors, strict=True)
        ]

    def maximum(self, *values: int) -> list[int]:
        """Each value's largest over processes. It travels on the CPU, so it never stalls a GPU."""
        if self.size == 1:
            return list(values)
        return self._gather(torch.tensor(values)).amax(0).tolist()

    def broadcast(self, content: bytes = b"") -> bytes:
        """Rank 0's `content`, in every process."""
        if self.size == 1:
            return content
        (length,) = self.maximum(len(content))
        buffer = bytearray(content or length)
        if length:
            with self._peer_failures():
                dist.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), src=0)
        return bytes(buffer)

    def gather_texts(self, texts: Sequence[str]) -> list[str]:
        """The texts of all processes, in the order of their ranks."""
        if self.size == 1:
            return list(texts)
        content = json.dumps(texts).encode()
        (length,) = self.maximum(len(content))
        rows = self._gather(torch.frombuffer(bytearray(content.ljust(length)), dtype=torch.uint8))
        return [text for row in rows for text in json.loads(row.numpy().tobytes())]

    def _gather(self, flat: Tensor) -> Tensor:
        with self._peer_failures():
            everyones = [torch.empty_like(flat) for _ in range(self.size)]
            dist.all_gather(everyones, flat)
        return torch.stack(everyones)

    @contextmanager
    def _peer_failures(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            unknown = f"Lost contact with another process of this run. See its own output. ({error})"
            raise LostContact(self.cause_of_loss() or unknown) from None


_in_step: ContextVar[World | None] = ContextVar("in_step", default=None)


@contextmanager
def connected(world: World, store: dist.Store | None = None) -> Iterator[None]:
    """Join the other processes, through `store` or else through torchrun's variables."""
    if world.size == 1:
        yield
        return
    has_nccl = torch.cuda.is_available() and dist.is_nccl_available()
    backend = "cpu:gloo,cuda:nccl" if has_nccl else "gloo"
    store = store or _fresh_prefix_store(next(dist.rendezvous("env://", world.rank, world.size))[0], world)
    dist.init_process_group(backend, store=store, rank=world.rank, world_size=world.size)
    try:
        yield
    finally:
        dist.destroy_process_group()


def _fresh_prefix_store(store: dist.Store, world: World) -> dist.Store:
    """torchrun's store outlives a restart, and the dead processes' addresses in it would hang the new ones.

    Its restart count can differ between machines. So rank 0 picks a new key prefix, and sends it to each.
    """
    name = secrets.token_hex(8)
    if world.rank:
        store.set(f"call/{world.rank}", name)
        name = store.get(f"answer/{name}").decode()
        store.add(f"{name}/answered", 1)
    else:
        deadline = time.monotonic() + dist.default_pg_timeout.total_seconds()
        while store.add(f"{name}/answered", 0) < world.size - 1:
            if time.monotonic() > deadline:
                raise RunFailed("Not all processes have started. See the other machines' output.")
            for rank in range(1, world.size):
                store.set(f"answer/{store.get(f'call/{rank}').decode()}", name)
            time.sleep(0.05)
    return dist.PrefixStore(name, store)


@contextmanager
def spawned_workers(count: int, module: str) -> Iterator[World]:
    """Make this process rank 0 of `count`; the others run `python -m module` and call `join_rank_zero`."""
    threads = max(1, torch.get_num_threads() // count)
    store = _local_store()
    arguments = [(store.port, rank, count) for rank in range(1, count)]
    with child_processes(module, arguments, {"OMP_NUM_THREADS": str(threads)}) as workers:
        while store.add("arrived", 0) < len(workers):
            if any(worker.poll() is not None for worker in workers):
                raise RunFailed("A worker process failed to start; its message is above.")
            time.sleep(0.05)
        world = World(0, count, 0, partial(_why_a_worker_ended, workers, store))
        with num_threads(threads), connected(world, store):
            yield world


def _local_store() -> dist.TCPStore:
    listener = socket.create_server(("127.0.0.1", 0))  # the store would otherwise listen on every interface
    port = listener.getsockname()[1]
    return dist.TCPStore(
        "127.0.0.1",
        port,
        is_master=True,
        wait_for_workers=False,
        master_listen_fd=listener.detach(),
        use_libuv=HAS_LIBUV,
    )


def _why_a_worker_ended(workers: list[subprocess.Popen[bytes]], store: dist.Store) -> str | None:
    if store.check(["error"]):
        return store.get("error").decode()
    for rank, worker in enumerate(workers, 1):
        with suppress(subprocess.TimeoutExpired):
            if (status := worker.wait(2)) < 0:
                return (
                    f"Process {rank} was killed by signal {-status}, perhaps for lack of memory. "
                    "Continue with `ganloom resume`."
                )
    return None


@contextmanager
def child_processes(
    module: str, arguments: Iterable[Iterable[object]], variables: Mapping[str, str]
) -> Iterator[list[subprocess.Popen[Any]]]:
    """`python -m module` with each of `arguments`. Ctrl-C reaches this process alone, which stops them."""
    start = partial(
        subprocess.Popen,
        env={**os.environ, **variables},
        stdin=subprocess.PIPE,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # Windows has no sessions
    )
    with ExitStack() as held:  # which closes each one's input, and waits for it
        yield [held.enter_context(start([sys.executable, "-m", module, *map(str, own)])) for own in arguments]


def exit_with_parent() -> None:
    """For one of `child_processes`."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)  # returns when the parent closes the pipe or dies
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def join_rank_zero(port: int, rank: int, count: int) -> Iterator[World]:
    exit_with_parent()
    store = dist.TCPStore("127.0.0.1", port, use_libuv=HAS_LIBUV)
    store.add("arrived", 1)
    world = World(rank, count, rank)
    with connected(world, store):
        try:
            yield world
        except Exception as error:
            if not isinstance(error, LostContact):
                store.set("error", f"Process {rank} failed: {type(error).__name__}: {error}")
            raise
