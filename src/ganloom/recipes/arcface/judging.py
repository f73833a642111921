"""Recognisers that score the other face recipes."""

from pathlib import Path

import torch

from ganloom.backend.randomness import derive_seed, preserved_random_state
from ganloom.base.errors import InputError
from ganloom.base.progress import current_sink
from ganloom.base.warnings import warn
from ganloom.config.resolve import resolve
from ganloom.engine.distributed import World
from ganloom.engine.recipe import Progress, build_recipe
from ganloom.engine.step import StageRunner
from ganloom.faces.data.people import FaceSet, People
from ganloom.faces.encoding.encoder import IdentityEncoder
from ganloom.faces.model import FaceModel
from ganloom.recipes.arcface.recipe import ArcFaceRecipe
from ganloom.recipes.arcface.settings import ArcFaceSettings
from ganloom.weights.hub import located
from ganloom.weights.state_dicts import checksum_of

JUDGES_EPOCHS = 100  # at most; a few photos need few steps


def require_judge(given: str | Path | None) -> None:
    """Before the data is read, which `judge_of` needs."""
    if given and given != "none" and not located(given).exists():
        raise InputError(f"The identity encoder {given} does not exist. Check --second-encoder.")


def judge_of(
    model: FaceModel, given: str | Path | None, training: People | None, people: People, seed: int
) -> tuple[IdentityEncoder | None, str]:
    """An encoder that `model` was not trained to please, centred on `people`, and where it is from."""
    if given == "none":
        return None, "none"
    if given:
        judge = model.second_encoder(given, people)
        seen, own = ({checksum_of(part.network) for part in e.members()} for e in (model.encoder, judge))
        if seen & own:
            warn(
                f"The model was trained with {given} or a part of it, which therefore flatters it. "
                "Give another --second-encoder, or leave that out to have one trained."
            )
        return judge, f"a given {judge.spec.name}"
    # From the run's own seed, it would be the twin of the run's own encoder.
    judge = quick_recogniser(
        training or people, model.device, derive_seed(seed, "judge") % 2**31, JUDGES_EPOCHS
    )
    judge.centre += judge.vectors(people.batches()).mean(0).to(model.device)
    return judge, f"a new arcface, trained on the {'training' if training else 'scored'} people"


def quick_recogniser(
    people: People, device: torch.device, seed: int, most_epochs: int | None = None
) -> IdentityEncoder:
    """As `ganloom train arcface` would train it on all of `people`, but leaving no files.

    With `most_epochs` it is the small one on any device, so that it takes minutes.
    """
    preset, side = "cpu" if device.type == "cpu" or most_epochs else "gpu", people.files.shape[1]
    settings = resolve(ArcFaceSettings, {"size": side, "seed": seed}, None, preset)
    data = FaceSet(summary="", fingerprint="", training=people, held_out=People.of(people.files, {}))
    recipe = build_recipe(ArcFaceRecipe, settings, data).to(device)
    steps = recipe.stages()[0].steps
    if most_epochs:
        steps = min(steps, -(-most_epochs * len(people) // settings.train.batch))
    with preserved_random_state(device), torch.enable_grad():
        runner, task = (
            StageRunner(recipe, 0, World(), device),
            f"training a recogniser on {len(people.names)} people",
        )
        for step in current_sink().track(range(steps), steps, task):
            runner.step(Progress(0, step, steps))
    assert isinstance(recipe.model, IdentityEncoder)
    return recipe.model.eval()
