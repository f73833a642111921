"""Each recipe's minutes to a score, speed, memory and engine overhead. Run it on an idle machine."""

import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from statistics import median
from unittest.mock import patch

import torch
from torch.utils.data import default_collate

import ganloom
from benchmarks.measuring import drawn_data, main, peak_gflops
from benchmarks.racing import GOALS, race
from benchmarks.stepper import Stepper
from ganloom import Batch
from ganloom.engine.step import StageRunner
from ganloom.recipes import BUILT_IN

# StyleGAN2's published losses at a CPU's width, without augmentation.
NARROW = {
    "size": 32,
    "train.batch": 16,
    "model": {"channel_base": 1024, "channel_max": 128, "latent": 512, "mapping_layers": 2},
    "loss": {"path_length": 2, "mixing": 0.9, "penalty_every": 16},
    "augment.kind": "off",
}
PUBLISHED = NARROW | {"method": "published"}
REUSING_FAKES = NARROW | {"method": "adversarial", "optim": {"muon_lr": 0, "clip_fakes": 0}}


def options_for(recipe, identity_encoder):
    has_encoder = identity_encoder and recipe in ("simswap", "vec2face")
    return {"identity_encoder": identity_encoder} if has_encoder else {}


def quality(recipes, data, out, older, most, turns):
    """Minutes to a fixed score, and in brackets the score then. The last columns are those of `steps`."""
    if not data:
        sys.exit("Give --data, the folder of data sets that docs/results.md describes.")
    for recipe in (recipe for recipe in recipes if recipe in GOALS):
        minutes, (pace,) = race(recipe, data, out, older, most), steps([recipe], None, turns)
        yield {"recipe": recipe} | minutes | {n: pace[n] for n in ("of the peak", "gain over one thread")}


def steps(recipes, identity_encoder, turns):
    """Each default's longest stage: its share of the peak, and its gain from the other cores."""
    for recipe in recipes:
        with Stepper(recipe, options_for(recipe, identity_encoder)) as one:
            yield from _beside(None, "", {recipe: one}, turns)


def straightforward(turns):
    """StyleGAN2's published losses beside a plain implementation of them."""
    with Stepper("stylegan2", PUBLISHED, is_plain=True) as plain:
        ours = {
            "published": Stepper("stylegan2", PUBLISHED),
            "published, reusing fakes": Stepper("stylegan2", REUSING_FAKES),
        }
        yield from _beside(plain, "straightforward", ours, turns)


def _beside(other, other_name, ours, turns):
    """They take turns, so that a machine whose speed drifts treats them alike."""
    with ExitStack() as running:
        everyone = [*map(running.enter_context, ours.values()), *filter(None, [other])]
        rounds = [({one: one.ask("seconds") for one in everyone}, peak_gflops()) for _ in range(turns)]
        for name, one in ours.items():
            gb, gflop = one.ask("gb"), one.ask("flops") / 1e9
            row = {
                "recipe and settings": name,
                "stage": one.stage,
                "ms/step": 1000 * median(seconds[one] for seconds, _ in rounds),
                "of the peak": f"{median(gflop / seconds[one] / peak for seconds, peak in rounds):.0%}",
                "gain over one thread": median(one.ask("alone") / one.ask("seconds") for _ in range(turns)),
                "GB": gb,
            }
            if other:
                ratio = median(seconds[other] / seconds[one] for seconds, _ in rounds)
                row |= {"speed-up": ratio, "over": other_name}
            yield row


def bare_step(runner, examples, progress):
    """The least that trains these phases: no seeds, norms, checks, schedule or log."""
    size, kept, results = runner.batch, {}, {}
    chosen = examples and default_collate(
        [examples[(progress.step + n) % len(examples)] for n in range(size)]
    )
    for phase in runner.phases:
        for _ in range(phase.repeats if phase.when(progress) else 0):
            batch = Batch(chosen, size, progress, 0, size, torch.default_generator, kept)
            parameters = [parameter.requires_grad_() for parameter in runner.parameters[phase.name]]
            sum(phase.loss(batch).values()).backward(inputs=parameters)
            phase.optimizer.step()
            for parameter in parameters:
                parameter.requires_grad_(False).grad = None
            results |= {
                f"{phase.name}/{n}": value for n, value in (batch._reported | batch._gathered).items()
            }
    with torch.no_grad():
        runner.recipe.after_step(progress, results)


def overhead(recipes, identity_encoder):
    """Real runs, in which every step is also taken by a bare loop, before it or after it in turn.

    The engine's time is all that passes between one step and the next, less the bare step.
    """
    return [_overhead(recipe, options_for(recipe, identity_encoder)) for recipe in recipes]


def _overhead(recipe, options):
    step, marks = StageRunner.step, []

    def both(runner, progress, *arguments):
        began, is_bare_first = time.perf_counter(), progress.step // 2 % 2
        values = None if is_bare_first else step(runner, progress, *arguments)
        started = time.perf_counter()
        bare_step(runner, runner.loader and runner.loader.examples, progress)
        marks.append((progress.stage, began, time.perf_counter() - started))
        return values or step(runner, progress, *arguments)

    with tempfile.TemporaryDirectory() as scratch, patch.object(StageRunner, "step", both):
        data = drawn_data(recipe, Path(scratch))
        ganloom.train(recipe, data, Path(scratch) / "run", minutes=0.7, device="cpu", **options)
    pairs = [(b[1] - a[1] - a[2], a[2]) for a, b in pairwise(marks) if a[0] == b[0]]
    # Going second is a little quicker, so each four steps, two of each order, make one figure.
    fours = [pairs[start : start + 4] for start in range(0, len(pairs) - 3, 4)]
    ratio = median(sum(ours for ours, _ in four) / sum(bare for _, bare in four) for four in fours)
    return {"recipe": recipe, "steps": len(pairs), "overhead": f"{ratio - 1:.1%}"}


if __name__ == "__main__":
    main(
        __doc__,
        [quality, steps, straightforward, overhead],
        data={"type": Path},
        out={"type": Path, "default": Path("speed-results"), "help": "keeps each try's score"},
        older={"type": Path, "help": "a checkout of another commit, whose defaults run too"},
        most={"type": float, "default": 10, "help": "minutes, after which a method has not got there"},
        turns={"type": int, "default": 3},
        recipes={"nargs": "+", "default": list(BUILT_IN)},
        identity_encoder={"help": "for simswap and vec2face; by default they train their own"},
    )
