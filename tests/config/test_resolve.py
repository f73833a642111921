import pytest

from ganloom import InputError
from ganloom.config.resolve import resolve
from ganloom.recipes.singan.settings import SinGANSettings


def settings(options, config=None):
    return resolve(SinGANSettings, options, config, default_preset="cpu")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flags_beat_the_file_which_beats_the_preset(tmp_path, encoding):
    config = tmp_path / "mine.toml"
    config.write_text('preset = "paper"\nsteps = 50\n[optim]\nrate = 0.1\nlevel-steps = 7\n', encoding)
    resolved = settings({"optim.rate": "0.2", "minutes": 3}, config)
    assert (resolved.optim.rate, resolved.optim.level_steps, resolved.optim.updates) == (0.2, 7, 3)
    assert (resolved.steps, resolved.minutes) == (None, 3)
    assert settings({"preset": "tiny"}, config).optim.updates == 1


def test_a_runs_own_config_can_start_another(tiny_run):
    assert settings({}, tiny_run / "config.toml") == settings(
        {"preset": "tiny", "steps": 12, "keep_every": 4, "device": "cpu"}
    )


@pytest.mark.parametrize("preset", SinGANSettings.presets)
def test_every_preset_is_valid(preset):
    assert settings({"preset": preset}).preset == preset


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optim": {"rte": 1}}, r"Unknown option optim\.rte\. Did you mean optim\.rate"),
        ({"optim": 3}, "Unknown option optim"),
        ({"steps": 0}, "steps cannot be 0"),
        ({"minutes": "nan"}, "minutes cannot be"),
        ({"steps": 5, "minutes": 1}, "steps and minutes"),
        ({"preset": "huge"}, "Unknown preset huge"),
        ({"train": {"batch": 3, "microbatch": 2}}, "must divide"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        settings(options)


@pytest.mark.parametrize("text", ["sede = 1", "seed = -1", "seed = ", "[loss]\nkind = 'mine'"])
def test_a_bad_file_is_named(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=r"mine\.toml"):
        settings({}, tmp_path / "mine.toml")
