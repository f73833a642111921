"""A new run takes the largest microbatch that fits its card."""

import shutil

import pytest
import torch

import ganloom
from ganloom.engine import memory
from ganloom.runs.record import Record
from tests.support import TOY, assert_same_state


def test_the_peak_counts_what_is_held_at_once_and_no_views():
    weights = torch.zeros(1000)
    with memory.PeakMemory() as counted:
        weights.view(10, 100).add_(1)
        assert counted.peak == 0
        for _ in range(3):
            (weights + 1).exp()
    assert (counted.peak, counted.held) == (8000, 0)


def test_the_peak_counts_what_a_backward_pass_needs():
    x = torch.zeros(1000, requires_grad=True)
    with memory.PeakMemory() as counted:
        total = x.exp().exp().exp().sum()
        assert counted.held == 3 * 4000 + 4
        total.backward()
    assert counted.peak > 4 * 4000


@pytest.mark.parametrize(
    ("most", "room", "chosen"),
    [(32, 1e6, 32), (32, 2500, 16), (12, 800, 4), (32, 0, 2), (9, 0, 3), (1, 0, 1)],
)
def test_no_trial_but_the_smallest_exceeds_the_room(most, room, chosen):
    peaks = []

    def peak_of(size):
        peaks.append(100 + 100 * size)
        return peaks[-1]

    assert memory.fitting_microbatch(most, room, peak_of) == chosen
    assert all(peak <= room for peak in peaks[1:])


def train(photo, run, microbatch=None):
    sizes = {"batch": 8, "microbatch": microbatch}
    ganloom.train(TOY, photo, run, preset="tiny", steps=6, keep_every=1, train=sizes, toy={"norm": True})
    return [stage.microbatch for stage in Record.read(run / "config.toml").stages]


@pytest.mark.parametrize(("free", "microbatch"), [(1, 2), (10**9, 8)])
def test_a_run_trains_as_if_asked_for_what_fits_and_resumes_so_on_another_card(
    photo, tmp_path, monkeypatch, free, microbatch
):
    monkeypatch.setattr(memory, "free_bytes", lambda device: free)
    assert train(photo, tmp_path / "fitted") == [microbatch] * 2
    assert ("examples at a time" in (tmp_path / "fitted" / "log.txt").read_text()) == (microbatch < 8)

    monkeypatch.setattr(memory, "free_bytes", lambda device: 10**9 // free)
    assert train(photo, tmp_path / "asked", microbatch) == [0, 0]
    assert_same_state(tmp_path / "fitted", tmp_path / "asked")
    for step in (0, 2):
        run = shutil.copytree(tmp_path / "fitted", tmp_path / f"from-{step}")
        ganloom.resume(run, recipe=TOY, from_step=step)
        assert_same_state(run, tmp_path / "asked")
