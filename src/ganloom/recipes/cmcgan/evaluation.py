"""Scores of a CMCGAN on pairs that it never saw. `evaluate` judges the WAVs that a user would get."""

import io
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.warnings import warn
from ganloom.media.pictures import as_saved
from ganloom.media.sounds import encode_sound, loudest_part
from ganloom.metrics.classifier import NAME, accuracy, train_classifier
from ganloom.recipes.cmcgan.data.held_out import choose_held_out
from ganloom.recipes.cmcgan.data.pairs import Pairs, PairSet, Split, read_pairs
from ganloom.recipes.cmcgan.networks import Generator
from ganloom.recipes.cmcgan.splits import split_from_spec
from ganloom.recipes.cmcgan.translator import Translator

MOST_FOR_CLASSIFIER = 5000  # training examples
MOST_TESTED, MOST_NEIGHBOURS = 300, 1500  # examples, while training
BATCH = 32
LEAST_SPREAD = 1e-4  # in −1..1: one level in every 80th pixel

Labelled = tuple[Tensor, Tensor]  # content in −1..1, and its kinds


def evaluate(model: Translator, path: Path, count: int, seed: int, strict: bool) -> dict[str, Any]:
    data, scored_on = _read(model, path)
    data.warn_of_skipped(strict)
    data.require_variety(path)
    tested, rng = data.part(held_out=bool(data.split)), generator_for(seed, "evaluate")
    pictures, sounds = _subsample(tested, count)
    nets = model.generators

    def through_wav(spectrograms: Tensor) -> Tensor:
        form = data.spectrogram
        files = (io.BytesIO(encode_sound(form.to_wave(sound), form.rate)) for sound in spectrograms)
        return torch.stack([form.of(loudest_part(file, form.rate, form.samples)) for file in files])

    result: dict[str, Any] = {}
    training = (
        _subsample(data.part(held_out=False), MOST_FOR_CLASSIFIER) if data.classes else (pictures, sounds)
    )
    for source, target, generator, inputs, real, training_set in (
        ("sound", "picture", nets.to_picture, sounds, pictures, training[0]),
        ("picture", "sound", nets.to_sound, pictures, sounds, training[1]),
    ):
        first, second = (_translated(model, generator, inputs, rng) for _ in range(2))
        made = through_wav(first) if target == "sound" else first
        if data.classes:
            classifier = train_classifier(*training_set, len(data.classes), model.device)
            result[f"{source}_to_{target}_accuracy"] = accuracy(classifier, made, inputs[1])
            result[f"real_{target}_accuracy"] = accuracy(classifier, *real)
        else:
            nearest = torch.cdist(made.flatten(1), real[0].flatten(1), p=1).argmin(1)
            result[f"{source}_to_{target}_retrieval"] = float(
                (nearest == torch.arange(len(made))).double().mean()
            )
            result[f"{source}_to_{target}_rank"] = _rank(made, real[0])
        spread = _mean_pairwise_l1(*real, by_kind=bool(data.classes))
        if spread < LEAST_SPREAD:
            warn(f"The real {target}s that are scored do not vary within a class, so there is no diversity.")
            continue
        result[f"{target}_diversity"] = _mean_pairwise_l1(first, inputs[1], bool(data.classes)) / spread
        result[f"{target}_noise_diversity"] = float((first - second).abs().mean()) / spread
    result |= {
        "chance": 1 / (len(data.classes) or len(sounds[0])),
        "judge": NAME if data.classes else "the nearest real partner, by mean absolute difference",
        "scored_on": scored_on,
        "classes_judged": len(sounds[1].unique()) if data.classes else 0,
        "labels_given": model.label_count > 0,
        "sounds": len(sounds[0]),
        "pictures": len(pictures[0]),
        "seed": seed,
    }
    return result


class QuickScores:
    """For a run's log. They need no classifier and no waves, so they take a moment."""

    def __init__(self, data: PairSet) -> None:
        self.pictures, self.sounds = _subsample(data.part(held_out=True), MOST_TESTED)
        self.known = _subsample(data.part(held_out=False), MOST_NEIGHBOURS) if data.classes else None

    def of(self, model: Translator) -> dict[str, float]:
        scores, nets, rng = {}, model.generators, generator_for("scores")
        for side, (name, generator, inputs, real) in enumerate(
            (
                ("sound_to_picture", nets.to_picture, self.sounds, self.pictures),
                ("picture_to_sound", nets.to_sound, self.pictures, self.sounds),
            )
        ):
            made = _translated(model, generator, inputs, rng)
            if self.known:
                examples, kinds = self.known[side]
                nearest = torch.cdist(made.flatten(1), examples.flatten(1)).argmin(1)
                scores[f"{name}_neighbour"] = float((kinds[nearest] == inputs[1]).double().mean())
            else:
                scores[f"{name}_rank"] = _rank(made, real[0])
        return scores


@torch.no_grad()
def _translated(model: Translator, generator: Generator, inputs: Labelled, rng: torch.Generator) -> Tensor:
    parts, noise = zip(*(values.split(BATCH) for values in inputs), strict=True), model.spec.networks.latent
    draws = ((x, kinds, torch.randn(len(x), noise, generator=rng)) for x, kinds in parts)
    return torch.cat([as_saved(model.translate(generator, *draw)).cpu() for draw in draws])


def _rank(made: Tensor, partners: Tensor) -> float:
    """How often a translation is nearer to its own partner than to another's. Guessing gives a half."""
    distances = torch.cdist(made.flatten(1), partners.flatten(1))
    wins = (distances - distances.diagonal()[:, None]).sign()  # a tie is 0, as the diagonal is
    return 0.5 + float(wins.sum()) / (2 * max(len(made) * (len(made) - 1), 1))


def _read(model: Translator, path: Path) -> tuple[PairSet, str]:
    spec, form = model.spec, model.spec.spectrogram
    sound: dict[str, Any] = form.model_dump(exclude={"samples"}) | {"seconds": form.samples / form.rate}
    pairing = spec.pairs.model_dump(include={"by_class", "merge_labels", "literal_layout"})
    data = read_pairs(
        path,
        spec.picture[1:],
        channels=spec.picture[0],
        cache_bytes=0,
        value_scale=spec.value_scale,
        **pairing,
        **sound,
    )
    if model.label_count:
        model.require_classes(data.classes, path)
    data.split = split_from_spec(spec, data) or Split()
    unseen = data.part(held_out=True)
    if unseen.pictures and unseen.sounds:
        return data, f"the {'ends of videos' if data.split.ends else 'recordings'} that training held out"
    data.split = Split(choose_held_out(data, 0.2, None))
    return data, f"{'a part' if data.split else 'all'} of the data, which training may have seen"


def _subsample(pairs: Pairs, most: int) -> tuple[Labelled, Labelled]:
    """Pictures and sounds, evenly spread. Where pairs are fixed, the two lists stay aligned."""
    data, found = pairs.data, []
    for indices, items, read in (
        (pairs.pictures, data.layout.pictures, data.picture),
        (pairs.sounds, data.layout.sounds, data.sounds.__getitem__),
    ):
        chosen = [
            indices[n * len(indices) // min(most, len(indices))] for n in range(min(most, len(indices)))
        ]
        kinds = torch.tensor([pairs.kind(items[n]) for n in chosen])
        found.append((torch.stack(list(map(read, chosen))) / 127.5 - 1, kinds))
    return found[0], found[1]


def _mean_pairwise_l1(content: Tensor, kinds: Tensor, by_kind: bool) -> float:
    """The mean absolute difference between two examples: of one class, where any class has two."""
    groups = [content[kinds == kind] for kind in kinds.unique()] if by_kind else []
    distances = torch.cat([torch.pdist(group.flatten(1), p=1) for group in groups] or [torch.zeros(0)])
    distances = distances if len(distances) else torch.pdist(content.flatten(1), p=1)
    return float(distances.mean().nan_to_num()) / content[0].numel()
