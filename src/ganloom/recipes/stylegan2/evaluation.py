"""How a StyleGAN2's samples compare with real pictures, and what they teach a classifier."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.base.progress import ProgressSink
from ganloom.config.settings import Settings
from ganloom.data.in_memory import as_path, is_path
from ganloom.data.pictures import PictureSet
from ganloom.metrics import classifier
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.tools import Evaluate
from ganloom.tools.declaring import Result
from ganloom.tools.picture_scores import Scoring, require_scorable

FEWEST_PER_CLASS, MOST_TAUGHT = 16, 5000


def evaluate(model: StyleGAN2, request: Evaluate, progress: ProgressSink) -> Result:
    arch, names, data = model.spec.arch, model.spec.class_names, request.data
    if request.utility and not names:
        raise InputError("--utility needs a model with classes. Train it with --pictures.labels.")
    require_scorable(request)
    data = model.data_to_score(data) if data is None or is_path(data) else data
    reading = Settings(size=None if model.spec.tile else max(arch.height, arch.width), strict=request.strict)
    with as_path(data, "pictures", reading) as path:
        whole, training, held_out = model.read_data(path, request.strict)
        utility = _utility(model, training, held_out, request) if request.utility else {}
        scoring, draw = (
            Scoring(whole, training, request, model.device),
            partial(model.batches, seed=request.seed, truncation=request.truncation),
        )
        scores, _ = scoring.scores(draw(request.count), request.count)
    each = max(FEWEST_PER_CLASS, request.count // max(1, len(names)))
    shared = [name for name in names if name in whole.classes]
    features = {
        name: scoring.evaluator.embed(draw(each, label=name))
        for name in progress.track(shared, len(shared), "scoring", "class")
    }
    return Result(
        scores=scores
        | scoring.by_class(features)
        | utility
        | {"seed": request.seed, "truncation": request.truncation}
    )


def _utility(
    model: StyleGAN2, training: PictureSet, held_out: PictureSet, request: Evaluate
) -> dict[str, Any]:
    if training.classes != model.spec.class_names:
        raise InputError(
            f"--utility needs data with the model's classes: {', '.join(model.spec.class_names[:30])}."
        )
    tested_on = "the generator never saw"
    if not len(held_out):
        training, held_out = training.split(0.25)
        tested_on = "the generator may have seen"
    if not len(held_out):
        raise InputError(
            "There are too few pictures in each class to test a classifier on. Give more as --data."
        )
    each = min(request.count, MOST_TAUGHT) // len(training.classes) or 1
    drawn = [
        torch.cat(list(model.batches(each, request.seed, request.truncation, name)))
        for name in training.classes
    ]
    synthetic, real = (torch.cat(drawn), torch.arange(len(drawn)).repeat_interleave(each)), _some(training)
    both = torch.cat([real[0], synthetic[0]]), torch.cat([real[1], synthetic[1]])
    steps, test = classifier.usual_steps(len(both[0])), _some(held_out)  # the same for all three
    scores = {
        f"utility_{name}": classifier.accuracy(
            classifier.train_classifier(*lessons, len(drawn), model.device, steps), *test
        )
        for name, lessons in (("real", real), ("synthetic", synthetic), ("both", both))
    }
    return scores | {"utility_tested_on": f"{len(test[0])} real pictures, which {tested_on}"}


def _some(data: PictureSet) -> tuple[Tensor, Tensor]:
    chosen = range(0, len(data), -(-len(data) // MOST_TAUGHT))
    return data.pictures(chosen), torch.tensor([data.labels[index] for index in chosen])
