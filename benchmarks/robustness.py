"""Kills at random moments, and scaling over processes. Run one at a time, on an otherwise idle machine."""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from operator import itemgetter
from pathlib import Path

import torch

import ganloom
from benchmarks.measuring import CPU, built_recipe, drawn_data, main, main_stage, runner_of
from ganloom import Progress
from ganloom.engine.distributed import World, connected
from ganloom.engine.step import StageRunner
from ganloom.recipes import BUILT_IN, find_recipe
from tests.support import final_state, metrics

KILLS, STEPS = 20, 120


def kills(recipes):
    """Each `tiny` run is killed with SIGKILL while it starts, trains or saves, and resumed."""
    torch.set_num_threads(1)  # so that it may fork
    return [_killed(recipe) for recipe in recipes]


def _killed(recipe):
    with tempfile.TemporaryDirectory() as scratch:
        data, whole, run = (
            drawn_data(recipe, Path(scratch)),
            Path(scratch) / "whole",
            Path(scratch) / "killed",
        )
        options = {"preset": "tiny", "steps": STEPS, "checkpoint_every": 2, "device": "cpu"}

        def go_on():
            return (
                ganloom.resume(run)
                if (run / "config.toml").exists()
                else ganloom.train(recipe, data, run, **options)
            )

        def logged_steps():
            file = run / "metrics.jsonl"
            return len(file.read_bytes().splitlines()) if file.exists() else 0

        started = time.monotonic()
        ganloom.train(recipe, data, whole, **options)
        chance, step_seconds, reached = random.Random(0), (time.monotonic() - started) / STEPS, []
        for number, step in enumerate(sorted(chance.sample(range(STEPS - 10), KILLS))):
            if not (child := os.fork()):
                try:
                    go_on()
                finally:
                    os._exit(1)
            while number % 4 and logged_steps() < step:  # every fourth is killed as it starts
                if os.waitpid(child, os.WNOHANG)[0]:
                    sys.exit(f"{recipe} did not resume.")
                time.sleep(0.005)
            time.sleep(chance.uniform(0, 3 * step_seconds))
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            reached.append(logged_steps())
        go_on()
        ours, theirs = final_state(run), final_state(whole)
        is_same = ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)
        return {
            "recipe": recipe,
            "kills": len(reached),
            "at steps": " ".join(map(str, reached)),
            "identical weights": is_same,
            "identical metrics": metrics(run) == metrics(whole),
        }


def scaling(recipes):
    """Two processes of one thread against one, each with the `cpu` preset's batch.

    Two that exchange nothing show what the machine itself allows.
    """
    rows = []
    for recipe in recipes:
        ways = (("timed_rank", 1), ("timed_rank", 2), ("timed_alone", 2))
        turns = [[_launched(recipe, *way) for way in ways] for _ in range(3)]
        one, two, apart = (sorted(column, key=itemgetter("step"))[1] for column in zip(*turns, strict=True))
        rows.append(
            {
                "recipe": recipe,
                "ms/step, 1 process": 1000 * one["step"],
                "ms/step, 2 processes": 1000 * two["step"],
                "efficiency": f"{one['step'] / two['step']:.0%}",
                "without exchanges": f"{one['step'] / apart['step']:.0%}",
                "exchanges, with waiting": f"{two['exchanging'] / two['step']:.1%}",
            }
        )
    return rows


def _launched(recipe, benchmark, processes):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [
        f"--nproc-per-node={processes}",
        "-m",
        "benchmarks.robustness",
        benchmark,
        "--recipes",
        recipe,
    ]
    output = subprocess.check_output(
        [*launcher, *command], env=os.environ | {"OMP_NUM_THREADS": "1"}, text=True
    )
    return max(
        (json.loads(line) for line in output.splitlines() if line.startswith("{")), key=itemgetter("step")
    )


def timed_alone(recipes):
    del os.environ["RANK"]
    timed_rank(recipes)


def timed_rank(recipes):
    """What `scaling` starts under torchrun."""
    world, exchanging = World.from_environment(), []

    def timed(exchange):
        def run(*arguments):
            started, result = time.perf_counter(), exchange(*arguments)
            exchanging.append(time.perf_counter() - started)
            return result

        return run

    for name in ("average", "concatenate", "maximum"):
        setattr(World, name, timed(getattr(World, name)))
    kind = find_recipe(recipes[0])
    with tempfile.TemporaryDirectory() as scratch, connected(world):
        data = drawn_data(recipes[0], Path(scratch))
        batch = built_recipe(kind, data, {}).settings.train.batch
        recipe = built_recipe(kind, data, {"train": {"batch": batch * world.size, "microbatch": batch}})
        stage, step = main_stage(recipe), 0
        runner = StageRunner(recipe, stage, world, CPU)
        runner.step(Progress(stage, 0, None))
        exchanging.clear()
        started = time.perf_counter()
        while step % 16 or not world.maximum(time.perf_counter() > started + 8)[0]:
            step += 1
            runner.step(Progress(stage, step, None))
            world.maximum(0, 0)  # as the loop does, for its clock and signals
    if world.rank == 0:
        result = {"step": (time.perf_counter() - started) / step, "exchanging": sum(exchanging) / step}
        sys.stdout.write(json.dumps(result) + "\n")
    sys.exit()


def gradients(recipes, identity_encoder):
    """Megabytes that the `gpu` presets average in a step, lazy phases included."""
    rows = []
    for recipe in recipes:
        with tempfile.TemporaryDirectory() as scratch:
            options = {"identity_encoder": identity_encoder} if recipe in ("simswap", "vec2face") else {}
            light = {"model.basis_samples": 1000} if recipe == "mocogan-hd" else {}
            built = built_recipe(
                find_recipe(recipe), drawn_data(recipe, Path(scratch)), {"preset": "gpu", **options, **light}
            )
            runner = runner_of(built, stage := main_stage(built) if recipe != "singan" else 0)
        sizes = [
            4e-6 * phase.repeats * sum(p.numel() for p in runner.parameters[phase.name])
            for step in range(960, 976)
            for phase in runner.phases
            if phase.when(Progress(stage, step, 1000))
        ]
        rows.append(
            {
                "recipe": recipe,
                "batch": runner.batch,
                "MB per step": sum(sizes) / 16,
                "updates": len(sizes) / 16,
            }
        )
    return rows


if __name__ == "__main__":
    main(
        __doc__,
        [kills, scaling, gradients, timed_rank, timed_alone],
        recipes={"nargs": "+", "default": list(BUILT_IN)},
        identity_encoder={},
    )
