"""StyleGAN2's memory, and the scores of a finished run."""

import os
import random
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image

import ganloom
from benchmarks.measuring import ganloom_command, main
from ganloom.metrics.distances import frechet_distance
from ganloom.nets.backbones import INCEPTION
from ganloom.nets.embedders import Embedder
from ganloom.recipes.stylegan2.reading import read_as_trained, split_as_trained
from ganloom.weights.hub import DINOV2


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
            flags = ("--size", size, "--steps", 50, "--pictures.cache-mb", 0)
            cost = ganloom_command("train", "stylegan2", folder, "--out", f"{folder}-run", *flags)
            rows.append({"files": f"{count:,}", "seconds": cost.seconds, "peak GB": cost.peak_gb})
    return rows


def classes(run, count):
    """The share of samples that get their class from a linear classifier on real DINOv2 features."""
    model, training, unseen = _opened(run)
    embed, names = _embedding(DINOV2, training), model.spec.class_names
    taught, tested = training.some(1000), unseen.some(200)
    features, linear = embed(taught.batches()), torch.nn.Linear(384, len(names))
    optimizer = torch.optim.Adam(linear.parameters(), 0.003, weight_decay=0.01)
    for _ in range(500):
        optimizer.zero_grad()
        F.cross_entropy(linear(features), torch.tensor(taught.labels)).backward()
        optimizer.step()

    def accuracy(batches, labels):
        return (linear(embed(batches)).argmax(1) == torch.tensor(labels)).float().mean().item()

    each = count // len(names)
    drawn = [accuracy(model.batches(each, 0, label=name), n) for n, name in enumerate(names)]
    return [
        {"samples": sum(drawn) / len(drawn), "unseen pictures": accuracy(tested.batches(), tested.labels)}
    ]


def inception(run, count):
    """FID's formula on torchvision's Inception, against the training set. It rewards copying."""
    model, training, _ = _opened(run)
    embed = _embedding(INCEPTION, training)
    return [{"distance": frechet_distance(embed(training.batches()), embed(model.batches(count, 0)))}]


def crops(data, size, count, out):
    """Writes a set of squares from random places of DATA's large photos."""
    photos, rng = [Image.open(path) for path in sorted(data.iterdir())], random.Random(0)
    out.mkdir()
    for number in range(count):
        photo = photos[number % len(photos)]
        left, top = (rng.randrange(side - size + 1) for side in photo.size)
        photo.crop((left, top, left + size, top + size)).save(out / f"{number}.jpg", quality=92)
    return [{"crops": count}]


def _opened(run):
    model = ganloom.load(run)
    return model, *split_as_trained(model.spec, read_as_trained(model.spec, model.training_data))


def _embedding(backbone, data):
    embedder = Embedder(backbone, None, max(data.shape[1:]))
    return lambda batches: torch.cat([embedder(batch[:, :3]) for batch in batches])


if __name__ == "__main__":
    main(
        __doc__,
        [memory, classes, inception, crops],
        data={"type": Path, "help": "a folder of pictures"},
        run={"type": Path},
        out={"type": Path},
        size={"type": int, "default": 32},
        count={"type": int, "default": 1000},
    )
