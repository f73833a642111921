import shlex
import shutil
import tomllib

import pytest
import torch
from PIL import Image

import ganloom
from ganloom import InputError, migrate
from ganloom.base.nested import flatten, nest
from ganloom.config.files import without_record
from ganloom.config.resolve import resolve, stored_settings
from ganloom.recipes.mocogan_hd.settings import MoCoGANSettings
from tests.support import ROOT, metrics, run_here

STORED = ROOT / "tests" / "fixtures" / "format-1"


@pytest.mark.parametrize(
    ("flags", "method"),
    [
        ("--image-generator G --domain cross", "adversarial"),
        ("--image-generator G", "trace"),
        ("--image-generator G --trace.steps 0", "adversarial"),
        ("--image.fit.share 0", "trace"),
        ("--image.loss.gamma 1", "trace"),
        ("--trace.steps 0", "blend"),
        ("--image.fit.share 0 --trace.steps 0", "adversarial"),
        ("--method published --trace.steps 0", "published"),
    ],
)
def test_an_old_switch_is_refused_with_a_command_that_works(flags, method, clips, image_run, capsys):
    words = [image_run if word == "G" else word for word in flags.split()]
    assert run_here("check", "mocogan-hd", clips, "--preset", "tiny", *words) == 2
    command = capsys.readouterr().err.rpartition("Use: ganloom ")[2]
    assert f"--method {method}" in command
    assert run_here(*shlex.split(command)) == 0


@pytest.mark.parametrize(
    ("options", "stages", "terms"),
    [
        ({}, ["fitting", "images", "tracing", "motion"], {"trace"}),
        ({"method": "trace"}, ["images", "tracing", "motion"], {"trace"}),
        ({"method": "blend"}, ["fitting", "images", "motion"], {"sparsity"}),
        ({"method": "adversarial", "domain": "cross"}, ["motion"], {"sparsity", "matching"}),
        ({"method": "published"}, ["images", "motion"], set()),
        ({"method": "published", "domain": "cross"}, ["motion"], {"matching"}),
    ],
)
def test_each_method_has_its_stages_and_terms_and_calls_a_subclasss_losses(
    options, stages, terms, clips, image_run, tmp_path
):
    def hook(name):
        return lambda recipe, batch: (
            getattr(ganloom.MoCoGANRecipe, name)(recipe, batch) | {name: torch.ones(())}
        )

    names = [
        f"{name}_loss" for name in ("tracing", "motion", "video_critic", "pair_critic", "content_critic")
    ]
    mine = type("Mine", (ganloom.MoCoGANRecipe,), {name: hook(name) for name in names})
    given = {"image_generator": image_run} if "domain" in options else {}
    ganloom.train(mine, clips, tmp_path, preset="tiny", steps=len(stages), **options, **given)
    rows = metrics(tmp_path)
    assert [row["stage"] for row in rows] == stages
    assert {name for name in ("trace", "sparsity", "matching") if f"motion/{name}" in rows[-1]} == terms
    unused = {"pair_critic_loss" if given else "content_critic_loss"}
    unused |= set() if "tracing" in stages else {"tracing_loss"}
    assert {name.partition("/")[2] for row in rows for name in row} & set(names) == set(names) - unused


def test_a_run_too_short_for_its_stages_is_refused_and_not_given_another_method(clips, tmp_path):
    with pytest.raises(InputError, match="4 stages"):
        ganloom.train("mocogan-hd", clips, tmp_path, method="replay", preset="tiny", steps=3)


def migrated(name, changes):
    table = nest(flatten(tomllib.loads((STORED / name / "config.toml").read_text())) | changes)
    return stored_settings(MoCoGANSettings, without_record(migrate.config(table, STORED)), {})


@pytest.mark.parametrize(
    ("name", "changes", "method", "preset"),
    [
        ("coded", {"trace.steps": 0}, "blend", "cpu"),
        ("coded", {"image_generator": "given"}, "trace", "cpu"),
        ("coded", {"image_generator": "given", "domain": "cross"}, "adversarial", "cpu"),
        ("paper", {"image_generator": "given", "image.augment.kind": "diffaugment"}, "published", "paper"),
        ("paper", {"image_generator": "given", "domain": "cross", "trace.steps": 9}, "published", "paper"),
        ("paper", {"image.loss.kind": "hinge"}, "adversarial", "gpu"),
        ("paper", {"optim.window": 2}, "adversarial", "gpu"),
        ("paper", {"trace.steps": 9}, "trace", "gpu"),
        ("paper", {"trace.steps": 9, "image.fit.share": 0.2}, "replay", "gpu"),
    ],
)
def test_stored_settings_get_the_method_that_they_describe(name, changes, method, preset):
    settings = migrated(f"mocogan-hd-{name}", changes)
    assert (settings.method, settings.preset) == (method, preset)


def test_a_run_that_skipped_animations_still_does_and_a_new_one_from_its_config_does_not(clips, tmp_path):
    folder = shutil.copytree(clips, tmp_path / "clips")
    first, *later = (Image.new("RGB", (16, 16), (20 * n, 0, 0)) for n in range(12))
    first.save(folder / "extra.webp", save_all=True, append_images=later, duration=40)
    both = (
        migrated("mocogan-hd", {}),
        resolve(MoCoGANSettings, {}, STORED / "mocogan-hd" / "config.toml", "cpu"),
    )
    assert [len(ganloom.MoCoGANRecipe.read_data(folder, settings).clips) for settings in both] == [3, 4]
