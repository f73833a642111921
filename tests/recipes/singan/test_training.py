"""SinGAN's networks and losses against their published form."""

from collections import Counter
from itertools import pairwise

import pytest
import torch
from PIL import Image

import ganloom
from ganloom.config.resolve import resolve
from ganloom.config.settings import options_of
from ganloom.recipes.singan.methods.published import OBJECTIVES
from ganloom.recipes.singan.networks import PaddedCritic, PublishedCritic
from ganloom.recipes.singan.settings import SinGANSettings, SplicedSettings
from ganloom.recipes.singan.stacks import STACKS
from ganloom.recipes.singan.stacks.base import Spec
from ganloom.runs.folder import RunFolder
from ganloom.storage.archive import Archive
from ganloom.weights.state_dicts import strip_prefix
from tests.support import assert_same_state, draw_photo, final_state, metrics

SMALL = {"pyramid.min_side": 20, "model.width": 8, "steps": 12, "log.every": 1}


def levels(size, **options):
    settings = resolve(SinGANSettings, options, None, "cpu")
    return STACKS[settings.method].pyramid_type.plan(size, settings.size, settings.pyramid)


def test_the_official_pyramid():
    plan = levels((186, 248), preset="paper")
    assert [height for height, _ in plan.sizes] == [25, 33, 42, 54, 69, 88, 113, 145, 186]
    assert plan.ratio == pytest.approx(0.7781, abs=1e-4)
    assert levels((54, 96), preset="paper").sizes == [(25, 45), (31, 54), (37, 66), (45, 80), (54, 96)]


def test_the_reference_pyramid():
    sides = [25, 33, 44, 59, 79, 105, 140, 187, 249]
    assert levels((300, 400), method="reference", preset="paper").sizes == [(side, side) for side in sides]


@pytest.mark.parametrize(("photo", "finest"), [((2056, 3088), (166, 250)), ((300, 3000), (139, 1389))])
def test_the_default_pyramid_doubles_from_about_25_rows_whatever_the_shape(photo, finest):
    sizes = levels(photo).sizes
    assert sizes[-1] == finest
    assert 17 < sizes[0][0] < 36
    assert all(small == tuple(-(-side // 2) for side in large) for small, large in pairwise(sizes))


def test_too_little_time_trains_fewer_levels_and_says_so(photo, tmp_path):
    ganloom.train("singan", photo, tmp_path, preset="tiny", size=64, minutes=1e-4)
    with pytest.warns(UserWarning, match="only 2 of its 4 levels"):
        ganloom.load(tmp_path)
    assert Counter(row["stage"] for row in metrics(tmp_path)) == {"level 0": 100, "level 1": 100}
    assert "ends with 2 of its 4 stages" in (tmp_path / "log.txt").read_text()
    before = final_state(tmp_path)
    ganloom.resume(tmp_path, from_step=100)
    torch.testing.assert_close(final_state(tmp_path), before, rtol=0, atol=0)


def test_the_published_networks():
    def generators(architecture):
        spec = Spec(architecture=architecture, sizes=[(9, 9)] * 13, ratio=0.75, channels=3, width=32)
        return STACKS[architecture](spec).generators

    published = generators("published")
    assert sum(parameter.numel() for parameter in published[0].parameters()) == 29_763
    assert [published[level][0][0].out_channels for level in (3, 4, 8, 12)] == [32, 64, 128, 128]
    assert generators("reference")[12][0][0].out_channels == 256
    assert PublishedCritic(3, 32)(torch.zeros(1, 3, 25, 30)).shape == (1, 1, 15, 20)
    assert PaddedCritic(3, 32)(torch.zeros(1, 3, 25, 30)).shape == (1, 1, 25, 30)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("official", (2 * 3**0.5 - 1) ** 2),
        ("wgangp", (2 * 48**0.5 - 1) ** 2),
        ("zerogp", 48 * (2 / 16) ** 2),
        ("logistic", 12),
    ],
)
def test_penalties_of_a_critic_with_slope_2(kind, expected):
    pictures = torch.ones(2, 3, 4, 4)
    slope = torch.tensor(2.0, requires_grad=True)
    penalty = OBJECTIVES[kind].penalty(lambda x: slope * x.sum(1, keepdim=True), pictures, pictures)
    assert penalty.item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("method", [method.name for method in SinGANSettings.methods])
def test_a_level_trains_alone_and_resumes_exactly(photo, tmp_path, method):
    run = tmp_path / "run"
    model = ganloom.train("singan", photo, run, method=method, keep_every=1, **SMALL)
    last = len(model.stack.sizes) - 1
    boundary = max(row["step"] for row in metrics(run) if row["stage"] == f"level {last - 1}")
    frozen, begun, end = (
        Archive.read(RunFolder(run).checkpoint(step)).tensors for step in (boundary, boundary + 1, 12)
    )
    for network in ("recipe.model.stack.generators", "recipe.generators", "recipe.critics"):
        for level in range(last):
            torch.testing.assert_close(
                strip_prefix(f"{network}.{level}.", end),
                strip_prefix(f"{network}.{level}.", frozen),
                rtol=0,
                atol=0,
            )
        before, after = strip_prefix(f"{network}.{last}.", begun), strip_prefix(f"{network}.{last}.", end)
        assert not any(torch.equal(before[name], after[name]) for name in before if name.endswith("weight"))
    assert torch.equal(frozen["recipe.model.stack.fixed_noise"], end["recipe.model.stack.fixed_noise"])
    assert 0 < model.stack.noise_scales[last] < 1

    whole = ganloom.train("singan", photo, tmp_path / "whole", method=method, **SMALL)
    assert torch.equal(ganloom.resume(run, from_step=boundary + 1).generate(), whole.generate())
    assert_same_state(run, tmp_path / "whole")


@pytest.mark.parametrize(
    "options",
    [
        *({"method": method} for method in ("spliced", "fast", "published")),
        *({"method": "reference", "loss.kind": kind} for kind in ("zerogp", "wgangp", "lsgan")),
    ],
    ids=str,
)
def test_the_adversarial_term_alone_reaches_the_generator(photo, tmp_path, options):
    ganloom.train("singan", photo, tmp_path, loss={"reconstruction": 0}, **options, **SMALL)
    assert all(
        row["generator/gradient_norm"] > 0 == row["generator/reconstruction"] for row in metrics(tmp_path)
    )


@pytest.mark.parametrize("preset", ["tiny", "paper"])
@pytest.mark.parametrize(("size", "mode"), [((23, 61), "L"), ((120, 9), "RGB"), ((8, 8), "RGB")])
def test_any_shape_in_colour_or_grey(tmp_path, preset, size, mode):
    Image.open(draw_photo(tmp_path / "a.png", size)).convert(mode).save(tmp_path / "b.png")
    model = ganloom.train(
        "singan", tmp_path / "b.png", tmp_path / "run", preset=preset, size=max(size), **SMALL
    )
    (sample,) = model.sample()
    assert (sample.size, sample.mode) == (size, mode)


def test_fine_tuning_takes_another_photo_of_another_size(tiny_run, tmp_path):
    other = draw_photo(tmp_path / "other.png", (64, 56), seed=3)
    tuned = ganloom.train(
        "singan",
        other,
        tmp_path / "run",
        preset="tiny",
        size=64,
        steps=12,
        init_from=tiny_run,
        optim={"lr": 1e-9, "muon_lr": 1e-9},
    )
    source = ganloom.load(tiny_run)
    assert len(tuned.stack.sizes) > len(source.stack.sizes)
    for level in range(len(source.stack.sizes)):
        torch.testing.assert_close(
            tuned.stack.generator(level).state_dict(), source.stack.generator(level).state_dict()
        )


CHANGES = {
    "pyramid.min_side": 20,
    "pyramid.max_size": 36,
    "pyramid.ratio": 0.5,
    "model.width": 4,
    "critic.width": 6,
    "model.variety": 0.9,
    "model.noise": 1,
    "model.noisy_border": True,
    "loss.kind": "lsgan",
    "loss.reconstruction": 1,
    "loss.penalty": 9,
    "loss.penalty_every": 1,
    "optim.level_steps": 2,
    "optim.first_level": 1,
    "optim.growth": 2,
    "optim.muon_lr": 0,
    "optim.repeats": 2,
    "optim.lr": 1e-2,
    "optim.beta1": 0,
    "optim.beta2": 0.5,
    "optim.schedule": "constant",
    "optim.ema": 0,
    "optim.crop": 16,
    "optim.shifts": 0,
    "optim.bank": 0,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "option",
    sorted(dict(options_of(SplicedSettings)).keys() - {*dict(options_of(ganloom.Settings)), "value_range"}),
)
def test_every_option_takes_effect(photo, tiny_run, tmp_path, option):
    # Three steps per level are the twelve of the unchanged run.
    options = {"preset": "tiny", "optim.level_steps": 3, option: CHANGES[option]}
    model = ganloom.train("singan", photo, tmp_path, **options)
    assert not torch.equal(model.generate(), ganloom.load(tiny_run).generate())


def test_a_value_range_widens_the_scale_of_a_deep_photo(tmp_path):
    Image.linear_gradient("L").resize((32, 32)).convert("F").save(photo := tmp_path / "heights.tif")
    found = ganloom.check("singan", photo, preset="tiny", value_range="-100,300")
    assert "on one scale from -100 to 300" in found["summary"]
