import shutil
from types import SimpleNamespace

import pytest
import torch

import ganloom
from ganloom.backend import threads
from ganloom.engine.step import StageRunner
from ganloom.runs.record import Record
from tests.support import assert_same_state


@pytest.mark.parametrize(
    ("cores", "most", "loads", "expected"),
    [
        (2, 2, [0.05, 0.3, 0.1], [2, 2, 2]),
        (2, 2, [0.7, 1, 2], [1, 1, 1]),
        (2, 2, [1, 0, 0, 0.3, 0, 0, 0, 0, 0], [1] * 8 + [2]),
        (16, 8, [1, 7, 11], [8, 8, 5]),
    ],
)
def test_threads_give_way_at_once_and_return_after_a_quiet_while(monkeypatch, cores, most, loads, expected):
    clock = SimpleNamespace(now=0.0, others=0.0)
    monkeypatch.setattr(threads, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(threads.ThreadAdvisor, "_others_seconds", lambda self: clock.others)
    advisor, counts = threads.ThreadAdvisor(most), [most]
    advisor.cores = set(range(cores))
    for load in loads:
        clock.now, clock.others = clock.now + 1, clock.others + load
        counts.append(advisor.advice(counts[-1]))
    assert counts[1:] == expected


@pytest.fixture
def used(monkeypatch):
    """The thread count of every step, in a process that may use two."""
    step, counts = StageRunner.step, []

    def counted(*arguments):
        counts.append(torch.get_num_threads())
        return step(*arguments)

    monkeypatch.setattr(StageRunner, "step", counted)
    with threads.num_threads():
        torch.set_num_threads(2)
        yield counts


def test_a_resumed_run_replays_the_changes(photo, tmp_path, monkeypatch, used):
    monkeypatch.setattr(threads.ThreadAdvisor, "advice", lambda self, count: 1 if len(used) >= 5 else count)
    ganloom.train("singan", photo, tmp_path / "run", preset="tiny", steps=9, keep_every=2)
    assert torch.get_num_threads() == 2
    assert Record.read(tmp_path / "run" / "config.toml").threads == [(5, 1)]
    assert "from step 5 it uses 1 of 2 threads" in (tmp_path / "run" / "log.txt").read_text()
    before = shutil.copytree(tmp_path / "run", tmp_path / "before")
    ganloom.resume(tmp_path / "run", from_step=2)
    assert used == [2] * 5 + [1] * 4 + [2] * 3 + [1] * 4
    assert_same_state(tmp_path / "run", before)


@pytest.mark.parametrize("count", [1, 2])
def test_a_given_count_is_kept(photo, tmp_path, monkeypatch, used, count):
    monkeypatch.setattr(threads.ThreadAdvisor, "advice", lambda self, count: 1)
    ganloom.train("singan", photo, tmp_path, preset="tiny", steps=4, train={"threads": count})
    assert used == [count] * 4
