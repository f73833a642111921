"""Checks the rule by which the `gpu` presets' learning rates follow from the `cpu` presets'.

The rule: rates fall with the square root of the width, which keeps the largest singular value of Muon's
update the same, and stay as they are for another batch. It holds if the rule's rates do about as well as half
and twice those, at each width and batch.
"""

import json
import math
from pathlib import Path

import torch

import ganloom
from benchmarks.measuring import main
from benchmarks.racing import GOALS
from ganloom.config.resolve import resolve
from ganloom.recipes import find_recipe

# Each recipe's steps, and the options that halve its width.
RUNS = {
    "singan": (600, {"model.width": 48}),
    "stylegan2": (160, {"model.channel_base": 512, "model.channel_max": 64}),
    "mocogan-hd": (800, {"model.hidden": 64, "model.state": 96, "model.bases": 48}),
    "cmcgan": (100, {"model.width": 8}),
    "simswap": (250, {"model.widths": (8, 16, 32, 48)}),
    "vec2face": (150, {"model.sharpener": (16, 32, 48)}),
}
EQUALISED = {"stylegan2", "mocogan-hd"}  # whose layers divide by that square root themselves
FACTORS = (0.5, 1, 2)


def rates(recipes, data, out, shapes):
    torch.set_num_threads(1)
    for recipe in recipes:
        usual = resolve(find_recipe(recipe).settings_type, {}, None, "cpu")
        changes = {
            "cpu preset": ({}, 1),
            "half width": (RUNS[recipe][1], 1 if recipe in EQUALISED else math.sqrt(2)),
            "half batch": ({"train.batch": usual.train.batch // 2}, 1),
        }
        for shape in shapes:
            options, rule = changes[shape]
            row = {"recipe": recipe, "score": GOALS[recipe].score, "shape": shape}
            for factor in FACTORS:
                lrs = {f"optim.{n}": getattr(usual.optim, n) * rule * factor for n in ("lr", "muon_lr")}
                row[f"{factor} times the rule"] = _score(
                    recipe, data, out, f"{shape} {factor}", options | lrs
                )
            yield row


def _score(recipe, data, out, name, options):
    goal = GOALS[recipe]
    task = goal.task(data, out / recipe)

    def train(folder):
        given = task.options(goal.entry) | options | {"steps": RUNS[recipe][0], "train.threads": 1}
        model = ganloom.train(recipe, task.data(goal.entry), folder, device="cpu", **given)
        (folder / "scores.json").write_text(json.dumps(task.scores(model, goal.entry)[0]))

    return json.loads((task.made(name, train) / "scores.json").read_text())[goal.score]


if __name__ == "__main__":
    shapes = ["cpu preset", "half width", "half batch"]
    main(
        __doc__,
        [rates],
        data={"type": Path, "required": True, "help": "the folder that docs/results.md describes"},
        out={"type": Path, "default": Path("rate-results")},
        recipes={"nargs": "+", "default": list(RUNS)},
        shapes={"nargs": "+", "choices": shapes, "default": shapes},
    )
