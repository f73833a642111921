"""The contract on an NVIDIA GPU."""

import shutil

import pytest
import torch

from benchmarks.gpu_setup import Setup
from benchmarks.gpu_training import round_trip
from ganloom.engine.device_check import Twin
from ganloom.engine.step import StageRunner
from ganloom.recipes import BUILT_IN
from tests.cases import assert_follows, each_recipe, every_case, first_step, outputs
from tests.cases import case as case
from tests.support import (
    EXAMPLE,
    TOY,
    assert_same_state,
)

pytestmark = pytest.mark.gpu
DEVICES = torch.device("cuda", 0), torch.device("cpu")


@every_case
def test_every_phase_has_the_gradients_that_it_has_on_a_cpu(case, tmp_path, monkeypatch):
    step, compared = StageRunner.step, {}

    def comparing(runner, progress, *arguments):
        if progress.step == progress.steps - 1:  # by when no layer is still zero
            on_gpu, on_cpu = (Twin(runner.recipe, progress.stage, device).gradients() for device in DEVICES)
            compared[progress.stage] = disagreements(on_gpu, on_cpu)
        return step(runner, progress, *arguments)

    monkeypatch.setattr(StageRunner, "step", comparing)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    case.train(tmp_path / "run", **without_dropout(case))
    assert compared and not any(compared.values()), compared


def disagreements(ours, reference, tolerance=0.02):
    """Each weight is held to its own gradient's norm, unless that is next to nothing in its phase."""
    wrong = {}
    for phase, expected in reference.items():
        assert ours[phase].keys() == expected.keys()
        floor = 0.01 * torch.nn.utils.get_total_norm(expected.values()) + 1e-8
        for name, gradient in expected.items():
            error = float((ours[phase][name] - gradient).norm() / (gradient.norm() + floor))
            if not error <= tolerance:
                wrong[phase, name] = error
    return wrong


def without_dropout(case):
    """It draws from the global generator, which differs between devices, and within a CUDA graph."""
    return {"model.dropout": 0} if case.recipe == "vec2face" and case.options else {}


@every_case
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_each_precision_follows_float32_and_resumes(case, tmp_path, precision):
    for name, dtype in (("full", "float32"), ("run", precision)):
        case.train(tmp_path / name, precision=dtype, device="cuda", cuda_graphs=False, keep_every=5)
    assert_follows(tmp_path / "run", tmp_path / "full", precision)
    before = shutil.copytree(tmp_path / "run", tmp_path / "before")
    case.resume(tmp_path / "run", from_step=5)
    assert_same_state(tmp_path / "run", before, tolerance=2e-2)


@every_case
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_gpu_is_not_waited_for_within_a_step(case, tmp_path, monkeypatch, precision):
    if case.recipe == TOY:
        pytest.skip("its rarely used layer is chosen by the data")
    step, checked = StageRunner.step, []

    def strict(runner, progress, *arguments):
        checked.append(progress.step > 1)  # the first steps fill caches
        torch.cuda.set_sync_debug_mode("error" if checked[-1] else "default")
        try:
            return step(runner, progress, *arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(StageRunner, "step", strict)
    case.train(tmp_path / "run", device="cuda", precision=precision, steps=40, check_device=False)
    assert any(checked)


@every_case
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_cuda_graphs_change_nothing_but_rounding(case, tmp_path, monkeypatch, precision):
    if case.recipe in (TOY, EXAMPLE):
        pytest.skip("its optimisers are not fused")
    replay, replays = torch.cuda.CUDAGraph.replay, []
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    # Without the noise of atomic sums, which a GAN amplifies, the two runs can be held close together.
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    options = {
        "device": "cuda",
        "precision": precision,
        "steps": 32,
        "check_device": False,
    } | without_dropout(case)
    for name in ("plain", "graphs"):
        case.train(tmp_path / name, cuda_graphs=name == "graphs", **options)
    assert len(replays) >= 8
    assert_same_state(tmp_path / "graphs", tmp_path / "plain", tolerance=2e-2)


@every_case
def test_a_gpu_draws_the_same_samples(case):
    on_cpu, on_gpu = (outputs(case.load(case.finished, device), 2) for device in ("cpu", "cuda"))
    torch.testing.assert_close(on_gpu, on_cpu, atol=0.02, rtol=0)


@pytest.mark.parametrize("precision", ["auto", "float16"])
@pytest.mark.parametrize("recipe", BUILT_IN)
def test_the_gpu_preset_trains_resumes_samples_and_exports(recipe, tmp_path, precision):
    (row,) = round_trip(Setup(tmp_path), tmp_path, recipe, precision)
    assert row["the export differs by"] < 0.008


@pytest.mark.slow
@each_recipe
def test_compiling_changes_nothing_but_rounding(case, tmp_path):
    torch.compiler.reset()
    for name in ("plain", "compiled"):
        case.train(tmp_path / name, device="cuda", steps=4, check_device=False, compile=name == "compiled")
    assert first_step(tmp_path / "compiled") == pytest.approx(
        first_step(tmp_path / "plain"), rel=0.01, abs=1e-4
    )
