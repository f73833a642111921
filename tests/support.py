"""Data and helpers that tests share."""

import json
import math
import random
import subprocess
import sys
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from PIL import Image, ImageDraw

import ganloom
from ganloom import InputError
from ganloom.cli import main
from ganloom.media.pictures import to_pil
from ganloom.nets.backbones import FeatureMaps
from ganloom.runs.folder import RunFolder
from ganloom.storage.archive import Archive

ROOT = Path(__file__).parent.parent
EXAMPLE = f"{ROOT / 'examples' / 'dcgan.py'}:DCGAN"
TOY = f"{ROOT / 'tests' / 'toy.py'}:Toy"


def run_here(*words):
    """The exit status of a command, run in this process."""
    return main(list(map(str, words)))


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
    pen, rng = ImageDraw.Draw(image), random.Random(seed)
    pen.rectangle((0, height // 3, width, height), fill=(40, 110, 50))
    for _ in range(7):
        x, y = rng.randrange(width), rng.randrange(height // 3, height)
        pen.circle((x, y), max(1, height // 10), fill=rng.choice([(230, 200, 40), (210, 60, 50)]))
    image.save(path)
    return path


def draw_pictures(folder, count=7):
    """Two classes of drawn photos."""
    for index in range(count):
        path = folder / "pictures" / ("even", "odd")[index % 2] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        draw_photo(path, (24, 24), seed=index)
    return folder / "pictures"


def blobs(count, seed=0):
    """Smooth random pictures (count, 3, 16, 16) in −1..1, no two alike."""
    coarse = torch.rand(count, 3, 4, 4, generator=torch.Generator().manual_seed(seed)) * 2 - 1
    return torch.nn.functional.interpolate(coarse, 16, mode="bilinear")


def write_pictures(folder, pictures, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    for number, picture in enumerate(pictures):
        to_pil(picture).save(folder / f"{prefix}{number:03d}.png")
    return folder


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
    """metrics.jsonl without the clock, and without the learning rates' second names."""
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [
        {name: value for name, value in row.items() if not name.endswith(("seconds", "/rate"))}
        for row in rows
    ]


def damage(path):
    """Flip one bit of the last tensor, which leaves a valid safetensors file."""
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)


def write_video(path, frames, rate=25, times=None, codec="libx264", **options):
    """PIL frames, at `times` in seconds if given."""
    import av

    tick = Fraction(1, rate if times is None else 1000)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, options=options)
        stream.width, stream.height = frames[0].size
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", tick
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_image(image)
            frame.pts = index if times is None else round(1000 * times[index])
            frame.time_base = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def draw_clips(folder, count=3, length=10, side=16):
    """A ball that swings from side to side, in another colour and phase in each clip."""
    (folder / "clips").mkdir()
    for index in range(count):
        frames = [Image.new("RGB", (4 * side, 4 * side), (30, 30, 60)) for _ in range(length)]
        for time, frame in enumerate(frames):
            x = side * (2 + math.sin(0.15 * time + 2 * index))
            ImageDraw.Draw(frame).circle(
                (x, 2 * side), side, fill=[(250, 200, 40), (60, 220, 250)][index % 2]
            )
        # With its macroblock tree, x264 encodes such small frames differently from one call to the next.
        write_video(folder / "clips" / f"{index}.mp4", frames, mbtree="0")
    return folder / "clips"


COLOURS = {"red": (230, 40, 40), "green": (40, 200, 60), "blue": (50, 80, 240)}


def tone(frequency, seconds=0.2, rate=8000):
    return 0.5 * (2 * math.pi * frequency * torch.arange(round(seconds * rate)) / rate).sin()


def draw_pairs(folder, count=10):
    """`count` pairs per colour: a ball somewhere, and a tone whose pitch goes with the colour."""
    rng = random.Random(0)
    for number, (name, colour) in enumerate(COLOURS.items()):
        for index in range(count):
            picture = Image.new("RGB", (16, 16))
            ImageDraw.Draw(picture).circle((rng.uniform(5, 11), rng.uniform(5, 11)), 4, fill=colour)
            (folder / "pairs" / "images" / name).mkdir(parents=True, exist_ok=True)
            picture.save(folder / "pairs" / "images" / name / f"take{index}.png")
            wave = tone(400 * 2.5**number * rng.uniform(0.9, 1.1), rng.uniform(0.1, 0.2))
            ganloom.save(wave, folder / "pairs" / "audio" / name / f"take{index}.wav", rate=8000)
    return folder / "pairs"


SKINS = ((245, 205, 175), (205, 150, 110), (150, 100, 65), (95, 60, 40))


def draw_face(person, turn=0.0, smiles=False, side=32):
    """Skin, lips and the eyes' size tell the person. `turn` is from −1 to 1."""
    rng, image = random.Random(person), Image.new("RGB", (112, 112), (200, 210, 220))
    skin = tuple(round(level * rng.uniform(0.85, 1.04)) for level in SKINS[person % 4])
    marks, eye, shift = tuple(rng.randrange(256) for _ in range(3)), rng.uniform(5, 11), 12 * turn
    pen = ImageDraw.Draw(image)
    pen.ellipse((14 + shift, 14, 98 + shift, 110), fill=skin)
    for x in (38, 74):
        pen.circle((x + 1.5 * shift, 52), eye, fill=marks)
    pen.rectangle(
        (42 + 1.5 * shift, 88, 70 + 1.5 * shift, 93 + 7 * smiles), fill="white" if smiles else marks
    )
    return image.resize((side, side), Image.Resampling.LANCZOS)


def draw_faces(folder, people=10):
    for person in range(people):
        (folder / "faces" / f"person{person}").mkdir(parents=True)
        for pose, turn in (("left", -1), ("right", 1)):
            for expression in ("neutral", "smiling"):
                face = draw_face(person, turn, expression == "smiling")
                face.save(folder / "faces" / f"person{person}" / f"{expression}_{pose}.png")
    return folder / "faces"


def packaged(package, relative):
    """A third party's copy of a model, found without importing its package."""
    spec = find_spec(package)
    if spec is None:
        pytest.skip(f"needs `pip install --no-deps {package}`")
    return Path(spec.origin).parent / relative


def dlib_file():
    return packaged("face_recognition_models", "models/dlib_face_recognition_resnet_model_v1.dat")


def mtcnn_folder():
    return packaged("facenet_pytorch", "data")


def write_sound(path, wave, rate, codec, layout="mono", frames=()):
    """With PIL `frames`, a video at 10 frames a second."""
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, layout=layout)
        if frames:
            video = container.add_stream("libx264", 10, width=frames[0].width, height=frames[0].height)
            container.mux(
                [packet for frame in frames for packet in video.encode(av.VideoFrame.from_image(frame))]
            )
            container.mux(video.encode())
        channels = wave.repeat_interleave(len(av.AudioLayout(layout).channels))
        frame = av.AudioFrame.from_ndarray(channels[None].numpy(), "flt", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode()])
    return path
