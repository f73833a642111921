"""What every recipe promises. A new recipe joins by adding its data to DATA."""

import re
import shutil
import signal
import socket
import subprocess
import sys
import zipfile
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pytest
import torch
from torch._dynamo import lookup_backend
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import ganloom
from ganloom import media
from ganloom.engine.graphs import graph_key
from ganloom.engine.recipe import build_recipe
from ganloom.engine.step import StageRunner
from ganloom.faces.encoder import IdentityEncoder
from ganloom.randomness import generator_for
from ganloom.recipes import BUILT_IN, find_recipe
from ganloom.runs.record import Record
from ganloom.storage.archive import Archive
from tests.support import (
    EXAMPLE,
    ROOT,
    TOY,
    assert_same_state,
    draw_clips,
    draw_faces,
    draw_pairs,
    draw_photo,
    draw_pictures,
    final_state,
    metrics,
    run_python,
)

SLOW = pytest.mark.slow
PLAIN = f"{ROOT / 'tests' / 'plain.py'}:Plain"
DATA = {
    "singan": lambda folder: draw_photo(folder / "photo.png"),
    "stylegan2": draw_pictures,
    "mocogan-hd": draw_clips,
    "cmcgan": draw_pairs,
    "simswap": draw_faces,
    "vec2face": draw_faces,
    "arcface": draw_faces,
    EXAMPLE: draw_pictures,
    PLAIN: draw_pictures,
    TOY: lambda folder: draw_photo(folder / "photo.png"),
}
# What `cpu` has and `tiny` lacks.
AS_USED = {
    "stylegan2": {
        "optim.muon_lr": 0.002,  # low, as Muon amplifies rounding errors
        "optim.clip_fakes": 0.9,
        "fit.share": 0.2,
        "fit.backbone": "random",
        "precision": "float32",  # which would otherwise depend on the CPU
    },
    "mocogan-hd": {
        "image.fit.share": 0.5,
        "image.fit.backbone": "random",
        "image.optim.lr": 0.0001,  # a rounding at a kink of the L1 loss turns a whole step of Adam
        "model.feedback": True,
        "trace.steps": 20,
        "trace.samples": 64,
        "optim.window": 2,
        "optim.muon_lr": 0.00002,  # likewise; one rounding can turn a whole step of these plain weights
        "optim.ema": 0.99,
        "loss.penalty": 0,
        "precision": "float32",
    },
    "cmcgan": {
        "loss.energy": 20,
        "loss.match": 1,
        "pairs.by_class": True,
        "optim.muon_lr": 0.0002,
        "model.sound_encoder": "pooled",
        "sound.pitch": 0.04,
        "sound.tone_db": 5,
        "sound.noise": 0.2,
    },
    "simswap": {"model.source_picture": True, "loss.schedule": "warped", "loss.leakage": 4},
    "vec2face": {"model.expression": True},
}
CASES = [pytest.param((name, {}), id=name.rpartition(":")[2]) for name in DATA]
CASES += [pytest.param(case, id=f"{case[0]}-as-used") for case in AS_USED.items()]
# Tests that start processes or trace graphs are costly. They take each recipe once, as it is used,
# and those of the engine alone take two.
each_recipe = pytest.mark.parametrize("case", [c for c in CASES if c.id not in AS_USED], indirect=True)
two_recipes = pytest.mark.parametrize(
    "case", [c for c in CASES if c.id in ("singan", "Plain")], indirect=True
)


@dataclass
class Case:
    recipe: str
    options: dict
    data: Path
    finished: Path  # 12 uninterrupted steps

    def train(self, out, **options):
        return ganloom.train(
            self.recipe,
            self.data,
            out,
            **{"preset": "tiny", "steps": 12, "device": "cpu"} | self.options | options,
        )

    def command(self, out, *flags):
        flags += tuple(f"--{name}={value}" for name, value in self.options.items())
        return ["train", self.recipe, self.data, "--out", out, "--preset", "tiny", "--steps", 12, *flags]

    def resume(self, run, **options):
        return ganloom.resume(run, recipe=self.recipe, **options)

    def load(self, path, device="cpu"):
        return ganloom.load(path, recipe=self.recipe, device=device)


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    case = Case(*request.param, DATA[request.param[0]](folder), folder / "finished")
    case.train(case.finished, keep_every=1)
    return case


def outputs(model, count=1, seed=0):
    """A recogniser draws nothing, so it is shown noise."""
    if not isinstance(model, IdentityEncoder):
        return model.generate(count, seed)
    return model.embed(torch.rand(3, 16, 16, generator=generator_for(seed, n)) for n in range(count))


def first_step(run):
    """Without the share of four near ties that a critic gets right. The scores themselves are there."""
    return {name: value for name, value in metrics(run)[0].items() if "/" in name and "/right" not in name}


def test_every_built_in_recipe_is_covered():
    assert BUILT_IN.keys() <= DATA.keys()


@pytest.mark.parametrize(
    ("recipe", "term"), [("mocogan-hd", "tracing/trace"), ("cmcgan", "generator/energy")]
)
def test_the_cases_have_every_term_of_the_cpu_preset(recipe, term, tmp_path):
    def terms(name, **options):
        ganloom.train(recipe, data, tmp_path / name, steps=6, size=16, **options)
        return {name for row in metrics(tmp_path / name) for name in row}

    data = (partial(draw_clips, length=40) if recipe == "mocogan-hd" else draw_pairs)(tmp_path)
    kept = ("trace.samples", "image.fit.backbone", "pairs.by_class")
    small = {name: value for name, value in AS_USED[recipe].items() if name in kept}
    assert term in terms("cpu", preset="cpu", **small) <= terms("tiny", preset="tiny", **AS_USED[recipe])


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


def test_every_phase_changes_its_own_parameters_and_no_others(case, tmp_path, monkeypatch):
    update, seen = StageRunner._update, set()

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

    monkeypatch.setattr(StageRunner, "_update", checked)
    case.train(tmp_path / "run")
    assert seen == {
        name.removesuffix("/lr") for row in metrics(case.finished) for name in row if "/lr" in name
    }


@each_recipe
@pytest.mark.parametrize(
    ("moment", "step"), [("mid-stage", 11), pytest.param("stage-boundary", 0, marks=SLOW)]
)
def test_a_killed_run_resumes_bit_for_bit(case, tmp_path, moment, step):
    kill_and_resume(case, tmp_path, moment, step)


@pytest.mark.slow
@two_recipes
def test_a_run_killed_while_it_saves_resumes_bit_for_bit(case, tmp_path):
    kill_and_resume(case, tmp_path, "during-save", 4)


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
@pytest.mark.parametrize(
    "step", [n if n in (0, 3, 6, 11) else pytest.param(n, marks=SLOW) for n in range(12)]
)
def test_resuming_from_any_step_ends_the_same(case, tmp_path, step):
    run = shutil.copytree(case.finished, tmp_path / "run")
    case.resume(run, from_step=step)
    assert_same_state(run, case.finished)


def test_accumulation_matches_a_larger_batch(case, tmp_path):
    if "loss.energy" in case.options:
        pytest.skip("its energy and matching terms compare the examples of a microbatch")
    microbatch = ganloom.describe(case.recipe).settings.presets["tiny"]["train"]["microbatch"]
    for name, size in (("accumulated", microbatch), ("whole", 2 * microbatch)):
        case.train(tmp_path / name, train={"batch": 2 * microbatch, "microbatch": size})
    assert_same_state(tmp_path / "accumulated", tmp_path / "whole", tolerance=1e-3)
    # Adam hides a wrong gradient scale, so compare the norms as well.
    assert first_step(tmp_path / "accumulated") == pytest.approx(
        first_step(tmp_path / "whole"), rel=1e-3, abs=1e-6
    )


@pytest.mark.slow
@each_recipe
def test_two_processes_match_one(case, tmp_path):
    case.train(tmp_path / "run", processes=2, keep_every=5)
    assert "2 processes" in (tmp_path / "run" / "log.txt").read_text()
    assert_same_state(tmp_path / "run", case.finished, tolerance=1e-3)
    assert first_step(tmp_path / "run") == pytest.approx(first_step(case.finished), rel=1e-3, abs=1e-6)
    case.resume(tmp_path / "run", from_step=5, processes=1)
    assert_same_state(tmp_path / "run", case.finished, tolerance=1e-3)
    case.resume(tmp_path / "run", from_step=10, processes=2)
    assert_same_state(tmp_path / "run", case.finished, tolerance=1e-3)


@pytest.mark.slow
@two_recipes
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


@pytest.mark.parametrize("source", [".", "model.safetensors", "checkpoints/step-00000012.safetensors"])
def test_a_reloaded_model_gives_the_previews_picture(case, source):
    kind = find_recipe(case.recipe)
    settings = kind.settings_type(**Record.read(case.finished / "config.toml").settings)
    recipe = build_recipe(kind, settings, kind.read_data(case.data, settings))
    recipe.model = model = case.load(case.finished / source)
    with torch.no_grad():
        preview = recipe.preview()["samples"]
    (saved,) = (case.finished / "samples").glob("step-00000012-samples.*")
    assert media.encode(preview, saved.suffix, model.fps) == saved.read_bytes()


def test_the_same_seed_gives_the_same_samples(case):
    model = case.load(case.finished)
    first = outputs(model, 3, seed=1)
    assert torch.equal(first[:2], outputs(case.load(case.finished), 2, seed=1))
    assert not torch.equal(first, outputs(model, 3, seed=2))
    assert not torch.equal(first[0], first[1])


def test_the_seed_decides_training(case, tmp_path):
    other = case.train(tmp_path / "run", seed=1)
    assert not torch.equal(outputs(other), outputs(case.load(case.finished)))


@pytest.mark.parametrize("steps", [13, 17])
def test_any_number_of_steps_works(case, tmp_path, steps):
    case.train(tmp_path / "run", steps=steps)
    assert metrics(tmp_path / "run")[-1]["step"] == steps


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_each_precision_follows_float32_and_resumes(case, tmp_path, precision, device):
    for name, dtype in (("full", "float32"), ("run", precision)):
        case.train(tmp_path / name, precision=dtype, device=device, keep_every=5)
    run, full = first_step(tmp_path / "run"), first_step(tmp_path / "full")
    if precision == "float16":  # an update that overflows at the first loss scale is skipped, and has no norm
        full = {name: value for name, value in full.items() if name in run or "gradient_norm" not in name}
    assert run == pytest.approx(full, rel=0.15, abs=0.01)  # a penalty squares bfloat16's error
    assert precision == "float32" or run != full
    before = shutil.copytree(tmp_path / "run", tmp_path / "before")
    case.resume(tmp_path / "run", from_step=5)
    assert_same_state(tmp_path / "run", before, tolerance=0 if device == "cpu" else 2e-2)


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


def test_losses_and_controllers_read_nothing_back(case, tmp_path, monkeypatch):
    if case.recipe == TOY:
        pytest.skip("its rarely used layer is chosen by the data")
    start, guarded = StageRunner.__init__, []

    def guard(function):
        def run(*arguments):
            guarded.append(function)
            with NoReadingBack():
                return function(*arguments)

        return run

    def started(runner, recipe, *arguments):
        start(runner, recipe, *arguments)
        runner.phases = [replace(phase, loss=guard(phase.loss)) for phase in runner.phases]
        recipe.after_step = guard(type(recipe).after_step.__get__(recipe))

    monkeypatch.setattr(StageRunner, "__init__", started)
    case.train(tmp_path / "run")
    assert len(guarded) >= 36


@pytest.mark.gpu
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
    case.train(tmp_path / "run", device="cuda", precision=precision, steps=40)
    assert any(checked)


class Launches(TorchDispatchMode):
    """What a CUDA graph would freeze: each operation with its shapes and its plain arguments."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        parts = [part for part in tree_leaves((arguments, options)) if not isinstance(part, torch.Generator)]
        self.calls.append((function, [getattr(part, "shape", part) for part in parts]))
        return function(*arguments, **(options or {}))


def test_a_loss_depends_on_the_step_only_through_its_variant(case, tmp_path, monkeypatch):
    if case.recipe == TOY:
        pytest.skip("its rarely used layer is chosen by the data")
    start, launches = StageRunner.__init__, defaultdict(list)

    def recorded(phase, batch):
        with Launches() as mode:
            terms = phase.loss(batch)
        launches[batch.progress.stage, batch._start, graph_key([phase], batch.progress)].append(mode.calls)
        return terms

    def started(runner, *arguments):
        start(runner, *arguments)
        runner.phases = [replace(phase, loss=partial(recorded, phase)) for phase in runner.phases]

    monkeypatch.setattr(StageRunner, "__init__", started)
    case.train(tmp_path / "run", steps=16)
    assert max(map(len, launches.values())) >= 4
    for calls in launches.values():
        for later in calls[2:]:  # the first may fill caches
            assert later == calls[1]


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_cuda_graphs_change_nothing_but_rounding(case, tmp_path, monkeypatch, precision):
    if case.recipe in (TOY, EXAMPLE):
        pytest.skip("its optimisers are not fused")
    replay, replays = torch.cuda.CUDAGraph.replay, []
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    # Without the noise of atomic sums, which a GAN amplifies, the two runs can be held close together.
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    for name in ("plain", "graphs"):
        case.train(tmp_path / name, device="cuda", precision=precision, steps=32, cuda_graphs=name != "plain")
    assert len(replays) >= 8
    assert_same_state(tmp_path / "graphs", tmp_path / "plain", tolerance=2e-2)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("recipe", BUILT_IN)
def test_the_gpu_preset_trains_resumes_samples_and_exports(recipe, tmp_path, precision):
    run, data = tmp_path / "run", (DATA | {"mocogan-hd": partial(draw_clips, length=40)})[recipe](tmp_path)
    ganloom.train(recipe, data, run, steps=48, keep_every=40, precision=precision, cuda_graphs=True)
    assert Record.read(run / "config.toml").settings["preset"] == "gpu"
    model = ganloom.resume(run, from_step=40)
    assert metrics(run)[-1]["step"] == 48
    assert "not finite" not in (run / "log.txt").read_text()
    torch.testing.assert_close(outputs(ganloom.load(run, device="cpu")), outputs(model), atol=0.05, rtol=0)
    assert ganloom.export(run, tmp_path / "model.pt2")["largest_difference"] < 0.008


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@each_recipe
def test_compiling_changes_nothing_but_rounding(case, tmp_path, monkeypatch, device):
    graphs = []
    if device == "cpu":  # traced as for real, but without a C++ compiler

        def backend(graph, inputs):
            graphs.append(graph)
            return lookup_backend("aot_eager")(graph, inputs)

        monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    torch.compiler.reset()
    for name in ("plain", "compiled"):
        case.train(tmp_path / name, device=device, steps=4, compile=name == "compiled")
    assert graphs or device == "cuda"
    assert first_step(tmp_path / "compiled") == pytest.approx(
        first_step(tmp_path / "plain"), rel=0.01, abs=1e-4
    )


@pytest.mark.parametrize("suffix", [pytest.param(".onnx", marks=SLOW), ".pt2"])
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
        found = list(map(torch.from_numpy, session.run(None, {n: v.numpy() for n, v in inputs.items()})))
    else:
        found = list(torch.export.load(file).module()(**inputs))
        with zipfile.ZipFile(file) as archive:  # a pickle would lie in a zip of torch.save's
            assert not any(archive.read(name).startswith(b"PK") for name in archive.namelist())
    assert result["inputs"].keys() == inputs.keys()
    torch.testing.assert_close(found, list(model.forward_for_export(**inputs).values()), atol=2e-3, rtol=0)


@pytest.mark.gpu
def test_a_gpu_draws_the_same_samples(case):
    on_cpu, on_gpu = (outputs(case.load(case.finished, device), 2) for device in ("cpu", "cuda"))
    torch.testing.assert_close(on_gpu, on_cpu, atol=0.02, rtol=0)


@pytest.mark.parametrize(("source", "has_critics"), [(".", True), ("model.safetensors", False)])
def test_init_from_takes_the_weights(case, tmp_path, source, has_critics):
    case.train(tmp_path / "run", init_from=case.finished / source, keep_every=1, seed=5)
    start = tmp_path / "run" / "checkpoints" / "step-00000000.safetensors"
    assert torch.equal(outputs(case.load(start)), outputs(case.load(case.finished)))
    ours, theirs = Archive.read(start).tensors, final_state(case.finished)
    critics = ("recipe.people",) if case.recipe == "arcface" else ("recipe.critic",)
    critic_weights = [name for name in ours if name.startswith(critics) and name.endswith("weight")]
    assert {torch.equal(ours[name], theirs[name]) for name in critic_weights} == {has_critics}
