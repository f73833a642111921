"""The imitated GPU finds planted mistakes, and a run's own check finds a planted wrong kernel."""

from functools import cache

import pytest
import torch
import torch.nn.functional as F

import ganloom
from ganloom.backend.kernels import safe_layouts
from ganloom.engine.graphs import Graphs
from ganloom.runs.record import Record
from tests.portability import cuda, imitation, mps


def pooled(padding):
    maps = torch.ones(2, 3, 4, 4, device="cuda").contiguous(memory_format=torch.channels_last)
    F.avg_pool2d(maps.requires_grad_(), 2, padding=padding).sum().backward()


@pytest.mark.parametrize(
    ("device", "mistake", "fault"),
    [
        (cuda, lambda: torch.ones(2, device="cuda") + torch.ones(2), "mixed devices"),
        (cuda, lambda: torch.randn(2, generator=torch.Generator(), device="cuda"), "generator"),
        (cuda, lambda: torch.randn(2, generator=torch.Generator("cuda")), "generator"),
        (cuda, lambda: bool(torch.ones((), device="cuda")), "waits"),
        (cuda, lambda: torch.ones(2).to("cuda"), "waits"),
        (cuda, lambda: torch.ones(2, device="cuda").numpy(), "numpy"),
        (cuda, lambda: pooled(1), "padded pooling"),
        (mps, lambda: torch.ones(2, device="cuda").double(), "float64"),
        (mps, lambda: pooled(0), "not contiguous"),
    ],
)
def test_a_planted_mistake_is_noted(device, mistake, fault):
    with device.imitated() as rules:
        rules.is_in_step = True
        mistake()
    assert fault in str(rules.faults)


def test_a_kernel_that_mps_lacks_is_noted(monkeypatch):
    """The gap is planted, since each release of PyTorch closes real ones."""
    declared = {"sin": {"dispatch": {"CPU, CUDA": "sin"}}, "cos": {"dispatch": {"CPU, MPS": "cos"}}}
    monkeypatch.setattr(mps, "_declarations", lambda: declared)
    with mps.imitated() as rules:
        torch.ones(2, device="cuda").sin().cos()
    assert rules.faults == {"the test": {"sin"}}


def test_mps_gets_contiguous_maps():
    with mps.imitated() as rules, safe_layouts(imitation.DEVICE):
        pooled(0)
    assert not rules.faults


def train(photo, out, **options):
    ganloom.train("singan", photo, out, preset="tiny", steps=4, size=16, **options)
    return Record.read(out / "config.toml").stages[-1]


def spoil_convolutions(monkeypatch, dtype):
    computed = imitation.computed

    def wrongly(operator, name, arguments, options):
        result = computed(operator, name, arguments, options)
        is_spoiled = name == "convolution_backward" and arguments[0].dtype == dtype
        return [part if part is None else part.flip(0) for part in result] if is_spoiled else result

    monkeypatch.setattr(imitation, "computed", wrongly)


def test_a_wrong_kernel_stops_the_run_unless_the_check_is_off(photo, tmp_path, monkeypatch):
    spoil_convolutions(monkeypatch, torch.float32)
    with cuda.imitated():
        with pytest.raises(ganloom.RunFailed, match=r"other gradients.*--check-device false"):
            train(photo, tmp_path / "checked")
        assert train(photo, tmp_path / "unchecked", check_device=False).precision is None


@pytest.mark.slow
def test_faster_ways_are_taken_where_they_pass_and_the_choice_is_kept(photo, tmp_path, monkeypatch):
    with cuda.imitated(), monkeypatch.context() as patch:
        stage = train(photo, tmp_path / "sound")
        assert (stage.precision, stage.cuda_graphs) == ("bfloat16", True)
        spoil_convolutions(patch, torch.bfloat16)
        patch.setattr(Graphs, "_capture", lambda graphs, function: cache(lambda: function(graphs.inputs)))
        stage = train(photo, tmp_path / "faulty")
        ganloom.resume(tmp_path / "sound", steps=5)  # as on another card
    moved = Record.read(tmp_path / "sound" / "config.toml").stages[-1]
    assert (moved.precision, moved.cuda_graphs) == ("float32", False)
    assert "so it uses float32" in (tmp_path / "sound" / "log.txt").read_text()
    assert (stage.precision, stage.cuda_graphs) == ("float32", False)
    assert "without CUDA graphs" in (tmp_path / "faulty" / "log.txt").read_text()
    with cuda.imitated():
        ganloom.resume(tmp_path / "faulty", steps=5)
    assert Record.read(tmp_path / "faulty" / "config.toml").stages[-1] == stage
