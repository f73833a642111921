"""Settings of format 1 that no stored run has."""

import shutil
import tomllib

import pytest
import tomli_w

import ganloom
from ganloom import migrate
from ganloom.base.nested import flatten, nest
from ganloom.config.resolve import resolve, stored_settings
from ganloom.migrate import stylegan2
from ganloom.recipes.stylegan2.reading import read_as_trained, split_as_trained
from ganloom.recipes.stylegan2.settings import StyleGAN2Settings
from ganloom.recipes.stylegan2.spec import Spec
from tests.support import ROOT, draw_pictures

RUNS = ROOT / "tests" / "fixtures" / "format-1"


def stored(run, changes):
    return nest(flatten(tomllib.loads((RUNS / run / "config.toml").read_text())) | changes)


def resumed(run, changes):
    table = migrate.config(stored(run, changes), RUNS)
    del table["run"], table["format_version"]
    return stored_settings(StyleGAN2Settings, table, {})


@pytest.mark.parametrize(
    ("run", "changes", "method", "preset"),
    [
        ("stylegan2-paper", {}, "published", "paper"),
        ("stylegan2-paper", {"augment.kind": "off", "preset": "cpu"}, "published", "cpu"),
        ("stylegan2-paper", {"augment.kind": "diffaugment"}, "adversarial", "gpu"),
        ("stylegan2-paper", {"loss.kind": "hinge"}, "adversarial", "gpu"),
        ("stylegan2-paper", {"optim.reuse_fakes": True}, "adversarial", "gpu"),
        ("stylegan2-paper", {"model.output_scale": 0.5}, "adversarial", "gpu"),
        ("stylegan2-paper", {"fit.share": 0.5, "augment.kind": "off"}, "blend", "gpu"),
        ("stylegan2-fitted", {"preset": "tiny"}, "blend", "tiny"),
    ],
)
def test_settings_go_to_a_method_that_has_all_that_took_effect(run, changes, method, preset):
    settings = resumed(run, changes)
    assert (settings.method, settings.preset) == (method, preset)
    before, now = flatten(stored(run, changes)), flatten(settings.model_dump(exclude_none=True))
    changed = {name for name in now if now[name] != before.get(name)}
    assert changed <= {
        "method",
        "preset",
        "pictures.literal_layout",
        "scales_by_type",
        "check_device",
        "model.channel_min",  # whose 1 was fixed
        "pictures.labels_from",
        "pictures.plain_split",
        "pictures.early_stopping",  # which a plain split turns off
        "pictures.smallest_class",  # which only new runs ask
    }


def test_an_unused_projected_critic_still_asks_for_colour():
    assert resumed("stylegan2-fitted", {"critic.kind": "projected"}).pictures.channels == 3


@pytest.mark.parametrize("tables", [False, True])
@pytest.mark.parametrize("merges", [False, True])
def test_a_run_resumes_with_the_classes_that_it_began_with(tables, merges):
    settings = resumed("stylegan2-fitted", {"pictures.label_tables": tables, "pictures.merge_labels": merges})
    assert settings.pictures.labelling() == {
        "labels_from": "auto" if tables else "folders",
        "label_column": None,
        "merge_labels": merges,
        "literal_layout": True,
    }


def test_the_earliest_runs_go_by_folders_but_a_new_run_of_their_config_does_not(tmp_path):
    data = draw_pictures(tmp_path)
    rows = (f"{file.relative_to(data)},{file.stem < '3'}" for file in data.glob("*/*.png"))
    (data / "metadata.csv").write_text("\n".join(["file_name,label", *rows]))
    labelled = {"pictures.labels": True}
    (tmp_path / "old.toml").write_text(tomli_w.dumps(stored("stylegan2", labelled)))
    new = resolve(StyleGAN2Settings, {}, tmp_path / "old.toml", "cpu")
    assert new.pictures.merge_labels and not new.pictures.keeps_spellings
    read = ganloom.StyleGAN2Recipe.read_data
    assert read(data, new).classes == ["False", "True"]
    assert read(data, resumed("stylegan2", labelled)).classes == ["even", "odd"]


def test_only_the_earliest_models_read_their_data_by_folders():
    arch = {"height": 8, "width": 8, "channels": 3, "widths": [4, 4]}
    old, new = Spec(**stylegan2.spec({"shape": arch})), Spec(arch=arch)
    assert (old.labels_from, old.merge_labels, old.literal_layout) == ("folders", False, True)
    assert (new.labels_from, new.merge_labels, new.literal_layout) == ("auto", True, False)


@pytest.mark.parametrize(
    ("table", "classes"),
    [
        ("file_name,diagnosis\ntrain/even/0.png,a", ["train", "val"]),
        ("sep=;\nfile_name;label\ntrain/even/0.png;a", ["train", "val"]),
        ('file_name,label,text\ntrain/even/0.png,a,\nval/even/0.png,b,"big\nval/odd/1.png,c,', ["a", "b"]),
    ],
)
@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_run_whose_data_was_misread_goes_on_as_it_began(tmp_path, table, classes):
    data = tmp_path / "set"
    for split in ("train", "val"):
        shutil.copytree(draw_pictures(tmp_path / split), data / split)
    (data / "metadata.csv").write_text(table)
    changes = {"pictures.labels": True, "pictures.label_tables": True}
    found = ganloom.StyleGAN2Recipe.read_data(data, resumed("stylegan2", changes))
    assert found.classes == classes and "val/even/0.png" in found.names
    arch = {"height": 8, "width": 8, "channels": 3, "widths": [4, 4], "classes": 2}
    spec = stylegan2.spec({"shape": arch, "label_tables": True, "fingerprint": found.fingerprint})
    training, held_out = split_as_trained(Spec(**spec), read_as_trained(Spec(**spec), data))
    assert (training.classes, training.fingerprint, len(held_out)) == (classes, found.fingerprint, 0)


def test_a_stored_run_keeps_the_split_that_it_began_with(tmp_path):
    data = draw_pictures(tmp_path, 12)
    found = ganloom.StyleGAN2Recipe.read_data(data, resumed("stylegan2", {"pictures.hold_out": 0.25}))
    assert len(found) == 9 and found.fingerprint.endswith("-without-0.25")
    arch = {"height": 8, "width": 8, "channels": 3, "widths": [4, 4]}
    spec = Spec(**stylegan2.spec({"shape": arch, "hold_out": 0.25, "fingerprint": found.fingerprint}))
    assert split_as_trained(spec, read_as_trained(spec, data))[1].names == found.unseen.names


def test_the_reconstruction_loss_keeps_its_curve():
    row = migrate.metrics(stored("stylegan2-fitted", {}))({"fitting/redrawing": 1, "generator/redrawing": 2})
    assert row == {"fitting/reconstruction": 1, "generator/reconstruction": 2}
