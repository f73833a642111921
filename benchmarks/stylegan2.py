"""StyleGAN2's memory and time to quality. Run one at a time, on an otherwise idle machine."""

import argparse
import os
import tempfile
from pathlib import Path

from PIL import Image

import ganloom
from benchmarks.measuring import (
    ganloom_command,
    print_table,
)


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
            flags = ("--size", size, "--steps", 50, "--pictures.cache-mb", 0, "--method", "adversarial")
            cost = ganloom_command("train", "stylegan2", folder, "--out", f"{folder}-run", *flags)
            rows.append({"files": f"{count:,}", "seconds": cost.seconds, "peak GB": cost.peak_gb})
    return rows


def quality(data, size):
    """`blend` after 3 and 15 minutes, beside 3 minutes of `adversarial`."""
    rows = []
    for minutes, flags in ((3, ("--method", "adversarial")), (3, ()), (15, ())):
        with tempfile.TemporaryDirectory() as run:
            length = "--preset", "cpu", "--minutes", minutes, "--size", size
            ganloom_command("train", "stylegan2", data, "--out", run, *length, *flags)
            scores = ganloom.load(run).evaluate(count=256)
        shown = ("frechet_distance", "coverage", "precision", "recall", "copies_or_blends")
        rows.append({"minutes": minutes, "flags": " ".join(flags)} | {name: scores[name] for name in shown})
    return rows


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (memory, quality)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("data", type=Path, help="a folder of pictures")
    parser.add_argument("--size", type=int, default=32)
    options = parser.parse_args()
    print_table(benchmarks[options.benchmark](options.data, options.size))
