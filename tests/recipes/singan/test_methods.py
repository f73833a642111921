"""Choosing one of SinGAN's methods, overriding their losses, and the settings of format 1."""

import pytest

import ganloom
from ganloom import InputError, migrate
from ganloom.base.nested import flatten, nest
from ganloom.config.files import read_toml
from ganloom.config.resolve import resolve, stored_settings
from ganloom.recipes.singan.recipe import SinGANRecipe
from ganloom.recipes.singan.settings import SinGANSettings
from tests.support import ROOT, metrics

FAST_RUN = ROOT / "tests" / "fixtures" / "format-1" / "singan"
METHODS = [method.name for method in SinGANSettings.methods]


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({"preset": "fast"}, "fast"),
        ({"preset": "reference", "loss.kind": "lsgan"}, "reference"),
        ({"model.design": "official"}, "published"),
        ({"model.design": "spliced"}, "spliced"),
        ({"method": "fast", "preset": "paper"}, "published"),
        ({"preset": "cpu", "method": "published", "loss.kind": "lsgan"}, "spliced"),
        ({"method": "reference", "optim.shifts": 4}, "spliced"),
    ],
)
def test_another_methods_option_is_refused_with_the_command_that_works(photo, options, method):
    with pytest.raises(InputError, match=f"Use: ganloom check singan .* --method {method}") as error:
        ganloom.check("singan", photo, **options)
    assert "design" not in str(error.value).partition("Use:")[2].partition("--method")[2]


def test_fine_tuning_names_the_method_that_fits_the_source(photo, tmp_path):
    with pytest.raises(InputError, match="those of --method fast"):
        ganloom.train("singan", photo, tmp_path, steps=4, init_from=FAST_RUN)
    model = ganloom.train("singan", photo, tmp_path, steps=4, init_from=FAST_RUN, method="fast")
    assert (model.spec.architecture, model.spec.width) == ("fast", 8)


class Mine(SinGANRecipe):
    @classmethod
    def read_data(cls, path, settings):
        return SinGANRecipe.read_data(path, settings)

    def generator_loss(self, batch):
        return super().generator_loss(batch) | {"mine": batch.stashed("fake").mean()}

    def critic_loss(self, batch):
        return SinGANRecipe.critic_loss(self, batch) | {"mine": batch.stashed("real").mean()}


@pytest.mark.parametrize("method", [None, *METHODS[1:]])
def test_a_subclass_adds_to_the_losses_of_any_method(photo, tmp_path, method):
    options = {"method": method} if method else {}
    model = ganloom.train(Mine, photo, tmp_path, preset="tiny", steps=4, **options)
    assert model.spec.architecture == (method or "spliced")
    terms = {"generator/mine", "generator/reconstruction", "critic/mine", "critic/adversarial"}
    assert all(terms <= row.keys() for row in metrics(tmp_path))


@pytest.mark.parametrize("kind", ["logistic", "official", "zerogp", "wgangp", "lsgan"])
@pytest.mark.parametrize(("design", "method"), [("official", "published"), ("reference", "reference")])
def test_a_stored_run_keeps_options_that_its_method_no_longer_has(design, method, kind):
    path = FAST_RUN / "config.toml"
    stored = flatten(read_toml(path)) | {"model.design": design, "loss.kind": kind, "preset": "fast"}
    table = migrate.config(nest(stored), path)
    values = {name: table[name] for name in table.keys() - {"run", "format_version"}}
    settings = stored_settings(SinGANSettings, values, {})
    assert (settings.method, settings.preset) == (method, "cpu")
    assert (settings.loss_kind, settings.variety, settings.shifts) == (kind, 0.5, 24)


@pytest.mark.parametrize(
    ("design", "expected"),
    [
        ("fast", ("fast", "logistic", 0.5, 24)),
        ("spliced", ("spliced", "logistic", 0.5, 24)),
        ("official", ("published", "official", 1, 0)),
    ],
)
def test_a_stored_config_starts_a_run_with_only_its_methods_options(tmp_path, design, expected):
    config = tmp_path / "config.toml"
    config.write_text((FAST_RUN / "config.toml").read_text().replace('"fast"', f'"{design}"'))
    settings = resolve(SinGANSettings, {}, config, "cpu")
    assert (settings.method, settings.loss_kind, settings.variety, settings.shifts) == expected
    assert (settings.optim.muon_lr, settings.optim.growth) == (0, 1)  # which that file predates
