"""SimSwap's and Vec2Face's own measurements. Run one at a time, on an otherwise idle machine."""

import tempfile
import time
from pathlib import Path
from statistics import mean, median

import torch
from PIL import Image

import ganloom
from benchmarks.measuring import built_recipe, ganloom_command, main, main_stage, peak_gb, runner_of
from ganloom import Progress
from ganloom.faces.data.templates import face_mask
from ganloom.faces.encoding.space import IdentitySpace
from ganloom.media.pictures import read_picture
from ganloom.recipes.simswap.pairs import is_swap
from ganloom.recipes.simswap.recipe import SimSwapRecipe
from ganloom.recipes.vec2face.identities import separated_identities
from tests.support import write_video

STEPS = 8


class Straightforward(SimSwapRecipe):
    """The same networks and losses. Like the trainers, it encodes real photos in every phase."""

    def task(self, batch):
        task, swaps = super().task(batch), is_swap(batch.progress)
        with torch.no_grad():
            sources = batch.examples["other" if swaps else "same"].tolist()
            self.model.encoder(self.data.training.pictures(sources))
            if swaps and self.generator.stem[0].weight.requires_grad:  # the cycle needs the target's too
                self.model.encoder(task.target)
        return task


def training(data, identity_encoder):
    """SimSwap's pairs per second, in interleaved turns."""
    ways = {
        "straightforward": (Straightforward, False),
        "ganloom": (SimSwapRecipe, False),
        "ganloom, reusing fakes": (SimSwapRecipe, True),
    }
    runners = {}
    for name, (recipe_cls, reuse) in ways.items():
        recipe = built_recipe(
            recipe_cls,
            data,
            {"method": "vector", "identity_encoder": identity_encoder, "optim.reuse_fakes": reuse},
        )
        runners[name] = runner_of(recipe, stage := main_stage(recipe))

    def turn(runner):
        started = time.perf_counter()
        for step in range(STEPS):
            runner.step(Progress(stage, step, None))
        return STEPS * runner.batch / (time.perf_counter() - started)

    turns = [{name: turn(runner) for name, runner in runners.items()} for _ in range(5)]
    speeds = {name: median(one[name] for one in turns) for name in runners}
    return [
        {"implementation": name, "pairs/s": speed, "speed-up": speed / speeds["straightforward"]}
        for name, speed in speeds.items()
    ]


def video(model, data, detector):
    """Swapping in 640×480 videos of two lengths, in which the first photo of DATA drifts."""
    photos, rows = sorted(data.iterdir()), []
    photo = Image.open(photos[0]).convert("RGB").resize((360, 480))

    # Few frames are kept, since a command's peak memory starts from this process's.
    drift = [Image.new("RGB", (640, 480), "grey") for _ in range(25)]
    for index, frame in enumerate(drift):
        frame.paste(photo, (2 * index, 0))

    with tempfile.TemporaryDirectory() as scratch:
        for count in (50, 500):
            clip = write_video(
                Path(scratch) / f"{count}.mp4", (drift + drift[::-1]) * (count // 50), preset="ultrafast"
            )
            files = ("--source", photos[-1], "--target", clip, "--out", clip.with_stem(f"{count}-swapped"))
            cost = ganloom_command("simswap", "swap", model, *files, "--detector", detector)
            rows.append({"frames": count, "seconds": cost.seconds, "peak GB": cost.peak_gb})
    rows[1]["frames/s, without start-up"] = 450 / (rows[1]["seconds"] - rows[0]["seconds"])
    return rows


def sharpness(model, data):
    """The mean absolute Laplacian inside held-out faces at 512 px, as a share of the target's."""
    swapper = ganloom.load(model)
    photos = [data / name for name in swapper.people_to_score(data)[1].file_names()]
    inside, side = face_mask(512, swapper.spec.template)[0, 1:-1, 1:-1] > 0.5, swapper.spec.side

    def laplacian(image):
        grey = read_picture(image).mean(0)
        return float((grey.diff(2, dim=0)[:, 1:-1] + grey.diff(2, dim=1)[1:-1])[inside].abs().mean())

    shares = {"ganloom": [], "the model's output, enlarged": []}
    for index, photo in enumerate(photos):
        source, target = (
            photos[index - len(photos) // 2 - 1],
            Image.open(photo).resize((512, 512), Image.LANCZOS),
        )
        large, small = (
            swapper.swap(source, face, aligned=True) for face in (target, target.resize((side, side)))
        )
        for row, result in zip(shares.values(), (large, small.resize((512, 512))), strict=True):
            row.append(laplacian(result) / laplacian(target))
    return [{"result": name, "mean": mean(row), "least": min(row)} for name, row in shares.items()]


def dataset(model):
    """Vec2Face writing 100 people × 20 pictures, start-up and rejected pictures included."""
    rows = []
    for processes in (1, 2):
        with tempfile.TemporaryDirectory() as out:
            flags = ("--identities", 100, "--per-identity", 20, "--processes", processes)
            cost = ganloom_command("vec2face", "dataset", model, "--out", out, *flags)
        rows.append({"processes": processes, "pictures/s": 2000 / cost.seconds, "peak GB each": cost.peak_gb})
    return rows


def identities():
    """300,000 vectors of a published ArcFace's length, at the paper's separation."""
    started = time.perf_counter()
    found = separated_identities(IdentitySpace(512), torch.empty(0, 512), 300_000, 0.3, seed=0)
    return [{"identities": len(found), "seconds": time.perf_counter() - started, "peak GB": peak_gb()}]


if __name__ == "__main__":
    main(
        __doc__,
        [training, video, sharpness, dataset, identities],
        data={"type": Path},
        model={},
        identity_encoder={},
        detector={},
    )
