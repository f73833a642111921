"""CMCGAN's speed and memory. Run it on an otherwise idle machine."""

import argparse
import time
from pathlib import Path

from benchmarks.measuring import built_recipe, peak_gb, print_table, runner_of
from ganloom import Progress
from ganloom.recipes.cmcgan.recipe import CMCGANRecipe

WARM_UP, STEPS = 5, 40


def throughput(data, preset):
    recipe, passes = built_recipe(CMCGANRecipe, data, {"preset": preset}), []
    for generator in recipe.generators.children():
        generator.register_forward_hook(lambda _, inputs, outputs: passes.append(len(outputs)))
    runner, times = runner_of(recipe), []
    for step in range(WARM_UP + STEPS):
        times.append(time.perf_counter())
        runner.step(Progress(0, step, None))
    batch = recipe.settings.train.batch
    return {
        "preset": preset,
        "pairs/s": STEPS * batch / (time.perf_counter() - times[WARM_UP]),
        "peak GB": peak_gb(),
        "generator passes per pair": sum(passes) / (batch * len(times)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of pairs")
    parser.add_argument("--preset", default="cpu")
    options = parser.parse_args()
    print_table([throughput(options.data, options.preset)])
