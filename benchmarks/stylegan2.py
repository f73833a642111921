"""StyleGAN2's throughput, memory and time to quality. Run one at a time, on an otherwise idle machine."""

import argparse
import os
import tempfile
import time
from pathlib import Path
from statistics import median

from PIL import Image

import ganloom
from benchmarks import plain_stylegan2 as plain
from benchmarks.measuring import (
    FlopCounter,
    built_recipe,
    ganloom_command,
    peak_gflops,
    print_table,
    runner_of,
)
from ganloom import Progress
from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe

CYCLE = 16  # steps, in which every lazy penalty has its turn


def runner_for(data, size, is_plain, reuse_fakes):
    """The published losses at a CPU's width, without augmentation."""
    options = {
        "preset": "paper",
        "size": size,
        "train.batch": 16,
        "pictures.channels": 3,
        "model": {"channel_base": 1024, "channel_max": 128, "mapping_layers": 2},
        "augment.kind": "off",
        "optim.reuse_fakes": reuse_fakes,
    }
    recipe = built_recipe(StyleGAN2Recipe, data, options)
    if is_plain:
        plain.install(recipe)
    return runner_of(recipe)


def cycle(runner, index):
    started = time.perf_counter()
    for step in range(index * CYCLE, (index + 1) * CYCLE):
        runner.step(Progress(0, step, None))
    return time.perf_counter() - started


def throughput(data, size):
    """Pictures per second beside a straightforward implementation, in interleaved turns."""
    runners = {
        "straightforward": runner_for(data, size, is_plain=True, reuse_fakes=False),
        "ganloom": runner_for(data, size, is_plain=False, reuse_fakes=False),
        "ganloom, reusing fakes": runner_for(data, size, is_plain=False, reuse_fakes=True),
    }
    turns = [{name: cycle(runner, index) for name, runner in runners.items()} for index in range(3)]
    seconds, peak, rows = {name: median(turn[name] for turn in turns) for name in runners}, peak_gflops(), []
    for name, runner in runners.items():
        row = {
            "implementation": name,
            "pictures/s": 16 * CYCLE / seconds[name],
            "speed-up": seconds["straightforward"] / seconds[name],
        }
        if name != "straightforward":  # whose convolutions are grouped
            with FlopCounter() as counter:
                cycle(runner, 3)
            row |= {"GFLOP/s": counter.total / seconds[name] / 1e9, "machine's peak": peak}
        rows.append(row)
    return rows


def memory(data, size):
    """Peak memory of a short streamed run on 1,000 and on 100,000 files, which are links to DATA's."""
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        originals = []
        for index, path in enumerate(sorted(data.iterdir())[:100]):
            originals.append(Path(scratch) / f"{index}.jpg")
            Image.open(path).convert("RGB").save(originals[-1])
        for count in (1_000, 100_000):
            folder = Path(scratch) / f"set-{count}"
            folder.mkdir()
            for index in range(count):
                os.link(originals[index % len(originals)], folder / f"{index}.jpg")
            flags = ("--size", size, "--steps", 50, "--pictures.cache-mb", 0, "--fit.share", 0)
            cost = ganloom_command("train", "stylegan2", folder, "--out", f"{folder}-run", *flags)
            rows.append({"files": f"{count:,}", "seconds": cost.seconds, "peak GB": cost.peak_gb})
    return rows


def quality(data, size):
    """`cpu` after 3 and 15 minutes, beside 3 minutes without fitted codes."""
    rows = []
    for minutes, flags in ((3, ("--fit.share", "0")), (3, ()), (15, ())):
        with tempfile.TemporaryDirectory() as run:
            length = "--preset", "cpu", "--minutes", minutes, "--size", size
            ganloom_command("train", "stylegan2", data, "--out", run, *length, *flags)
            scores = ganloom.load(run).evaluate(count=256)
        shown = ("frechet_distance", "coverage", "precision", "recall", "nearest_pixel_ratio")
        rows.append({"minutes": minutes, "flags": " ".join(flags)} | {name: scores[name] for name in shown})
    return rows


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (throughput, memory, quality)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("data", type=Path, help="a folder of pictures")
    parser.add_argument("--size", type=int, default=32)
    options = parser.parse_args()
    print_table(benchmarks[options.benchmark](options.data, options.size))
