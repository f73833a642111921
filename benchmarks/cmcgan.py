"""CMCGAN on pairs without classes, and the joins and memory of long translations."""

import math
import random
import shutil
import tempfile
from pathlib import Path

import torch
from PIL import Image, ImageDraw

import ganloom
from benchmarks.measuring import ganloom_command, main
from ganloom.media.sounds import decode_sound
from ganloom.recipes.cmcgan.videos import OVERLAP
from tests.support import COLOURS, write_sound


def unlabelled(data, steps, out):
    """Each sound gets one picture of its class for good. Only the judge is told the classes."""
    pairs, rng, rows = out / "pairs", random.Random(0), []
    for folder in sorted((data / "audio").iterdir()):
        pictures = sorted((data / "images" / folder.name).iterdir())
        rows += [(*pair, folder.name) for pair in zip(pictures, sorted(folder.iterdir()), strict=False)]
    rng.shuffle(rows)
    lines = ["image,audio,label"]
    for number, (picture, sound, label) in enumerate(rows):
        names = f"images/{number}{picture.suffix}", f"audio/{number}{sound.suffix}"
        for file, name in zip((picture, sound), names, strict=True):
            (pairs / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, pairs / name)
        lines.append(",".join([*names, label]))
    model = ganloom.train("cmcgan", pairs, out / "run", steps=steps)
    (table := out / "classes.csv").write_text(
        "\n".join(lines).replace("images/", "pairs/images/").replace("audio/", "pairs/audio/")
    )
    return [{"score": name, "value": value} for name, value in model.evaluate(table).items()]


def long(steps):
    """A model learns tones that never pause from three videos. Then it translates longer ones both ways."""
    with tempfile.TemporaryDirectory() as scratch:
        (videos := Path(scratch) / "videos").mkdir()
        for seed in range(3):
            draw_video(videos / f"{seed}.mp4", 40, seed)
        # In another process, since a command inherits the peak memory of the one that starts it.
        ganloom_command("train", "cmcgan", videos, "--out", Path(scratch) / "run", "--steps", steps)
        return translate_long(Path(scratch) / "run")


def draw_video(path, seconds, seed):
    """A ball that changes its place and colour every second, with a tone that goes with the colour."""
    rng, frames, pitches = random.Random(seed), [], []
    for _ in range(seconds):
        kind, x = rng.randrange(3), rng.uniform(10, 22)
        pitches.append(300 * 2.5**kind)  # Hz
        for step in range(10):
            frames.append(Image.new("RGB", (32, 32)))
            ImageDraw.Draw(frames[-1]).circle((x + 0.3 * step, 16), 8, fill=list(COLOURS.values())[kind])
    phases = torch.tensor(pitches).double().repeat_interleave(8000).cumsum(0) * 2 * math.pi / 8000
    write_sound(path, 0.5 * phases.sin().float(), 8000, "aac", frames=frames)


def translate_long(model):
    form, rows = ganloom.load(model).spec.spectrogram, []
    for seconds in (30, 300):
        with tempfile.TemporaryDirectory() as scratch:
            video, wav, back = (Path(scratch) / name for name in ("new.mp4", "sound.wav", "back.mp4"))
            draw_video(video, seconds, seed=3)
            costs = {
                "to-sound": ganloom_command("cmcgan", "to-sound", model, video, "--out", wav),
                "to-image": ganloom_command("cmcgan", "to-image", model, wav, "--out", back),
            }
            with wav.open("rb") as file:
                wave = torch.cat([part for _, part in decode_sound(file, form.rate)])
        rows += [
            {"tool": tool, "length, s": seconds, "time, s": cost.seconds, "peak GB": cost.peak_gb}
            for tool, cost in costs.items()
        ]
        rows[-2]["splash at joins, dB"] = splash_at_joins(wave, form.samples)
    return rows


def splash_at_joins(wave, samples):
    """How much louder the median frequency is at the joins than between them. A click raises them all."""
    overlap = math.ceil(OVERLAP * samples)
    hop = samples - overlap
    starts = torch.arange(hop, len(wave) - 2 * samples, hop) - overlap // 2
    at_joins, between = (
        torch.fft.rfft(wave[first[:, None] + torch.arange(2 * overlap)] * torch.hann_window(2 * overlap))
        for first in (starts, starts + hop // 2)
    )
    return float(20 * (at_joins.abs().median(1).values / between.abs().median(1).values).log10().mean())


if __name__ == "__main__":
    path = {"type": Path}
    main(__doc__, [unlabelled, long], data=path, out=path, steps={"type": int, "default": 800})
