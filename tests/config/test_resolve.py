import random
from contextlib import suppress

import pytest

from ganloom import InputError
from ganloom.config.files import read_toml
from ganloom.config.resolve import resolve
from ganloom.config.settings import options_of
from ganloom.recipes.singan.settings import SinGANSettings
from ganloom.recipes.vec2face.settings import Vec2FaceSettings
from tests.media.damage import damaged


def settings(options, config=None):
    return resolve(SinGANSettings, options, config, default_preset="cpu")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flags_beat_the_file_which_beats_the_preset(tmp_path, encoding):
    config = tmp_path / "mine.toml"
    config.write_text('preset = "paper"\nsteps = 50\n[optim]\nlr = 0.1\nlevel-steps = 7\n', encoding)
    resolved = settings({"optim.lr": "0.2", "minutes": 3}, config)
    assert (resolved.optim.lr, resolved.optim.level_steps, resolved.optim.repeats) == (0.2, 7, 3)
    assert (resolved.steps, resolved.minutes) == (None, 3)
    assert settings({"preset": "tiny"}, config).optim.repeats == 1


def test_a_runs_config_keeps_what_was_unset_and_frees_a_microbatch_that_was_derived(tmp_path):
    (config := tmp_path / "config.toml").write_text(
        'preset = "cpu"\n[train]\nbatch = 8\nmicrobatch = 8\n[run]'
    )
    train = resolve(Vec2FaceSettings, {"train.batch": 4}, config, "cpu").train
    assert (train.batch, train.microbatch, train.clip) == (4, None, None)


@pytest.mark.parametrize(
    "options", [{"size": 64, "pyramid.max_size": 99}, {"steps": 9, "optim.level_steps": 9}]
)
def test_an_option_that_another_overrides_is_refused(options):
    with pytest.raises(InputError, match=f"{list(options)[1]} has an effect only without"):
        settings(options)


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
        ({"optim": {"lrr": 1}}, r"Unknown option optim\.lrr\. Did you mean optim\.lr"),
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


@pytest.mark.parametrize("seed", range(20))
def test_a_file_means_the_same_however_it_was_typed(tmp_path, seed):
    rng = random.Random(seed)
    options = {"seed": rng.randrange(99), "optim.lr": rng.random(), "optim.level_steps": 7}
    lines = ["# größe"]
    for name, value in rng.sample(list(options.items()), 3):
        space, quote = rng.choice(["", " ", "\t", "\xa0"]), rng.choice(["", '"'])
        lines.append(f"{space}{name.replace('_', rng.choice('-_'))}{space}={space}{quote}{value}{quote}")
    text = rng.choice(["\n", "\r\n", "\r"]).join(lines)
    (tmp_path / "a.toml").write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
    assert settings({}, tmp_path / "a.toml") == settings(options)


def test_a_value_keeps_its_spaces_and_a_bad_line_is_shown(tmp_path):
    (path := tmp_path / "a.toml").write_text('a = "b\xa0=\xa0c"', "utf-8")
    assert read_toml(path) == {"a": "b\xa0=\xa0c"}
    path.write_text("seed = 1\n```\n")
    with pytest.raises(InputError, match="the line '```'"):
        read_toml(path)


def test_any_value_of_any_option_is_taken_or_refused(tmp_path):
    rng, names = random.Random(0), [name for name, _ in options_of(SinGANSettings)]
    values = ["0", "-1", "1.5", "nan", "inf", "true", '""', '"x"', "[]", "[1, 2]", "{a = 1}", "2020-01-01"]
    values += ["9" * 5000, "[" * 2000]
    for _ in range(300):
        (tmp_path / "a.toml").write_text(
            "".join(f"{n} = {rng.choice(values)}\n" for n in rng.sample(names, 2))
        )
        with suppress(InputError):
            settings({}, tmp_path / "a.toml")


def test_a_damaged_file_is_taken_or_refused(tmp_path):
    for content in damaged(b'preset = "tiny"\nsteps = 50\n[optim]\nlr = 0.1\n', 0, 200):
        (tmp_path / "a.toml").write_bytes(content)
        with suppress(InputError):
            settings({}, tmp_path / "a.toml")
