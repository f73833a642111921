"""--method chooses how a recipe trains, and nothing else does."""

import json
import shlex
from typing import ClassVar

import pytest

import ganloom
from ganloom import InputError, migrate
from ganloom.base.nested import flatten
from ganloom.config.defaults import shown, shown_defaults
from ganloom.config.files import read_toml
from ganloom.config.methods import every_option, owners_of, presets_of, settings_of
from ganloom.config.resolve import resolve
from ganloom.recipes import BUILT_IN, find_recipe
from tests.cases import DATA
from tests.support import EXAMPLE, ROOT, assert_same_state, draw_pictures, metrics, run_here

METHODS = [(info.settings, method) for info in BUILT_IN.values() for method in info.settings.methods]
every_method = pytest.mark.parametrize(
    ("recipe", "method"), METHODS, ids=[f"{recipe.__name__}-{method.name}" for recipe, method in METHODS]
)


def method_of(run):
    return json.loads((run / "status.json").read_text())["method"]


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_paper_preset_means_the_published_method_and_no_other(name):
    recipe = BUILT_IN[name].settings
    default = recipe.methods[0].name
    assert default != "published"
    assert {resolve(recipe, {}, None, preset).method for preset in ("tiny", "cpu", "gpu")} == {default}
    assert resolve(recipe, {"preset": "paper"}, None, "cpu").method == "published"
    with pytest.raises(InputError, match="paper belongs to the method published"):
        resolve(recipe, {"preset": "paper", "method": default}, None, "cpu")


@every_method
def test_presets_hold_only_sizes_and_lengths(recipe, method):
    """The precision and the backbone are sizes too, and a recogniser's batch norms need a large batch."""
    presets = presets_of(recipe, method)
    assert presets.keys() >= {"tiny", "cpu", "gpu"}
    for values in presets.values():
        assert values.keys() <= settings_of(recipe, method).defaults().keys()
        choices = [name for name, value in values.items() if isinstance(value, str | bool)]
        assert [
            name for name in choices if not name.endswith(("precision", "backbone", "recogniser.batch_norm"))
        ] == []


@every_method
def test_the_default_that_is_shown_is_the_one_that_runs(recipe, method):
    cpu, gpu = (
        flatten(resolve(recipe, {"method": method.name}, None, preset).model_dump())
        for preset in ("cpu", "gpu")
    )
    for name in cpu.keys() & every_option(recipe).keys() - {"method", "preset"}:
        runs = "/".join(dict.fromkeys([shown(cpu[name]), shown(gpu[name])]))
        groups = [group.rpartition(": ") for group in shown_defaults(recipe, name).split("; ")]
        (text,) = (text for names, _, text in groups if not names or method.name in names.split(", "))
        assert (text or "none") == runs, name


@every_method
def test_every_option_of_another_method_is_refused_with_its_owner(recipe, method):
    for name in every_option(recipe):
        if (owners := owners_of(recipe, name)) and method.name not in owners:
            with pytest.raises(InputError, match=f"--method {owners[0]}"):
                resolve(recipe, {"method": method.name, name: "1"}, None, "cpu")


@pytest.mark.parametrize(
    ("recipe", "flags", "method"),
    [
        ("stylegan2", "--loss.kind logistic", "adversarial"),
        ("stylegan2", "--fit.share 0", "adversarial"),
        ("singan", "--model.design official", "published"),
        ("singan", "--model.design official --loss.kind official", "published"),
        ("stylegan2", "--fit.share 0 --fit.weight 2", "adversarial"),
        ("mocogan-hd", "--trace.steps 0", "blend"),
    ],
)
def test_a_refusal_gives_the_command_that_works(recipe, flags, method, tmp_path, capsys):
    data, run = DATA[recipe](tmp_path), tmp_path / "my run"
    assert run_here("train", recipe, data, "--out", run, "--preset=tiny", "--steps=4", *flags.split()) == 2
    assert not run.exists()
    assert run_here(*shlex.split(capsys.readouterr().err.partition("Use: ganloom ")[2])) == 0
    assert method_of(run) == method


def test_a_written_file_names_its_method(tmp_path):
    recipe, config = BUILT_IN["stylegan2"].settings, tmp_path / "mine.toml"
    config.write_text('method = "adversarial"\n[loss]\nkind = "hinge"\n[optim]\nrate = 0.1')
    settings = resolve(recipe, {}, config, "cpu")
    assert (settings.method, settings.loss.kind, settings.optim.lr) == ("adversarial", "hinge", 0.1)
    config.write_text("[fit]\nshare = 0.0")
    with pytest.raises(InputError, match=r'mine\.toml describes a method\. Write method = "adversarial"'):
        resolve(recipe, {}, config, "cpu")
    with pytest.raises(InputError, match="Did you mean blend"):
        resolve(recipe, {"method": "blnd"}, None, "cpu")


def test_all_that_tells_of_a_run_names_its_method(tmp_path, capsys):
    run, method = tmp_path / "run", BUILT_IN["stylegan2"].settings.methods[0]
    ganloom.train("stylegan2", draw_pictures(tmp_path), run, preset="tiny", steps=2)
    assert capsys.readouterr().out.startswith("Method: autoencoder.")
    ganloom.resume(run, steps=3)
    assert capsys.readouterr().out.startswith("Method: autoencoder.")
    assert method_of(run) == "autoencoder"
    compared = ganloom.run_tool("compare", runs=[run])
    texts = [(run / name).read_text() for name in ("report.html", "README.md", "status.json")]
    for text in (*texts, (run / "log.txt").read_text().splitlines()[0], compared.summary):
        assert "autoencoder" in text and method.paper[:10] in text and method.departures[0][:10] in text


def test_a_runs_config_repeats_it(tmp_path):
    data = draw_pictures(tmp_path)
    ganloom.train("stylegan2", data, tmp_path / "a", method="published", preset="tiny", steps=2)
    ganloom.train("stylegan2", data, tmp_path / "b", config=tmp_path / "a" / "config.toml")
    assert method_of(tmp_path / "b") == "published"
    assert_same_state(tmp_path / "a", tmp_path / "b")


@pytest.mark.parametrize("method", ["adversarial", "published"])
def test_a_subclass_has_its_own_options_beside_each_methods(method, tmp_path):
    class Options(ganloom.StyleGAN2Recipe.settings_type):
        presets: ClassVar = {"tiny": {"weight": 3}}
        weight: float = 1

        @property
        def doubled(self):
            return 2 * self.weight

    class Mine(ganloom.StyleGAN2Recipe):
        settings_type = Options

        def generator_loss(self, batch):
            return super().generator_loss(batch) | {"mine": batch.rand().new_tensor(self.settings.doubled)}

    data, run = draw_pictures(tmp_path), tmp_path / "run"
    named = {"method": method} if method == "published" else {}
    ganloom.train(Mine, data, run, preset="tiny", steps=1, **named)
    ganloom.resume(run, steps=2, recipe=Mine)
    assert (method_of(run), metrics(run)[-1]["generator/mine"]) == (method, 6)
    assert "Mine overrides" in (run / "log.txt").read_text().splitlines()[0]
    assert "Departures: " in ganloom.run_tool("compare", runs=[run]).summary
    with pytest.raises(InputError, match=r"blend would bypass the code of Mine.*--method adversarial"):
        ganloom.check(Mine, data, method="blend")


def test_a_subclasss_option_called_method_is_kept_under_another_name(tmp_path):
    stored = read_toml(ROOT / "tests" / "fixtures" / "format-1" / "stylegan2" / "config.toml")
    current = migrate.config(stored | {"method": "l2"}, tmp_path)
    assert (current["method"], current["own_method"]) == ("adversarial", "l2")

    class Options(ganloom.StyleGAN2Recipe.settings_type):
        method: str = "l1"

    with pytest.raises(InputError, match="Call it own_method"):
        resolve(Options, {}, None, "cpu")


def test_the_stored_config_of_a_users_own_recipe_starts_a_new_run(tmp_path):
    (config := tmp_path / "config.toml").write_text('format_version = 1\nwidth = 5\n[run]\nrecipe = "a.py:A"')
    settings = resolve(ganloom.describe(EXAMPLE).settings, {}, config, "cpu")
    assert (settings.width, settings.scales_by_type) == (5, None)


def test_a_recipe_without_methods_has_no_such_option(tmp_path):
    with pytest.raises(InputError, match="Unknown option method"):
        ganloom.check(EXAMPLE, draw_pictures(tmp_path), method="published")


@pytest.mark.parametrize(
    ("recipe", "width_of"),
    [
        ("singan", lambda model: model.width),
        ("cmcgan", lambda model: model.width),
        ("simswap", lambda model: model.widths[-1]),
        ("vec2face", lambda model: model.components),
        *((recipe, lambda model: 1) for recipe in ("stylegan2", "mocogan-hd")),  # their layers are equalised
    ],
)
def test_a_gpu_presets_rates_are_the_cpus_over_the_root_of_the_widening(recipe, width_of):
    cpu, gpu = (resolve(find_recipe(recipe).settings_type, {}, None, preset) for preset in ("cpu", "gpu"))
    root = (width_of(gpu.model) / width_of(cpu.model)) ** 0.5
    expected = pytest.approx((cpu.optim.lr / root, cpu.optim.muon_lr / root), rel=0.05)
    assert (gpu.optim.lr, gpu.optim.muon_lr) == expected
