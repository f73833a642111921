"""Threads stand in for the processes here. The contract suite trains with real ones."""

import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from ganloom.engine import shared_memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shares memory this way")


def on_three_ranks(work):
    barrier, said = threading.Barrier(3, timeout=20), []

    def broadcast(content):
        said.append(content)
        barrier.wait()
        return max(said)

    def run(rank):
        with shared_memory.shared_memory(rank, 3, broadcast, 20) as memory:
            return work(rank, memory)

    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(run, range(3)))


@pytest.mark.parametrize("length", [0, 1, 16, 1001])
def test_tensors_of_any_length_are_added_and_gathered(monkeypatch, length):
    monkeypatch.setattr(shared_memory, "SLOT_BYTES", 64)
    rows = torch.randn(3, length, generator=torch.Generator().manual_seed(0))

    def work(rank, memory):
        memory.add_up(total := rows[rank].clone())
        return total, memory.gather(rows[rank].double())

    for total, gathered in on_three_ranks(work):
        assert torch.equal(total, rows[0] + rows[1] + rows[2])
        assert torch.equal(gathered, rows.double())


@pytest.mark.parametrize("leaver", [0, 2])
def test_nobody_waits_for_one_who_has_left(leaver):
    def work(rank, memory):
        if rank != leaver:
            with pytest.raises(ConnectionError):
                memory.gather(torch.ones(1))

    on_three_ranks(work)


def test_all_do_without_it_if_its_socket_cannot_be_made(tmp_path, monkeypatch):
    (folder := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    assert on_three_ranks(lambda rank, memory: memory) == [None] * 3
    assert not list(folder.iterdir())
