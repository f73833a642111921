"""--init-from reads the data as its source did."""

import pytest

import ganloom
from ganloom.base.nested import flatten
from ganloom.config.methods import every_option
from ganloom.recipes import BUILT_IN
from ganloom.runs.record import Record
from tests.support import draw_pictures


@pytest.mark.parametrize("source", [".", "model.safetensors"])
def test_it_keeps_the_sources_data_options_unless_others_are_given(source, tmp_path):
    data, short = draw_pictures(tmp_path), {"method": "adversarial", "preset": "tiny", "steps": 1}
    pictures = {"mirror": True, "hold_out": 0.3, "tile": "8x8", "cache_mb": 7}
    ganloom.train("stylegan2", data, tmp_path / "a", pictures=pictures, **short)
    options = short | {"init_from": tmp_path / "a" / source, "pictures.hold_out": 0.2}
    ganloom.train("stylegan2", data, tmp_path / "b", **options)
    kept = flatten(Record.read(tmp_path / "b" / "config.toml").settings)
    assert [kept[f"pictures.{name}"] for name in pictures] == [True, 0.2, "8x8", 1024]


@pytest.mark.parametrize("recipe", BUILT_IN)
def test_every_recipe_that_mirrors_keeps_that(recipe):
    settings = BUILT_IN[recipe].settings
    options = every_option(settings).keys()
    assert {name for name in options if name.endswith(".mirror")} <= {*settings.data_options} <= options
