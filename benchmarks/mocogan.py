"""MoCoGAN-HD's throughput, memory and motion. Run one at a time, on an idle machine."""

import argparse
import multiprocessing
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean, median, mode

import av
import numpy as np
import torch

import ganloom
from benchmarks import plain_mocogan, shapes
from benchmarks.measuring import built_recipe, ganloom_command, peak_gb, print_table, runner_of
from benchmarks.shape_generator import taught, write_generator
from ganloom import Progress
from ganloom.media.pictures import with_own_channels
from ganloom.recipes.mocogan_hd.clip_scores import motion_statistics
from ganloom.recipes.mocogan_hd.flow_scores import FlowEvaluator
from ganloom.recipes.mocogan_hd.reading import read_clips
from ganloom.recipes.mocogan_hd.recipe import MoCoGANRecipe

BATCH = 4
PUBLISHED_SCHEDULE = {
    "method": "adversarial",  # for the narrow image generator that the figures were measured with
    "preset": "cpu",
    "train.batch": BATCH,
    "critic": {"width": 16, "kernel": 4},
    "model": {"state": 128, "feedback": False},
    "loss": {"penalty": 10, "sparsity": 0},
    "optim": {"repeats": 5, "reuse_fakes": False, "muon_lr": 0, "ema": 0},
}


def timed_steps(name, data):
    recipe = built_recipe(MoCoGANRecipe, data, PUBLISHED_SCHEDULE)
    recipe.requires_grad_(False).begin_stage(1)
    if name == "straightforward":
        trainer, real = plain_mocogan.Trainer(recipe), torch.stack(list(recipe.data.spread(BATCH)))
    else:
        runner = runner_of(recipe, stage=1)
    times = []
    for step in range(3):
        started = time.perf_counter()
        trainer.step(real) if name == "straightforward" else runner.step(Progress(1, step, None))
        times.append(time.perf_counter() - started)
    clips = recipe.settings.train.batch * recipe.settings.optim.repeats
    return {"implementation": name, "clips/s": clips / median(times[1:]), "peak GB": peak_gb()}


def throughput(options):
    """Clips that the motion learns from per second. Each implementation has a process of its own."""
    rows = []
    for name in ("straightforward", "ganloom"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows.append(pool.submit(timed_steps, name, options.data).result())
    return [row | {"speed-up": row["clips/s"] / rows[0]["clips/s"]} for row in rows]


def write_long_video(path, minutes):
    """A bar that slides over noise, at 320×240 and 25 frames a second."""
    backdrop = np.random.default_rng(0).integers(0, 64, (360, 320), dtype=np.uint8)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, width=320, height=240, options={"preset": "ultrafast"})
        for index in range(minutes * 60 * 25):
            planes = backdrop.copy()
            planes[:240, index % 300 : index % 300 + 20] = 235
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())


def memory(options):
    """Peak memory of a short run that seeks in a video of 1 and of 30 minutes. DATA is not used."""
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for minutes in (1, 30):
            write_long_video(file := Path(scratch) / f"{minutes}.mp4", minutes)
            flags = ("--out", file.with_suffix(""), "--steps", 20, "--clips.cache-mb", 0)
            flags += ("--method", "trace")
            cost = ganloom_command("train", "mocogan-hd", file, *flags)
            rows.append({"minutes of video": minutes, "seconds": cost.seconds, "peak GB": cost.peak_gb})
    return rows


def drawn(options):
    """Motion that the critics alone teach, on bouncing shapes. DATA is a new folder for the clips and run."""
    shapes.write_clips(options.data / "clips")
    shown = shapes.OTHERS if options.domain == "cross" else shapes.USUAL
    image = write_generator(taught(), shown, options.data / "image.safetensors")
    flags = ["--image-generator", image, "--clips.stride", 1, "--domain", options.domain]
    flags += ["--method", "adversarial"]
    ganloom_command(
        "train", "mocogan-hd", options.data / "clips", "--out", options.data / "run", *flags, *options.flags
    )
    model = ganloom.load(options.data / "run")
    sets = {
        "generated": model.stream(256),
        "generated, last 16 of 1,000 frames": (clip[-16:] for clip in model.stream(32, frames=1000)),
        "real": shapes.clips(256, 16, seed=1),
        "real, shuffled": (clip[torch.randperm(16)] for clip in shapes.clips(256, 16, seed=1)),
        "random walks at a real speed": shapes.random_walks(256, 16),
    }
    return [{"clips": name} | shapes.shares(clips) for name, clips in sets.items()]


def actions(options):
    """How each --model's clips compare with DATA, whose files are named PERSON_ACTION.

    A generated frame shows the person and action of the real frame that is nearest in pixels.
    """
    real = read_clips(options.data, 64, frames=16, stride=2)
    frames, flow = torch.cat(real.cache).flatten(1) / 127.5 - 1, FlowEvaluator(real.spread(256))
    names = [
        Path(c.name).stem.split("_") for c, n in zip(real.clips, real.lengths, strict=True) for _ in range(n)
    ]

    def nearest(clip):
        distances, numbers = torch.cdist(clip.flatten(1), frames).min(1)
        return 127.5 * distances / frames.shape[1] ** 0.5, [names[n] for n in numbers]

    rows = []
    for path in options.model:
        model = ganloom.load(path)
        clips = list(model.clips_to_score(256, seed=0))
        shown = [nearest(clip)[1] for clip in clips]
        ends = [nearest(clip[[0, 15, -1]]) for clip in model.stream(options.long, frames=1000)]
        rows.append(
            {
                "model": Path(path).name,
                "flow distance": flow.distance(clips),
                "change per frame, of real": motion_statistics(clips)["change_per_frame"]
                / motion_statistics(real.spread(256))["change_per_frame"],
                "keep their person": fmean(len({person for person, _ in clip}) == 1 for clip in shown),
                "actions": str(dict(Counter(mode(action for _, action in clip) for clip in shown))),
                "from a real frame at 16": fmean(float(distances[1]) for distances, _ in ends),
                "at 1,000": fmean(float(distances[2]) for distances, _ in ends),
                "same person at 1,000": fmean(seen[0][0] == seen[2][0] for _, seen in ends),
            }
        )
    return rows


def animated(options):
    """How much each --model moves the first frames of DATA's held-out clips, beside their own motion."""
    rows = []
    for path in options.model:
        model = ganloom.load(path)
        unseen = model.read_as_trained(options.data).held_out_part()
        real = [unseen[first] / 127.5 - 1 for first in unseen.first_windows[:-1]]
        started = time.perf_counter()
        clips = [model.animate(clip[0], seed=seed) for seed, clip in enumerate(4 * real)]
        seconds = (time.perf_counter() - started) / len(clips)
        ours = (torch.stack(list(map(with_own_channels, clip))) for clip in clips)
        change, wanted = (motion_statistics(each)["change_per_frame"] for each in (ours, real))
        rows.append(
            {"model": Path(path).name, "change per frame, of real": change / wanted, "seconds": seconds}
        )
    return rows


if __name__ == "__main__":
    benchmarks = {
        benchmark.__name__: benchmark for benchmark in (throughput, memory, drawn, actions, animated)
    }
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("data", type=Path, nargs="?", help="a folder of clips")
    parser.add_argument("--domain", default="in", help="drawn: cross moves other shapes than the clips show")
    parser.add_argument(
        "--model", action="append", help="actions, animated: a run or checkpoint; may be repeated"
    )
    parser.add_argument("--long", type=int, default=24, help="actions: how many clips of 1,000 frames")
    arguments, arguments.flags = parser.parse_known_args()  # those of drawn go to `ganloom train`
    print_table(benchmarks[arguments.benchmark](arguments))
