"""Whether faces keep their identity, whether invented people are distinct and new, and what they teach."""

import json
import warnings
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ganloom.errors import InputError, require_range
from ganloom.faces import scores
from ganloom.faces.arcface import quick_recogniser
from ganloom.faces.data import BATCH, People, Split, read_for_scoring
from ganloom.faces.encoder import IdentityEncoder
from ganloom.faces.pair_lists import accuracy_on, read_pair_list
from ganloom.faces.space import IdentitySpace
from ganloom.losses.similarity import ssim
from ganloom.media.pictures import as_saved
from ganloom.randomness import generator_for
from ganloom.recipes.vec2face.dataset import DatasetFolder
from ganloom.recipes.vec2face.identities import Crowded

if TYPE_CHECKING:
    from ganloom.recipes.vec2face.model import Vec2Face

IDENTITIES, PER_IDENTITY, PER_IDENTITY_TO_TEACH = 200, 4, 20
MOST_RECONSTRUCTED = 2000


def evaluate(
    model: "Vec2Face",
    data: Path,
    count: int | None,
    seed: int,
    second_encoder: str | Path | None,
    recogniser: bool,
    dataset: str | Path | None,
    pairs: str | Path | None,
    strict: bool,
) -> dict[str, Any]:
    if dataset and count is not None:
        raise InputError("--count has an effect only without --dataset. Leave it out.")
    if count is not None:
        require_range("count", count, 2)
    if pairs and not recogniser:
        raise InputError("--pairs has an effect only with --recogniser. Add that, or leave it out.")
    side, split = model.spec.side, model.spec.split
    training, people, who = read_for_scoring(data, side, split, strict, model.spec.template)
    listed = read_pair_list(Path(pairs), data, side) if pairs else None
    if training is None and model.training_data and model.training_data.exists():
        training = read_for_scoring(model.training_data, side, split)[0]
    judges = {"": model.encoder}
    if second_encoder:
        judges["second_encoder_"] = model.judge(second_encoder, people)

    result = _reconstruction(model, people, judges, seed)
    facts = {"scored_on": who, "people": len(people.names), "seed": seed, "encoder": model.spec.encoder.kind}
    with TemporaryDirectory() as temporary:
        pictures = PER_IDENTITY_TO_TEACH if recogniser else PER_IDENTITY
        if dataset is None and not _invent(model, temporary, count, pictures, seed):
            return result | {"invented_people": 0} | facts
        invented = read_for_scoring(Path(dataset or temporary), side, Split(), strict)[1]
        result |= _invented(model, invented) | _rejected_share(Path(dataset or temporary))
        if second_encoder and training is not None:
            result["second_encoder_leakage"], result["second_encoder_real_leakage"] = _leakage_under(
                judges["second_encoder_"], training, invented, people
            )
        for name, teachers in {"synthetic": invented, "real": training}.items() if recogniser else ():
            accuracy = None
            if teachers is not None:
                vectors = quick_recogniser(teachers, model.device, seed).vectors(
                    (listed or [people])[0].batches()
                )
                accuracy = (
                    accuracy_on(vectors, *listed[1:])
                    if listed
                    else scores.verification(vectors, people.labels)
                )
            result[f"verification_trained_on_{name}"] = accuracy
    return result | {"invented_people": len(invented.names)} | facts


def _invent(model: "Vec2Face", out: str, count: int | None, pictures: int, seed: int) -> bool:
    """Whether there is a set to score. Few training people leave room for few invented ones."""
    try:
        model.dataset(out, identities=count or IDENTITIES, per_identity=pictures, seed=seed)
    except Crowded as crowded:
        if count:
            raise
        warnings.warn(f"Only {crowded.fitting} invented people fit. Train on more people.", stacklevel=1)
        return crowded.fitting > 1 and _invent(model, out, crowded.fitting, pictures, seed)
    return True


def _reconstruction(
    model: "Vec2Face", people: People, judges: dict[str, IdentityEncoder], seed: int
) -> dict[str, Any]:
    chosen = torch.arange(0, len(people), -(-len(people) // MOST_RECONSTRUCTED))
    photos, labels = people.pictures(chosen.tolist()), people.labels
    faces = as_saved(model.faces(model.encoder.vectors(photos.split(BATCH)), generator_for(seed, "evaluate")))
    result: dict[str, Any] = {
        "psnr": (10 * (4 / (faces - photos).square().mean((1, 2, 3))).log10()).mean().item(),
        "ssim": torch.cat(list(map(ssim, faces.split(BATCH), photos.split(BATCH)))).mean().item(),
    }
    for prefix, judge in judges.items():
        real, drawn = judge.vectors(people.batches()), judge.vectors(faces.split(BATCH))
        found = scores.nearest_person(drawn, real, labels, left_out=[chosen])
        result[f"{prefix}identity_cosine"] = torch.cosine_similarity(drawn, real[chosen]).mean().item()
        result[f"{prefix}retrieval"] = scores.share(found == labels[chosen])
        result[f"{prefix}real_retrieval"] = scores.identification(real, labels)
    return result


def _invented(model: "Vec2Face", invented: People) -> dict[str, float | None]:
    vectors, match = model.encoder.vectors(invented.batches()), float(model.space.match)
    means = scores.person_means(vectors, invented.labels)
    to_earlier = torch.cat(
        [
            (scores.cosines(rows, means) + 1).tril(256 * block - 1).amax(1) - 1
            for block, rows in enumerate(means.split(256))
        ]
    )
    to_real = _nearest(vectors, model.people.cpu()) if len(model.people) else None
    return {
        "separability": scores.share(to_earlier < match),
        "consistency": torch.cosine_similarity(vectors, means[invented.labels]).mean().item(),
        "leakage": None if to_real is None else scores.share(to_real >= match),
        "nearest_real_cosine": None if to_real is None else to_real.max().item(),
        "match_cosine": match,
    }


def _rejected_share(dataset: Path) -> dict[str, float]:
    """What leaked before `dataset` filtered it."""
    with suppress(OSError, ValueError, LookupError, TypeError, ZeroDivisionError):  # a set from elsewhere
        totals = json.loads(DatasetFolder(dataset).manifest.read_bytes())
        return {"rejected_as_leaks": totals["rejected"] / (totals["rejected"] + totals["pictures"])}
    return {}


def _leakage_under(judge: IdentityEncoder, training: People, *groups: People) -> list[float]:
    """The share of each group's pictures that this encoder takes for a training person."""
    space = IdentitySpace(judge.spec.length)
    people = space.fit(judge.vectors(training.batches())[:, None], training.labels)
    return [scores.share(_nearest(judge.vectors(group.batches()), people) >= space.match) for group in groups]


def _nearest(vectors: Tensor, others: Tensor) -> Tensor:
    return torch.cat([scores.cosines(rows, others).amax(1) for rows in vectors.split(256)])
