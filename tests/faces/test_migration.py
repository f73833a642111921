"""Format 1 settings of the face recipes that no fixture has."""

from pathlib import Path

import pytest

import ganloom
from ganloom import migrate
from ganloom.base.nested import flatten, nest
from ganloom.config.files import read_toml, without_record
from ganloom.config.methods import presets_of
from ganloom.config.resolve import stored_settings

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.mark.parametrize(
    ("fixture", "changes", "method"),
    [
        ("arcface-paper", {}, "published"),
        ("arcface-paper", {"recogniser.augment": 0.5}, "augmented"),
        ("arcface-paper", {"recogniser.optimizer": "adam"}, "augmented"),
        ("simswap-warped", {"loss.schedule": "public"}, "warp-cycle"),
        ("simswap-paper", {"model.source_picture": True}, "warp-cycle"),
        ("simswap-paper", {"model.source_picture": True, "loss.schedule": "warped"}, "warp"),
        ("simswap-paper", {"preset": "paper-512", "optim.ema": 0.9}, "vector"),
        ("simswap-paper", {"own_encoder": True}, "vector"),
        ("simswap-paper", {"preset": "paper-512", "faces.mirror": True, "model.pixels": "unit"}, "published"),
        ("vec2face-paper", {"loss.adaptive": True, "model.dropout": 0}, "published"),
        ("vec2face-paper", {"model.pose": True}, "conditioned"),
        ("vec2face-paper", {"optim.sketching_examples": 8}, "conditioned"),
    ],
)
def test_any_settings_get_a_method_that_keeps_their_values(fixture, changes, method):
    file, recipe_settings = (
        FIXTURES / fixture / "config.toml",
        ganloom.describe(fixture.split("-")[0]).settings,
    )
    before = flatten(read_toml(file)) | changes
    settings = stored_settings(recipe_settings, without_record(migrate.config(nest(before), file)), {})
    assert settings.method == method
    assert settings.preset in presets_of(recipe_settings, settings.method_named(method))
    after = flatten(
        settings.model_dump(mode="json", exclude_none=True, exclude={"method", "preset", "averages_photos"})
    )
    assert after.pop("check_device") and after.pop("scales_by_type") and after.pop("faces.literal_layout")
    assert after.pop("loss.toned", 0) == 0  # which no release had
    assert after == {name: before[name] for name in after}


@pytest.mark.parametrize(("recipe", "method"), [("simswap", "vector"), ("vec2face", "conditioned")])
def test_options_that_the_first_release_lacked_stay_off(recipe, method):
    file = FIXTURES / recipe / "config.toml"
    assert "own_encoder" not in read_toml(file)
    options = flatten(migrate.config(read_toml(file), file))
    assert (options["method"], options["own_encoder"]) == (method, False)
    assert not options.get("model.expression") and not options.get("loss.leakage")
