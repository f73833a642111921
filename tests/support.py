"""Data and helpers that tests share."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image, ImageDraw

from ganloom import InputError
from ganloom.engine.archive import Archive
from ganloom.engine.folder import RunFolder
from ganloom.nets.backbones import FeatureMaps

ROOT = Path(__file__).parent.parent
TOY = f"{ROOT / 'tests' / 'toy.py'}:Toy"


def shared(relative):
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}")
    return path


def pretrained_maps():
    try:
        return FeatureMaps()
    except InputError as error:
        pytest.skip(str(error))


def draw_photo(path, size=(40, 32), seed=0):
    """Sky, ground and a few coloured balls."""
    width, height = size
    image = Image.new("RGB", size, (110, 170, 230))
    pen, chance = ImageDraw.Draw(image), random.Random(seed)
    pen.rectangle((0, height // 3, width, height), fill=(40, 110, 50))
    for _ in range(7):
        x, y = chance.randrange(width), chance.randrange(height // 3, height)
        pen.circle((x, y), max(1, height // 10), fill=chance.choice([(230, 200, 40), (210, 60, 50)]))
    image.save(path)
    return path


def draw_pictures(folder, count=7):
    """Two classes of drawn photos."""
    for index in range(count):
        path = folder / "pictures" / ("even", "odd")[index % 2] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        draw_photo(path, (24, 24), seed=index)
    return folder / "pictures"


def run_python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, cwd=ROOT, **options)


def final_state(run):
    """Every tensor of the newest checkpoint: networks, averages, controllers and optimisers."""
    folder = RunFolder(run)
    return Archive.read(folder.checkpoint(folder.checkpoint_steps()[-1])).tensors


def assert_same_state(first, second, tolerance=0.0):
    """Bit for bit in everything, or within `tolerance` in the networks."""
    first, second = final_state(first), final_state(second)
    if tolerance:
        first, second = ({k: v for k, v in s.items() if k.startswith("recipe.")} for s in (first, second))
    torch.testing.assert_close(first, second, rtol=0, atol=tolerance)


def metrics(run):
    """metrics.jsonl without the clock."""
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [{name: value for name, value in row.items() if name != "seconds"} for row in rows]


def damage(path):
    """Flip one bit of the last tensor, which leaves a valid safetensors file."""
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)
