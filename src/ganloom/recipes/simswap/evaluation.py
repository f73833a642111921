"""Whom a swap looks like, and whether it keeps the target's pose and expression."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.progress import current_sink
from ganloom.faces.data.people import BATCH, People
from ganloom.faces.data.templates import face_mask
from ganloom.faces.detecting.alignment import yaw_of
from ganloom.faces.detecting.detector import Detector, has_detector
from ganloom.faces.encoding.encoder import IdentityEncoder
from ganloom.faces.encoding.scores import identification, nearest_person, share
from ganloom.faces.model import FaceModel
from ganloom.media.pictures import as_saved
from ganloom.metrics.classifier import accuracy, train_classifier
from ganloom.recipes.arcface.judging import judge_of, require_judge
from ganloom.recipes.simswap.options import Evaluate
from ganloom.recipes.simswap.skin import toned_like

POSE_WORDS = {"front", "frontal", "left", "right", "up", "down", "side", "profile", "quarter", "half"}
MOST_TRAINED_ON = 2000  # photos that a classifier of poses or expressions learns from


def evaluate(model: FaceModel, request: Evaluate) -> dict[str, Any]:
    count, seed = request.count, request.seed
    detector = Detector(request.detector) if has_detector(request.detector) else None
    require_judge(request.second_encoder)
    training, people, who = model.people_to_score(
        request.data, request.unseen, request.strict, model.spec.template
    )
    judge, judged_by = judge_of(model, request.second_encoder, training, people, seed)
    encoders = ({"second_encoder_": judge} if judge else {}) | {"": model.encoder}

    rng, labels = generator_for(seed, "swaps"), people.labels
    targets = torch.randint(len(people), (count,), generator=rng)
    sources = torch.cat([(labels != labels[t]).float().multinomial(1, generator=rng) for t in targets])
    identities = model.encoder.vectors(people.batches())[sources]
    batches = zip(*(x.split(BATCH) for x in (targets, identities, sources)), strict=True)
    swaps = torch.cat(
        [
            as_saved(model(people.pictures(these.tolist()), vectors, people.pictures(those.tolist())))
            for these, vectors, those in current_sink().track(
                batches, -(-count // BATCH), "swapping", "batch"
            )
        ]
    )

    result: dict[str, Any] = {}
    for prefix, encoder in encoders.items():
        result |= {prefix + k: v for k, v in _identity(encoder, people, swaps, sources, targets).items()}
        if encoder is judge:  # as in whole photos, where the new face has to match the neck
            toned = toned_like(
                swaps, people.pictures(targets.tolist()), face_mask(model.spec.side, model.spec.template)
            )
            found = _identity(encoder, people, toned, sources, targets)
            result |= {
                f"{prefix}{k}_in_targets_colour": found[k] for k in ("source_retrieval", "target_leakage")
            }
    attributes: dict[str, Any] = _by_file_names(training or people, people, swaps, targets)
    if detector:
        attributes |= _by_landmarks(detector, swaps, people, sources, targets)
    if not attributes:
        attributes["pose_and_expression"] = (
            "not scored: run `ganloom faces setup`, or name files like smiling_left.jpg"
        )
    facts = {
        "scored_on": who,
        "people": len(people.names),
        "swaps": count,
        "seed": seed,
        "encoder": model.spec.encoder.name,
        "second_encoder": judged_by,
    }
    return result | attributes | facts


def _identity(
    encoder: IdentityEncoder, people: People, swaps: Tensor, sources: Tensor, targets: Tensor
) -> dict[str, float | None]:
    real, swapped, labels = (
        encoder.vectors(people.batches()),
        encoder.vectors(swaps.split(BATCH)),
        people.labels,
    )
    found = nearest_person(swapped, real, labels, left_out=[sources, targets])
    return {
        "source_retrieval": share(found == labels[sources]),
        "target_leakage": share(found == labels[targets]),
        "real_retrieval": identification(real, labels),
        "source_cosine": torch.cosine_similarity(swapped, real[sources]).mean().item(),
        "target_cosine": torch.cosine_similarity(swapped, real[targets]).mean().item(),
    }


def _by_file_names(training: People, people: People, swaps: Tensor, targets: Tensor) -> dict[str, float]:
    """A classifier learns from real photos what their names say. It has never seen a swap."""
    result = {}
    for attribute in ("pose", "expression"):
        training_names, scored_names = (_named(attribute, group) for group in (training, people))
        counts = Counter(training_names)
        if len(counts) < 2 or len(counts) > len(training_names) / 4 or not counts.keys() >= set(scored_names):
            continue
        kinds, stride = sorted(counts), -(-len(training_names) // MOST_TRAINED_ON)
        pictures = training.pictures(range(0, len(training_names), stride))
        classes, truth = (
            torch.tensor(list(map(kinds.index, named))) for named in (training_names[::stride], scored_names)
        )
        classifier = train_classifier(pictures, classes, len(kinds), swaps.device)
        result[f"{attribute}_kept"] = accuracy(classifier, swaps, truth[targets])
        result[f"real_{attribute}_kept"] = accuracy(
            classifier, people.pictures(targets.tolist()), truth[targets]
        )
    return result


def _named(attribute: str, people: People) -> list[str]:
    words = (re.findall(r"[^\W\d_]+", Path(name).stem.lower()) for name in people.file_names())
    return [" ".join(word for word in own if (word in POSE_WORDS) == (attribute == "pose")) for own in words]


def _by_landmarks(
    detector: Detector, swaps: Tensor, people: People, sources: Tensor, targets: Tensor
) -> dict[str, float]:
    """Each error stands beside what a copy of the source would score."""
    real = torch.cat([detector.landmarks_in_crops(batch) for batch in people.batches()])
    swapped = torch.cat([detector.landmarks_in_crops(batch) for batch in swaps.split(BATCH)])

    def mouth_width(points: Tensor) -> Tensor:
        return (points[:, 3] - points[:, 4]).norm(dim=1) / (points[:, 0] - points[:, 1]).norm(dim=1)

    result = {}
    for kind, measure in (("yaw", yaw_of), ("mouth_width", mouth_width)):
        name = f"{detector.name.lower()}_{kind}_error"
        result[name] = (measure(swapped) - measure(real[targets])).abs().mean().item()
        result[f"{name}_of_sources"] = (measure(real[sources]) - measure(real[targets])).abs().mean().item()
    return result
