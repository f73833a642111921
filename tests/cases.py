"""The recipes, data and options that the contract is tested on. A new recipe joins by a line in DATA."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import pytest
import torch

import ganloom
from ganloom.backend.randomness import generator_for
from ganloom.faces.encoding.encoder import IdentityEncoder
from ganloom.recipes import BUILT_IN
from tests.support import (
    EXAMPLE,
    ROOT,
    TOY,
    draw_clips,
    draw_faces,
    draw_pairs,
    draw_photo,
    draw_pictures,
    metrics,
)

PLAIN = f"{ROOT / 'tests' / 'plain.py'}:Plain"
DATA = {
    "singan": lambda folder: draw_photo(folder / "photo.png"),
    "stylegan2": draw_pictures,
    "mocogan-hd": draw_clips,
    "cmcgan": draw_pairs,
    "simswap": draw_faces,
    "vec2face": draw_faces,
    "arcface": draw_faces,
    EXAMPLE: draw_pictures,
    PLAIN: draw_pictures,
    TOY: lambda folder: draw_photo(folder / "photo.png"),
}
CASES = {name.rpartition(":")[2]: (name, {}) for name in DATA}
# The methods that are no recipe's default.
OTHER_METHODS = {
    "singan-fast": ("singan", {"method": "fast"}),
    "singan-published": ("singan", {"method": "published"}),
    "singan-reference": ("singan", {"method": "reference"}),
    "stylegan2-parts": ("stylegan2", {"method": "parts"}),
    "stylegan2-blend": ("stylegan2", {"method": "blend"}),
    "stylegan2-adversarial": ("stylegan2", {"method": "adversarial"}),
    "stylegan2-published": ("stylegan2", {"method": "published"}),
    "mocogan-hd-replay": ("mocogan-hd", {"method": "replay"}),
    "mocogan-hd-trace": ("mocogan-hd", {"method": "trace"}),
    "mocogan-hd-blend": ("mocogan-hd", {"method": "blend"}),
    "mocogan-hd-adversarial": ("mocogan-hd", {"method": "adversarial"}),
    "mocogan-hd-published": ("mocogan-hd", {"method": "published", "optim.repeats": 2}),
    "cmcgan-published": ("cmcgan", {"method": "published"}),
    "simswap-vector": ("simswap", {"method": "vector"}),
    "simswap-warp-cycle": ("simswap", {"method": "warp-cycle"}),
    "simswap-published": ("simswap", {"method": "published"}),
    "vec2face-conditioned": ("vec2face", {"method": "conditioned"}),
    "vec2face-published": ("vec2face", {"method": "published"}),
    "arcface-published": ("arcface", {"method": "published"}),
}
CASES |= OTHER_METHODS
CASES["cmcgan"] = ("cmcgan", {"pairs.by_class": True})  # without which it has no energy score


def only(*names):
    return pytest.mark.parametrize("case", names, indirect=True)


# Costly tests take each recipe's default method. Those of the engine alone take one or two.
every_case = only(
    *(pytest.param(name, marks=pytest.mark.slow) if name in OTHER_METHODS else name for name in CASES)
)
each_recipe = only(*(name for name in CASES if name not in OTHER_METHODS))
built_in = only(*BUILT_IN)


@dataclass
class Case:
    recipe: str
    options: dict
    data: Path

    @cached_property
    def finished(self):
        """A run of 12 uninterrupted steps in float32, with every checkpoint. Copy it before changing it."""
        run = self.data.parent / "finished"
        self.train(run, keep_every=1)
        return run

    def train(self, out, **options):
        return ganloom.train(
            self.recipe,
            self.data,
            out,
            **{"preset": "tiny", "steps": 12, "device": "cpu"} | self.options | options,
        )

    def command(self, out, *flags):
        flags += tuple(f"--{name}={value}" for name, value in self.options.items())
        return ["train", self.recipe, self.data, "--out", out, "--preset", "tiny", "--steps", 12, *flags]

    def resume(self, run, **options):
        return ganloom.resume(run, recipe=self.recipe, **options)

    def load(self, path, device="cpu"):
        return ganloom.load(path, recipe=self.recipe, device=device)


@cache
def _case_named(name, root):
    """Once for all the files of a test session."""
    recipe, options = CASES[name]
    (root / f"case-{name}").mkdir()
    return Case(recipe, options, DATA[recipe](root / f"case-{name}"))


def outputs(model, count=1, seed=0, **options):
    """A recogniser draws nothing, so it is shown noise."""
    if not isinstance(model, IdentityEncoder):
        return model.generate(count, seed, **options)
    return model.embed(torch.rand(3, 16, 16, generator=generator_for(seed, n)) for n in range(count))


def first_step(run):
    """Without the share of four near ties that a critic gets right. The scores themselves are there."""
    return {name: value for name, value in metrics(run)[0].items() if "/" in name and "/right" not in name}


@pytest.fixture
def case(request, tmp_path_factory):
    return _case_named(request.param, tmp_path_factory.getbasetemp())


def assert_follows(run, in_float32, precision):
    ours, full = first_step(run), first_step(in_float32)
    if precision == "float16":  # an update that overflows at the first loss scale is skipped, and has no norm
        full = {name: value for name, value in full.items() if name in ours or "gradient_norm" not in name}
    assert ours == pytest.approx(full, rel=0.15, abs=0.01)  # a penalty squares bfloat16's error
    assert precision == "float32" or ours != full


class StopAt(ganloom.Callback):
    def __init__(self, step):
        self.step = step

    def on_step(self, run):
        if run.step >= self.step:
            run.stop()
