"""Kills, a busy neighbour, and scaling over processes. Run one at a time, on an otherwise idle machine."""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

import ganloom
from benchmarks.measuring import CPU, built_recipe, drawn_data, ganloom_command, main, main_stage, runner_of
from benchmarks.stepper import CYCLE
from ganloom import Progress
from ganloom.engine.distributed import World, connected
from ganloom.engine.step import StageRunner
from ganloom.recipes import BUILT_IN, find_recipe
from tests.support import final_state, metrics

KILLS, STEPS = 20, 120
TURNS = 24


def kills(recipes):
    """Each `tiny` run is killed with SIGKILL while it starts, trains or saves, and resumed."""
    torch.set_num_threads(1)  # so that it may fork
    return [_killed(recipe) for recipe in recipes]


def neighbour(recipes):
    """Steps a second of whole `train` commands beside a program that keeps one core busy."""
    busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        rows = [
            {"recipe": recipe, "one thread": _pace(recipe, "--train.threads", 1), "default": _pace(recipe)}
            for recipe in recipes
        ]
    finally:
        busy.kill()
    return [row | {"kept": f"{row['default'] / row['one thread']:.0%}"} for row in rows]


def _pace(recipe, *flags):
    with tempfile.TemporaryDirectory() as scratch:
        data, run = drawn_data(recipe, Path(scratch)), Path(scratch) / "run"
        ganloom_command("train", recipe, data, "--out", run, "--minutes", 0.5, "--log.every", 5, *flags)
        rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    return (rows[-1]["step"] - rows[0]["step"]) / (rows[-1]["seconds"] - rows[0]["seconds"])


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
        rng, step_seconds, reached = random.Random(0), (time.monotonic() - started) / STEPS, []
        for number, step in enumerate(sorted(rng.sample(range(STEPS - 10), KILLS))):
            if not (child := os.fork()):
                try:
                    go_on()
                finally:
                    os._exit(1)
            while number % 4 and logged_steps() < step:  # every fourth is killed as it starts
                if os.waitpid(child, os.WNOHANG)[0]:
                    sys.exit(f"{recipe} did not resume.")
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 3 * step_seconds))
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

    Two that exchange nothing show what the machine itself allows. The three take short turns, so that the
    machine's drift falls on all alike.
    """
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launcher, "--nproc-per-node=2", "-m", "benchmarks.robustness", "timed_rank", "--recipes"]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    return [json.loads(subprocess.check_output([*command, recipe], env=one_thread)) for recipe in recipes]


def timed_rank(recipes):
    """What `scaling` starts under torchrun."""
    world, recipe_cls, exchanging = World.from_environment(), find_recipe(recipes[0]), []

    def timed(exchange):
        def run(*arguments):
            started, result = time.perf_counter(), exchange(*arguments)
            exchanging.append(time.perf_counter() - started)
            return result

        return run

    def runner_in(world):
        recipe = built_recipe(recipe_cls, data, {"train": {"batch": batch * world.size, "microbatch": batch}})
        return StageRunner(recipe, stage, world, CPU)

    def turn(runner, number, ranks):
        """Seconds per step of the slowest process, and those that this one spent in exchanges."""
        world.maximum(0)
        exchanging.clear()
        started = time.perf_counter()
        for step in range(CYCLE * number, CYCLE * (number + 1)) if world.rank < ranks else ():
            runner.step(Progress(stage, step, None))
            runner.world.maximum(0, 0)  # as the loop does, for its clock and signals
        exchanged = sum(exchanging)
        world.maximum(0)
        return (time.perf_counter() - started) / CYCLE, exchanged / CYCLE

    for name in ("average", "concatenate", "maximum"):
        setattr(World, name, timed(getattr(World, name)))
    with tempfile.TemporaryDirectory() as scratch, connected(world):
        data = drawn_data(recipes[0], Path(scratch))
        usual = built_recipe(recipe_cls, data, {})
        batch, stage = usual.settings.train.batch, main_stage(usual)
        ways = (runner_in(World()), 1), (runner_in(world), 2), (runner_in(World()), 2)
        turns = [[turn(runner, number, ranks) for runner, ranks in ways] for number in range(TURNS + 1)]
    (one, _), (two, exchanges), (apart, _) = torch.tensor(turns[1:]).mean(0).tolist()
    row = {
        "recipe": recipes[0],
        "ms/step, 1 process": 1000 * one,
        "ms/step, 2 processes": 1000 * two,
        "efficiency": f"{one / two:.0%}",
        "without exchanges": f"{one / apart:.0%}",
        "exchanges, with waiting": f"{exchanges / two:.1%}",
    }
    if world.rank == 0:
        print(json.dumps(row))
    sys.exit()


def gradients(recipes, identity_encoder):
    """Megabytes that the `gpu` presets average in a step, lazy phases included."""
    rows = []
    for recipe in recipes:
        with tempfile.TemporaryDirectory() as scratch:
            options = {"identity_encoder": identity_encoder} if recipe in ("simswap", "vec2face") else {}
            built = built_recipe(
                find_recipe(recipe), drawn_data(recipe, Path(scratch)), {"preset": "gpu", **options}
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
        [kills, neighbour, scaling, gradients, timed_rank],
        recipes={"nargs": "+", "default": list(BUILT_IN)},
        identity_encoder={},
    )
