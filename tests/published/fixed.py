"""For checking losses by hand: a real recipe, with formulas for its networks and fixed draws."""

import math
from dataclasses import dataclass

import pytest
import torch

from ganloom import Batch, Progress
from ganloom.api.options import settings_from
from ganloom.engine.recipe import build_recipe, read_data
from ganloom.recipes import find_recipe

UNIFORM, NORMAL = 0.75, 1.0  # every draw. A coin that falls at 0.75 flips nothing.


@dataclass
class FixedBatch(Batch):
    uniform: float = UNIFORM

    def rand(self, *shape):
        return torch.full((self.size, *shape), self.uniform)

    def randn(self, *shape):
        return torch.full((self.size, *shape), NORMAL)


def fixed_batch(examples=None, size=1, step=0, steps=100, uniform=UNIFORM):
    return FixedBatch(
        examples, size, Progress(0, step, steps), 0, size, torch.Generator(), {}, uniform=uniform
    )


def built(name, data, **options):
    """With the settings that `ganloom train` would give it."""
    cls = find_recipe(name)
    settings = settings_from(
        cls, {"method": "published", "preset": "cpu"} | options, None, ["train", name, data]
    )
    return build_recipe(cls, settings, read_data(cls, data, settings))


def swap_in(module, **stand_ins):
    """nn.Module would take only modules in the place of modules."""
    vars(module).update(stand_ins)


def flat(value, *shape):
    return torch.full(shape, float(value))


def softplus(x):
    return math.log(1 + math.exp(x))


def assert_terms(terms, **expected):
    assert {name: float(term.detach()) for name, term in terms.items()} == pytest.approx(
        expected, rel=1e-4, abs=1e-6
    )


def updates(phases, step=0, steps=100):
    """A step's updates in order, each with its phase's name, its optimiser, its rate and its betas."""
    progress = Progress(0, step, steps)
    return [
        (
            phase.name,
            type(phase.optimizer).__name__,
            pytest.approx((phase.schedule(progress) * group["lr"], *group["betas"])),
        )
        for phase in phases
        if phase.when(progress)
        for group in phase.optimizer.param_groups * phase.repeats
    ]
