"""SinGAN's time, memory and scores. Run one at a time, on an otherwise idle machine."""

import argparse
import json
import tempfile
from itertools import groupby, pairwise
from pathlib import Path
from statistics import fmean, median

import ganloom
from benchmarks.measuring import ganloom_command, print_table
from ganloom.media.pictures import read_picture
from ganloom.nets.backbones import FeatureMaps, InceptionStem
from ganloom.recipes.singan.scores import score_samples, sharpness
from ganloom.recipes.singan.settings import PublishedSettings

SCORES = ("sifid", "feature_distance", "patch_distance", "diversity")


def scored(scores):
    return {name.replace("_", " "): scores[name] for name in SCORES}


def train(photo, run, *flags):
    """The row of one run."""
    cost = ganloom_command("train", "singan", photo, "--out", run, *flags)
    return {"seconds": cost.seconds, "peak GB": cost.peak_gb, "steps": logged(run)[-1]["step"]}


def logged(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def seconds_per_step(run):
    """One figure per level, without the level's set-up."""
    return [
        median((b["seconds"] - a["seconds"]) / (b["step"] - a["step"]) for a, b in pairwise(rows))
        for _, rows in groupby(logged(run), key=lambda row: row["stage"])
    ]


def baseline(folder, out, minutes, seeds, paper_steps):
    """Beside a run of the official code: FOLDER holds its photo.png, samples/ and model/."""
    photo = folder / "photo.png"
    samples = [read_picture(path) for path in sorted((folder / "samples").glob("*.png"))]
    rows = [
        {"run": "official samples", "seconds": "", "peak GB": "", "steps": ""}
        | scored(score_samples(read_picture(photo), samples, FeatureMaps(), InceptionStem()))
    ]
    imported = ganloom.import_model("singan", folder / "model", out / "imported")
    rows.append({"run": "official weights, imported"} | scored(imported.evaluate()))
    for seed in range(seeds):
        run = out / f"seed-{seed}"
        row = train(photo, run, "--minutes", minutes, "--seed", seed)
        rows.append(
            {"run": f"--minutes {minutes:g}, seed {seed}"} | row | scored(ganloom.load(run).evaluate())
        )

    row = train(
        photo, out / "paper", "--preset", "paper", "--optim.level-steps", paper_steps, "--log.every", 5
    )
    published_steps = PublishedSettings().optim.level_steps
    if paper_steps == published_steps:
        rows.append({"run": "paper"} | row | scored(ganloom.load(out / "paper").evaluate()))
    else:
        times = seconds_per_step(out / "paper")
        projection = {"seconds": published_steps * sum(times), "steps": published_steps * len(times)}
        rows.append({"run": f"paper, projected from {paper_steps} steps a level"} | row | projection)
    return rows


def photos(files, out, size, minutes, steps):
    """The default settings on any photos. One four times --size or larger also judges `upscale`."""
    rows = []
    for file in files:
        length = ("--steps", steps) if steps else ("--minutes", minutes)
        row = {"photo": file.name} | train(file, out / file.stem, "--size", size, *length)
        model = ganloom.load(out / file.stem)
        scores = model.evaluate(full_size=True)
        row |= scored(scores) | {
            name.replace("_", " "): scores[name] for name in scores if "full_size" in name
        }
        if max(read_picture(file).shape) >= 4 * size:
            scores = model.evaluate_upscale(model.upscale(), file)
            row |= {name.replace("_", " "): value for name, value in scores.items() if name != "backbone"}
        rows.append(row)
    return rows


def full_size(run, out):
    """Whole `sample --full-size` commands for one picture, on a finished RUN."""
    canvases = ("", "--width 4000 --height 1000", "--width 8000 --height 2000", "--width 16000 --height 2000")
    files = {flags: out / f"{n}.png" for n, flags in enumerate((*canvases, "--tileable x", "--tileable"))}
    # All before any picture is read here, since a child's peak memory counts its parent's.
    costs = {
        flags: ganloom_command("sample", run, "--full-size", "--count", 1, "--out", file, *flags.split())
        for flags, file in files.items()
    }
    photo, rows = read_picture(ganloom.load(run).training_data), []
    for flags, file in files.items():
        picture = read_picture(file)
        rows.append(
            {"flags": flags, "megapixels": picture[0].numel() / 1e6}
            | {"seconds": costs[flags].seconds, "peak GB": costs[flags].peak_gb}
            | {"sharpness": sharpness(picture) / sharpness(photo)}
            | {"edge, x": edge_ratio(picture, 2), "edge, y": edge_ratio(picture, 1)}
        )
    return rows


def edge_ratio(picture, axis):
    """The mean step between opposite edges, over that between inner neighbours."""
    across = picture.select(axis, 0) - picture.select(axis, -1)
    return float(across.abs().mean() / picture.diff(dim=axis).abs().mean())


def scaling(photo, out):
    """Time per step and memory as the picture grows, from short runs."""
    rows = []
    for size in (128, 1024):
        run = out / str(size)
        row = train(photo, run, "--size", size, "--optim.level-steps", 30, "--log.every", 6)
        rows.append(
            {"command": f"train --size {size}"}
            | row
            | {"ms per step": 1000 * fmean(seconds_per_step(run)[-3:])}
        )
    cost = ganloom_command("sample", run, "--out", out / "wide", "--size", 4096, "--count", 1)
    return [*rows, {"command": "sample --size 4096", "seconds": cost.seconds, "peak GB": cost.peak_gb}]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    def add(benchmark, source, nargs=None, **defaults):
        command = commands.add_parser(benchmark.__name__, help=benchmark.__doc__)
        command.set_defaults(benchmark=benchmark)
        command.add_argument(source, type=Path, nargs=nargs)
        command.add_argument("--out", type=Path, help="keep the runs in this new folder")
        for name, value in defaults.items():
            command.add_argument(
                "--" + name.replace("_", "-"), type=type(value), default=value, help=f"({value})"
            )

    add(baseline, "folder", minutes=3.0, seeds=3, paper_steps=20)
    add(photos, "files", "+", size=250, minutes=5.0, steps=0)
    add(full_size, "run")
    add(scaling, "photo")
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as scratch:
        options["out"] = options["out"] or Path(scratch)
        print_table(options.pop("benchmark")(**options))


if __name__ == "__main__":
    main()
