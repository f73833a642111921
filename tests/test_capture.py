"""A step that is traced once and replayed, as a CUDA graph is, or compiled, equals the plain one."""

from functools import partial

import pytest
import torch
from torch._dynamo import lookup_backend
from torch.fx.experimental import proxy_tensor
from torch.utils._pytree import tree_leaves, tree_structure, tree_unflatten

from ganloom.engine import graphs, plan, step, updates
from ganloom.recipes import BUILT_IN
from ganloom.runs.record import Record
from tests.cases import CASES, each_recipe, first_step, only
from tests.cases import case as case
from tests.support import (
    assert_same_state,
    metrics,
)

LEFT_OUT = (
    *("singan-published", "singan-reference"),  # without a bank of samples, their phases are never captured
    *("mocogan-hd-blend", "simswap-warp-cycle"),  # all their phases are those of other methods
)
STAGE_STEPS = 9  # a phase that is due in every fourth step is run, traced and replayed


class Traces(graphs.Graphs):
    """Like a CUDA graph, a trace keeps every number, branch and tensor address that it saw."""

    replayed = 0

    def _capture(self, function):
        results = []

        def traced():
            results.append(function(self.inputs))
            return tree_leaves(results[0])

        trace = proxy_tensor.make_fx(traced)()
        structure = tree_structure(results[0])

        def replay():
            if results:  # tracing has taken this step already
                return results.pop()
            self.replayed += 1
            with torch.no_grad():
                return tree_unflatten(trace(), structure)

        return replay


def step_as_on_a_gpu(optimizer, is_bad, may_wait):
    """With rates in float32, as a graph holds them, two runs can be equal bit for bit."""
    for group in optimizer.param_groups:
        group["lr"] = torch.as_tensor(group["lr"])
    updates.step_unless(optimizer, is_bad, may_wait=False)


@pytest.mark.slow
@only(*(name for name, (recipe, _) in CASES.items() if recipe in BUILT_IN and name not in LEFT_OUT))
def test_a_captured_step_equals_the_plain_one(case, tmp_path, monkeypatch):
    stages = []

    def traces(*arguments):
        stages.append(Traces(*arguments))
        return stages[-1]

    monkeypatch.setattr(graphs, "WARM_UPS", 1)
    monkeypatch.setattr(step, "Graphs", traces)
    monkeypatch.setattr(step, "can_capture", lambda device, world: True)
    monkeypatch.setattr(step, "step_unless", step_as_on_a_gpu)
    monkeypatch.setattr(plan, "_share_steps", lambda total, weights: [STAGE_STEPS] * len(weights))
    monkeypatch.setattr(proxy_tensor, "set_meta", lambda proxy, value: proxy)  # slow, and only for compilers
    microbatch = 2 if case.recipe == "arcface" else None  # accumulation is the engine's, and doubles a trace
    options = {"train.microbatch": microbatch}
    # A graph seeds the global generator once a step, and so drops other units.
    if case.recipe == "vec2face" and case.options:
        options["model.dropout"] = 0
    for name in ("plain", "captured"):
        case.train(tmp_path / name, cuda_graphs=name == "captured", **options)
    assert len(stages) == len(Record.read(tmp_path / "captured" / "config.toml").stages)
    assert min(stage.replayed for stage in stages) >= 3
    assert metrics(tmp_path / "captured") == metrics(tmp_path / "plain")
    assert_same_state(tmp_path / "captured", tmp_path / "plain")


@pytest.mark.slow
@each_recipe
def test_compiling_changes_nothing_but_rounding(case, tmp_path, monkeypatch):
    seen, plain = [], first_step(case.finished)

    def backend(graph, inputs):  # traced as for real, but without a C++ compiler
        seen.append(graph)
        return lookup_backend("aot_eager")(graph, inputs)

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    torch.compiler.reset()
    case.train(tmp_path / "run", steps=4, compile=True)
    assert seen
    assert first_step(tmp_path / "run") == pytest.approx(plain, rel=0.01, abs=1e-4)
