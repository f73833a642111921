"""How a StyleGAN2's samples compare with real pictures, and what they teach a classifier."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.base.progress import current_sink
from ganloom.data.pictures import PictureSet
from ganloom.losses.lpips import LPIPS
from ganloom.metrics import classifier
from ganloom.tools.picture_scores import Scoring

FEWEST_PER_CLASS, MOST_TAUGHT, MOST_PAIRED = 16, 5000, 100

Draw = Callable[..., Iterator[Tensor]]  # from a count, and perhaps a `label`, to batches of samples


def scores(draw: Draw, class_names: list[str], scoring: Scoring, count: int) -> dict[str, Any]:
    """Of all samples, and of each class that the data has too."""
    overall, _ = scoring.scores(draw(count), count)
    each = max(FEWEST_PER_CLASS, count // max(1, len(class_names)))
    shared = [name for name in class_names if name in scoring.evaluator.data.classes]
    features = {
        name: scoring.evaluator.embed(draw(each, label=name))
        for name in current_sink().track(shared, len(shared), "scoring", "class")
    }
    return overall | scoring.by_class(features)


def lpips_diversities(lpips: LPIPS, draw: Draw, training: PictureSet, count: int) -> dict[str, float]:
    """Between random pairs. The real ones are shuffled, since neighbouring files are often alike."""
    count = min(count, MOST_PAIRED)
    real = torch.randperm(len(training), generator=generator_for("lpips"))[:count].tolist()
    return {
        "lpips_diversity": lpips.diversity(torch.cat(list(draw(count)))),
        "real_lpips_diversity": lpips.diversity(training.pictures(real)),
    }


def utility(
    draw: Draw,
    class_names: list[str],
    training: PictureSet,
    held_out: PictureSet,
    count: int,
    device: torch.device,
) -> dict[str, Any]:
    """The accuracy on held-out pictures of classifiers trained on real pictures, on samples and on both."""
    if not len(held_out):
        raise InputError(
            "--utility tests on pictures that the generator never trained on, and none were held out. "
            "Give some as --unseen, or train with --pictures.hold-out."
        )
    for data in (training, held_out):
        if data.classes != class_names:
            raise InputError(
                f"--utility needs data with the model's classes, which {data.path} lacks: "
                f"{', '.join(class_names[:30])}."
            )
    each = min(count, MOST_TAUGHT) // len(class_names) or 1
    drawn = [torch.cat(list(draw(each, label=name))) for name in class_names]
    synthetic, real = (torch.cat(drawn), torch.arange(len(drawn)).repeat_interleave(each)), _subset(training)
    both = torch.cat([real[0], synthetic[0]]), torch.cat([real[1], synthetic[1]])
    steps, test = classifier.usual_steps(len(both[0])), _subset(held_out)  # the same for all three
    accuracies = {
        f"utility_{name}": classifier.accuracy(
            classifier.train_classifier(*examples, len(drawn), device, steps), *test
        )
        for name, examples in (("real", real), ("synthetic", synthetic), ("both", both))
    }
    return accuracies | {"utility_tested_on": f"{len(test[0])} real pictures, which the generator never saw"}


def _subset(data: PictureSet) -> tuple[Tensor, Tensor]:
    chosen = range(0, len(data), -(-len(data) // MOST_TAUGHT))
    return data.pictures(chosen), torch.tensor([data.labels[index] for index in chosen])
