"""SinGAN's time, memory and scores. Run one at a time, on an otherwise idle machine."""

import argparse
import json
import tempfile
from itertools import groupby, pairwise
from pathlib import Path
from statistics import fmean, median

import torch
import torch.nn.functional as F

import ganloom
from benchmarks.measuring import ganloom_command, print_table
from ganloom.media.flow import gaussian_blur
from ganloom.media.pictures import read_picture
from ganloom.media.resize import resize
from ganloom.nets.backbones import FeatureMaps, InceptionStem
from ganloom.recipes.singan.scores import score_samples, sharpness
from ganloom.recipes.singan.settings import PublishedSettings

ROWS = 320  # of a photo whose panoramas are measured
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


def wide(runs, out):
    """Faults of 3:1 panoramas and of `extend`, each the mean of three seeds, on finished RUNS."""
    rows = []
    for run in runs:
        model = ganloom.load(run)
        photo = read_picture(model.training_data)
        photo = resize(photo, (ROWS, ROWS * photo.shape[2] // photo.shape[1])).clamp(-1, 1)
        margin = 3 * photo.shape[2] // 10
        panoramas = model.generate(3, full_size=True, photo=photo, width=2 * photo.shape[2])
        extended = [
            read_picture(model.extend(left=margin, right=margin, photo=photo, seed=n)) for n in range(3)
        ]
        ganloom.save(torch.cat([panoramas[0], extended[0]], 2), out / f"{run.name}.png")
        rows.append(
            {
                "run": run.name,
                "panorama: worst join": fmean(worst_join(one, photo) for one in panoramas),
                "repetition": fmean(repetition(one, photo.shape[2]) for one in panoramas),
                "symmetry": fmean(map(symmetry, panoramas)),
                "extend: worst join": fmean(worst_join(one, photo) for one in extended),
                "its symmetry": fmean(map(symmetry, extended)),
                "the photo's": symmetry(photo),
            }
        )
    return [*rows, {"run": "mean"} | {name: fmean(row[name] for row in rows) for name in list(rows[0])[1:]}]


def worst_join(picture, photo):
    """Grey levels from the strangest column's 7×7 patches to the photo's or its mirror's, at 64 rows."""
    small, known = (F.avg_pool2d(one, ROWS // 64)[None] for one in (picture, photo))
    ours, theirs = F.unfold(small, 7)[0].T, F.unfold(torch.cat([known, known.flip(3)]), 7).mT.flatten(0, 1)
    squares = torch.cdist(ours, theirs).amin(1).square().view(small.shape[2] - 6, -1) / ours.shape[1]
    return 127.5 * float(squares.mean(0).max().sqrt())


def fine_detail(picture):
    grey = picture.mean(0)[None, None]
    return (grey - gaussian_blur(grey, ROWS / 40))[0, 0]


def repetition(picture, width):
    """The highest correlation between a stretch of half the photo's width and any other. 1 is a copy."""
    stretches = F.normalize(
        F.avg_pool2d(fine_detail(picture)[None], 2)[0].unfold(1, width // 4, 1).movedim(1, 0).flatten(1)
    )
    return float((stretches @ stretches.T).triu(width // 4).max())


def symmetry(picture):
    """The highest correlation across an upright axis, within 5% of the height. 1 is a mirror."""
    left, right = fine_detail(picture).unfold(1, 2 * (ROWS // 20), 1).movedim(1, 0).chunk(2, 2)
    return float(F.cosine_similarity(left.flip(2).flatten(1), right.flatten(1)).max())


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
    add(wide, "runs", "+")
    add(scaling, "photo")
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as scratch:
        options["out"] = options["out"] or Path(scratch)
        print_table(options.pop("benchmark")(**options))


if __name__ == "__main__":
    main()
