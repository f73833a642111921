"""Every recipe's speed, memory and engine overhead. Run it on an otherwise idle machine."""

import json
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from unittest.mock import patch

import torch
from torch.utils.data import default_collate

import ganloom
from benchmarks.measuring import (
    FlopCounter,
    built_recipe,
    clock,
    drawn_data,
    main,
    main_stage,
    peak_gb,
    peak_gflops,
    runner_of,
)
from ganloom import Batch, Progress
from ganloom.engine.step import StageRunner
from ganloom.recipes import BUILT_IN, find_recipe

CYCLE = 16  # steps, in which every lazy penalty has its turn


def options_for(recipe, identity_encoder):
    has_encoder = identity_encoder and recipe in ("simswap", "vec2face")
    return {"identity_encoder": identity_encoder} if has_encoder else {}


def measure(recipe, options):
    """One recipe's longest stage. Call it in a new process, so that the memory is its own."""
    with tempfile.TemporaryDirectory() as scratch:
        built = built_recipe(find_recipe(recipe), drawn_data(recipe, Path(scratch)), options)
        stage = main_stage(built)
        runner = runner_of(built, stage)

        def run(steps):
            started = clock()
            for step in range(steps):
                runner.step(Progress(stage, 960 + step, 1000))
            return clock() - started

        run(2)
        seconds, memory = min(run(CYCLE) for _ in range(2)), peak_gb()
        with FlopCounter() as counter:
            run(CYCLE)
        rate = counter.total / seconds / 1e9
        return {
            "recipe": recipe,
            "stage": built.stages()[stage].name,
            "ms/step": 1000 * seconds / CYCLE,
            "examples/s": built.settings.train.batch * CYCLE / seconds,
            "GFLOP/s": rate,
            "of the peak": f"{rate / peak_gflops():.0%}",
            "peak GB": memory,
        }


def in_a_new_process(*arguments):
    script = "import json, sys, benchmarks.speed as s; print(json.dumps(s.measure(*json.loads(sys.argv[1]))))"
    return json.loads(subprocess.check_output([sys.executable, "-c", script, json.dumps(arguments)]))


def cpu(recipes, identity_encoder):
    return [in_a_new_process(recipe, options_for(recipe, identity_encoder)) for recipe in recipes]


def bare_step(runner, examples, progress):
    """The least that trains these phases: no seeds, norms, checks, schedule or log."""
    size, kept, results = runner.batch, {}, {}
    chosen = examples and default_collate(
        [examples[(progress.step + n) % len(examples)] for n in range(size)]
    )
    for phase in runner.phases:
        for _ in range(phase.repeats if phase.when(progress) else 0):
            batch = Batch(chosen, size, progress, 0, size, torch.default_generator, kept)
            parameters = [parameter.requires_grad_() for parameter in runner.parameters[phase.name]]
            sum(phase.loss(batch).values()).backward(inputs=parameters)
            phase.optimizer.step()
            for parameter in parameters:
                parameter.requires_grad_(False).grad = None
            results |= {
                f"{phase.name}/{n}": value for n, value in (batch._reported | batch._gathered).items()
            }
    with torch.no_grad():
        runner.recipe.after_step(progress, results)


def overhead(recipes, identity_encoder):
    """Real runs, in which every step is also taken by a bare loop, before it or after it in turn.

    The engine's time is all that passes between one step and the next, less the bare step.
    """
    return [_overhead(recipe, options_for(recipe, identity_encoder)) for recipe in recipes]


def _overhead(recipe, options):
    step, marks = StageRunner.step, []

    def both(runner, progress, *arguments):
        began, is_bare_first = time.perf_counter(), progress.step // 2 % 2
        values = None if is_bare_first else step(runner, progress, *arguments)
        started = time.perf_counter()
        bare_step(runner, runner.loader and runner.loader.examples, progress)
        marks.append((progress.stage, began, time.perf_counter() - started))
        return values or step(runner, progress, *arguments)

    with tempfile.TemporaryDirectory() as scratch, patch.object(StageRunner, "step", both):
        data = drawn_data(recipe, Path(scratch))
        ganloom.train(recipe, data, Path(scratch) / "run", minutes=0.7, device="cpu", **options)
    pairs = [(b[1] - a[1] - a[2], a[2]) for a, b in pairwise(marks) if a[0] == b[0]]
    # Going second is a little quicker, so each four steps, two of each order, make one figure.
    fours = [pairs[start : start + 4] for start in range(0, len(pairs) - 3, 4)]
    ratio = median(sum(ours for ours, _ in four) / sum(bare for _, bare in four) for four in fours)
    return {"recipe": recipe, "steps": len(pairs), "overhead": f"{ratio - 1:.1%}"}


if __name__ == "__main__":
    main(
        __doc__,
        [cpu, overhead],
        recipes={"nargs": "+", "default": list(BUILT_IN)},
        identity_encoder={"help": "for simswap and vec2face; by default they train their own"},
    )
