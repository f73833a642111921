"""Whether faces keep their identity, whether invented people are distinct and new, and what they teach."""

import json
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.warnings import warn
from ganloom.faces.data.people import BATCH, People, read_everyone
from ganloom.faces.encoding import scores
from ganloom.faces.encoding.encoder import IdentityEncoder
from ganloom.faces.encoding.pair_lists import accuracy_on, read_pair_list
from ganloom.faces.encoding.space import IdentitySpace
from ganloom.losses.lpips import LPIPS
from ganloom.losses.similarity import ssim
from ganloom.media.pictures import as_saved
from ganloom.recipes.arcface.judging import judge_of, quick_recogniser, require_judge
from ganloom.recipes.vec2face.dataset import DatasetFolder, write_dataset
from ganloom.recipes.vec2face.identities import Crowded
from ganloom.recipes.vec2face.options import DatasetOptions, Evaluate
from ganloom.recipes.vec2face.rendering import Renderer

IDENTITIES, PER_IDENTITY, PER_IDENTITY_FOR_RECOGNISER = 200, 4, 20
MOST_RECONSTRUCTED = 2000


def evaluate(model: Renderer, request: Evaluate) -> dict[str, Any]:
    require_judge(request.second_encoder)
    lpips = LPIPS(request.lpips).to(model.device) if request.lpips else None
    data, count, seed, strict = request.data, request.count, request.seed, request.strict
    dataset, pairs, recogniser, side = request.dataset, request.pairs, request.recogniser, model.spec.side
    training, people, who = model.people_to_score(data, request.unseen, strict, model.spec.template)
    listed = read_pair_list(Path(pairs), people.files.path, side) if pairs else None
    given = read_everyone(Path(dataset), side, strict) if dataset else None
    real = _real_people(model, training)
    judge, judged_by = judge_of(model, request.second_encoder, training, people, seed)
    encoders = ({"second_encoder_": judge} if judge else {}) | {"": model.encoder}

    result = _reconstruction(model, people, encoders, lpips, seed)
    facts = {"scored_on": who, "people": len(people.names), "seed": seed, "encoder": model.spec.encoder.name}
    facts["second_encoder"] = judged_by
    with TemporaryDirectory() as temporary:
        pictures = PER_IDENTITY_FOR_RECOGNISER if recogniser else PER_IDENTITY
        if dataset is None and not _invent(model, real, temporary, count, pictures, seed):
            return result | _rejected_share(Path(temporary)) | {"invented_people": 0} | facts
        invented = given or read_everyone(Path(temporary), side, strict)
        result |= _invented(model, invented, real) | _rejected_share(Path(dataset or temporary))
        if judge and training is not None:
            result |= _by_judge(judge, training, invented, people)
        for name, training_set in {"synthetic": invented, "real": training}.items() if recogniser else ():
            accuracy = None
            if training_set is not None:
                vectors = quick_recogniser(training_set, model.device, seed).vectors(
                    (listed or [people])[0].batches()
                )
                accuracy = (
                    accuracy_on(vectors, *listed[1:])
                    if listed
                    else scores.verification(vectors, people.labels)
                )
            result[f"verification_trained_on_{name}"] = accuracy
    return result | {"invented_people": len(invented.names)} | facts


def _real_people(model: Renderer, training: People | None) -> Tensor:
    """A model file on its own has no vectors of them, but their photos give those again."""
    if model.people is None and training:
        return scores.person_means(model.encoder.vectors(training.batches()), training.labels)
    return model.real_people(unchecked=model.people is None)


def _invent(model: Renderer, real: Tensor, out: str, count: int | None, pictures: int, seed: int) -> bool:
    """Whether two people or more are there to score. Few may fit, and their pictures may all be rejected."""
    try:
        options = {"identities": count or IDENTITIES, "per_identity": pictures, "seed": seed}
        write_dataset(model, Path(out), DatasetOptions.of(options | {"unchecked": not len(real)}), real)
    except Crowded as crowded:
        if count:
            raise
        warn(f"Only {crowded.fitting} invented people fit. Train on more people.")
        return crowded.fitting > 1 and _invent(model, real, out, crowded.fitting, pictures, seed)
    return len({picture.parent for picture in Path(out).glob("*/*")}) > 1


def _reconstruction(
    model: Renderer, people: People, encoders: dict[str, IdentityEncoder], lpips: LPIPS | None, seed: int
) -> dict[str, Any]:
    chosen = torch.arange(0, len(people), -(-len(people) // MOST_RECONSTRUCTED))
    photos, labels = people.pictures(chosen.tolist()), people.labels
    faces = as_saved(model.faces(model.encoder.vectors(photos.split(BATCH)), generator_for(seed, "evaluate")))
    result: dict[str, Any] = {}
    for prefix, encoder in encoders.items():
        real, drawn = encoder.vectors(people.batches()), encoder.vectors(faces.split(BATCH))
        found = scores.nearest_person(drawn, real, labels, left_out=[chosen])
        result[f"{prefix}retrieval"] = scores.share(found == labels[chosen])
        result[f"{prefix}real_retrieval"] = scores.identification(real, labels)
        result[f"{prefix}identity_cosine"] = torch.cosine_similarity(drawn, real[chosen]).mean().item()
    result |= {"lpips": lpips.score(faces, photos)} if lpips else {}
    return result | {
        "psnr": (10 * (4 / (faces - photos).square().mean((1, 2, 3))).log10()).mean().item(),
        "ssim": torch.cat(list(map(ssim, faces.split(BATCH), photos.split(BATCH)))).mean().item(),
    }


def _invented(model: Renderer, invented: People, real: Tensor) -> dict[str, float | None]:
    vectors, match = model.encoder.vectors(invented.batches()), float(model.space.match)
    means = scores.person_means(vectors, invented.labels)
    to_real = _nearest(vectors, real) if len(real) else None
    return {
        "separability": _separability(means, match),
        "consistency": torch.cosine_similarity(vectors, means[invented.labels]).mean().item(),
        "leakage": None if to_real is None else scores.share(to_real >= match),
        "nearest_real_cosine": None if to_real is None else to_real.max().item(),
        "match_cosine": match,
    }


def _rejected_share(dataset: Path) -> dict[str, float]:
    """What leaked before `dataset` filtered it."""
    with suppress(OSError, ValueError, LookupError, TypeError, ZeroDivisionError):  # a set from elsewhere
        totals = json.loads(DatasetFolder(dataset).manifest.read_bytes())
        if not totals["request"].get("unchecked"):
            return {"rejected_as_leaks": totals["rejected"] / (totals["rejected"] + totals["pictures"])}
    return {}


def _by_judge(
    judge: IdentityEncoder, training: People, invented: People, strangers: People
) -> dict[str, float]:
    """`dataset` has not chosen its pictures to please this encoder."""
    space, drawn = IdentitySpace(judge.spec.length), judge.vectors(invented.batches())
    known, match = space.fit(judge.vectors(training.batches())[:, None], training.labels), float(space.match)
    return {
        "second_encoder_separability": _separability(scores.person_means(drawn, invented.labels), match),
        "second_encoder_leakage": scores.share(_nearest(drawn, known) >= match),
        "second_encoder_real_leakage": scores.share(
            _nearest(judge.vectors(strangers.batches()), known) >= match
        ),
    }


def _separability(means: Tensor, match: float) -> float:
    """The share of people who pass for no earlier one."""
    blocks = enumerate(means.split(256))
    to_earlier = [
        (scores.cosines(rows, means) + 1).tril(256 * block - 1).amax(1) - 1 for block, rows in blocks
    ]
    return scores.share(torch.cat(to_earlier) < match)


def _nearest(vectors: Tensor, others: Tensor) -> Tensor:
    return torch.cat([scores.cosines(rows, others).amax(1) for rows in vectors.split(256)])
