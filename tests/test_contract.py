"""What every recipe promises. tests/cases.py has the recipes and their data."""

import re
import shutil
import signal
import socket
import subprocess
import sys
import zipfile
from contextlib import nullcontext
from dataclasses import replace
from itertools import accumulate

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import ganloom
from ganloom import media
from ganloom.config.resolve import stored_settings
from ganloom.engine.recipe import build_recipe, read_data
from ganloom.engine.step import StageRunner
from ganloom.recipes import BUILT_IN, find_recipe
from ganloom.runs.folder import RunFolder
from ganloom.runs.record import Record
from ganloom.storage.archive import Archive
from tests.cases import (
    CASES,
    DATA,
    OTHER_METHODS,
    Case,
    StopAt,
    assert_follows,
    built_in,
    each_recipe,
    every_case,
    first_step,
    only,
    outputs,
)
from tests.cases import case as case
from tests.leaks import leaks
from tests.support import (
    TOY,
    assert_same_state,
    final_state,
    metrics,
    run_python,
)


def test_every_built_in_recipe_is_covered():
    assert BUILT_IN.keys() <= DATA.keys()


@every_case
def test_training_leaves_the_documented_files(case):
    names = {path.name for path in case.finished.iterdir()}
    assert {
        "config.toml",
        "metrics.jsonl",
        "log.txt",
        "status.json",
        "checkpoints",
        "samples",
        "model.safetensors",
        "report.html",
        "README.md",
    } <= names
    assert [row["step"] for row in metrics(case.finished)] == list(range(1, 13))
    assert all(tensor.isfinite().all() for tensor in final_state(case.finished).values())


class NoReadingBack(TorchDispatchMode):
    """Refuses the operations for which a GPU's host would have to wait."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        is_masking = "index" in str(function) and any(
            isinstance(part, torch.Tensor) and part.dtype == torch.bool
            for part in tree_leaves(arguments[1:2])
        )
        assert not is_masking and not re.search(
            "_local_scalar_dense|nonzero|unique|masked_select", str(function)
        )
        return function(*arguments, **(options or {}))


@every_case
def test_a_phase_changes_only_its_own_parameters_and_nothing_is_read_back(case, tmp_path, monkeypatch):
    phases = {name.removesuffix("/lr") for row in metrics(case.finished) for name in row if "/lr" in name}
    start, update, seen, guarded = StageRunner.__init__, StageRunner._update, set(), []

    def checked(runner, phase, *arguments):
        before = {parameter: parameter.clone() for parameter in runner.recipe.parameters()}
        norm = update(runner, phase, *arguments)
        changed = {parameter for parameter, old in before.items() if not torch.equal(parameter, old)}
        assert changed
        assert changed <= {
            parameter for group in phase.optimizer.param_groups for parameter in group["params"]
        }
        assert all(parameter.grad is None for parameter in before)
        seen.add(phase.name)
        return norm

    def guard(function):
        def run(*arguments):
            guarded.append(function)
            with nullcontext() if case.recipe == TOY else NoReadingBack():  # its data chooses a layer
                return function(*arguments)

        return run

    def started(runner, recipe, *arguments):
        start(runner, recipe, *arguments)
        runner.phases = [replace(phase, loss=guard(phase.loss)) for phase in runner.phases]
        recipe.after_step = guard(type(recipe).after_step.__get__(recipe))

    monkeypatch.setattr(StageRunner, "_update", checked)
    monkeypatch.setattr(StageRunner, "__init__", started)
    case.train(tmp_path / "run")
    assert seen == phases
    assert len(guarded) >= 36


@pytest.mark.slow
@built_in
def test_a_killed_run_resumes_bit_for_bit(case, tmp_path):
    kill_and_resume(case, tmp_path, "mid-stage", 7)


@pytest.mark.slow
@only("Toy")
@pytest.mark.parametrize(("moment", "step"), [("stage-boundary", 0), ("during-save", 4)])
def test_a_run_killed_between_stages_or_while_it_saves_resumes_bit_for_bit(case, tmp_path, moment, step):
    kill_and_resume(case, tmp_path, moment, step)


def kill_and_resume(case, tmp_path, moment, step):
    command = case.command(tmp_path / "run", "--checkpoint-every", 2, "--device", "cpu")
    result = run_python("tests/interrupt.py", "SIGKILL", moment, step, *command)
    assert result.returncode == -signal.SIGKILL, result.stderr
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    case.resume(moved)
    assert_same_state(moved, case.finished)
    assert metrics(moved) == metrics(case.finished)
    assert not list(moved.rglob("*.partial"))


@each_recipe
def test_resuming_within_any_stage_or_at_its_start_goes_on_the_same(case, tmp_path):
    """Two steps from each place show whether all that a stage needs has been restored or built again."""
    run = shutil.copytree(case.finished, tmp_path / "run")
    ends = list(accumulate(stage.steps for stage in Record.read(run / "config.toml").stages))
    for step in sorted({0, *ends[:-1], *(end - 1 for end in ends)}, reverse=True):
        case.resume(run, from_step=step, callbacks=[StopAt(step + 2)])
        reached = RunFolder(case.finished).checkpoint(min(step + 2, 12))
        torch.testing.assert_close(final_state(run), Archive.read(reached).tensors, rtol=0, atol=0)


@every_case
def test_accumulation_matches_a_larger_batch(case, tmp_path):
    if case.recipe == "cmcgan" and "method" not in case.options:
        pytest.skip("its energy and matching terms compare the examples of a microbatch")
    if case.recipe == "stylegan2" and "method" not in case.options:  # its drift compares a microbatch's fakes
        case = Case(case.recipe, {"fit.drift": 0}, DATA[case.recipe](tmp_path))
    if case.recipe == "mocogan-hd" and "method" not in case.options:  # and these its codes
        case = Case(case.recipe, {"fit.swapping": 0, "fit.independence": 0}, DATA[case.recipe](tmp_path))
    if case.recipe in ("arcface", "simswap", "vec2face") and case.options.get("method") == "published":
        pytest.skip("its batch norms take the statistics of a microbatch")
    if case.recipe == "singan" and case.options.get("method") in ("published", "reference"):
        pytest.skip("its batch norms take the statistics of a microbatch")
    sizes = Record.read(case.finished / "config.toml").settings["train"]
    assert sizes["microbatch"] < sizes["batch"]
    case.train(tmp_path / "whole", train={"microbatch": sizes["batch"]})
    if case.recipe == "stylegan2" and case.options.get("method") in (None, "blend"):
        # Some of their gradients are zero but for rounding, and there Adam takes a whole step either way.
        for ours, whole in zip(metrics(case.finished), metrics(tmp_path / "whole"), strict=True):
            norms = [name for name in whole if name.endswith("gradient_norm")]
            assert [ours[name] for name in norms] == pytest.approx([whole[name] for name in norms], rel=0.02)
    else:
        assert_same_state(case.finished, tmp_path / "whole", tolerance=1e-3)
    # Adam hides a wrong gradient scale, so compare the norms as well.
    assert first_step(case.finished) == pytest.approx(first_step(tmp_path / "whole"), rel=1e-3, abs=1e-6)


@pytest.mark.slow
@built_in
def test_two_processes_match_one(case, tmp_path):
    case.train(tmp_path / "run", processes=2, keep_every=5)
    assert "2 processes" in (tmp_path / "run" / "log.txt").read_text()
    assert_same_state(tmp_path / "run", case.finished, tolerance=1e-3)
    assert first_step(tmp_path / "run") == pytest.approx(first_step(case.finished), rel=1e-3, abs=1e-6)
    case.resume(tmp_path / "run", from_step=10, processes=1)
    assert_same_state(tmp_path / "run", case.finished, tolerance=1e-3)


@pytest.mark.slow
@only("Toy")
def test_two_processes_resume_the_run_of_one(case, tmp_path):
    run = shutil.copytree(case.finished, tmp_path / "run")
    case.resume(run, from_step=2, processes=2)
    assert_same_state(run, case.finished, tolerance=1e-3)


@pytest.mark.slow
@only("Plain")
def test_two_torchrun_nodes_match_one_process(case, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    on_the_way = ["--checkpoint-every", 3, "--log.preview-every", 4, "--device", "cpu"]
    command = ["-m", "ganloom", *map(str, case.command(tmp_path / "run", *on_the_way))]
    nodes = [subprocess.Popen([*launcher, f"--node-rank={rank}", *command]) for rank in range(2)]
    try:
        assert [node.wait(timeout=180) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    assert_same_state(tmp_path / "run", case.finished, tolerance=1e-3)
    assert len(metrics(tmp_path / "run")) == 12
    assert (tmp_path / "run" / "log.txt").read_text().count("Finished") == 1
    assert list((tmp_path / "run" / "samples").glob("step-00000008-*"))


@every_case
def test_a_reloaded_model_gives_the_previews_picture(case):
    recipe_cls, stored = find_recipe(case.recipe), Record.read(case.finished / "config.toml").settings
    settings = stored_settings(recipe_cls.settings_type, stored, {})
    recipe = build_recipe(recipe_cls, settings, read_data(recipe_cls, case.data, settings))
    (saved,) = (case.finished / "samples").glob("step-00000012-samples.*")
    for source in (".", "checkpoints/step-00000012.safetensors"):
        recipe.model = model = case.load(case.finished / source)
        with torch.no_grad():
            preview = recipe.preview()["samples"]
        assert media.encode(preview, saved.suffix, model.fps) == saved.read_bytes()


@every_case
def test_the_same_seed_gives_the_same_samples(case):
    model = case.load(case.finished)
    first = outputs(model, 3, seed=1)
    assert torch.equal(first[:2], outputs(case.load(case.finished / "model.safetensors"), 2, seed=1))
    assert not torch.equal(first, outputs(model, 3, seed=2))
    assert not torch.equal(first[0], first[1])


@each_recipe
def test_the_seed_decides_training_and_any_number_of_steps_works(case, tmp_path):
    case.train(tmp_path / "run", seed=1, steps=5)
    assert metrics(tmp_path / "run")[-1]["step"] == 5
    assert first_step(tmp_path / "run") != pytest.approx(first_step(case.finished), rel=1e-3)


@each_recipe
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_each_precision_follows_float32_and_resumes(case, tmp_path, precision):
    case.train(tmp_path / "run", precision=precision, steps=6, keep_every=5)
    assert_follows(tmp_path / "run", case.finished, precision)
    before = shutil.copytree(tmp_path / "run", tmp_path / "before")
    case.resume(tmp_path / "run", from_step=5)
    assert_same_state(tmp_path / "run", before)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".onnx", ".pt2"])
@each_recipe
def test_an_export_takes_any_batch(case, tmp_path, suffix):
    file, model = tmp_path / f"model{suffix}", case.load(case.finished)
    if case.recipe == TOY:
        with pytest.raises(ganloom.InputError, match="inputs_for_export"):
            ganloom.export(model, file)
        return
    result = ganloom.export(case.finished, file, recipe=case.recipe)
    inputs = model.inputs_for_export(5)
    if suffix == ".onnx":
        session = pytest.importorskip("onnxruntime").InferenceSession(file)
        proto = pytest.importorskip("onnx").load(file)  # in the versions that ONNX Runtime 1.17 opens
        assert (proto.ir_version, [(o.domain, o.version) for o in proto.opset_import]) == (9, [("", 18)])
        found = list(map(torch.from_numpy, session.run(None, {n: v.numpy() for n, v in inputs.items()})))
    else:
        found = list(torch.export.load(file).module()(**inputs))
        with zipfile.ZipFile(file) as archive:  # a pickle would lie in a zip of torch.save's
            assert not any(archive.read(name).startswith(b"PK") for name in archive.namelist())
    assert result["inputs"].keys() == inputs.keys() and leaks(file) == set()
    torch.testing.assert_close(found, list(model.forward_for_export(**inputs).values()), atol=2e-3, rtol=0)


# MoCoGAN-HD's default has no critic, and a test of its own.
@only(*(name for name in CASES if name not in ("mocogan-hd", *OTHER_METHODS)), "mocogan-hd-replay")
@pytest.mark.parametrize(("source", "has_critics"), [(".", True), ("model.safetensors", False)])
def test_init_from_takes_the_weights(case, tmp_path, source, has_critics):
    case.train(
        tmp_path / "run", init_from=case.finished / source, keep_every=1, seed=5, callbacks=[StopAt(1)]
    )
    start = tmp_path / "run" / "checkpoints" / "step-00000000.safetensors"
    assert torch.equal(outputs(case.load(start)), outputs(case.load(case.finished)))
    ours, theirs = Archive.read(start).tensors, final_state(case.finished)
    critics = ("recipe.people",) if case.recipe == "arcface" else ("recipe.critic",)
    critic_weights = [name for name in ours if name.startswith(critics) and name.endswith("weight")]
    assert {torch.equal(ours[name], theirs[name]) for name in critic_weights} == {has_critics}
