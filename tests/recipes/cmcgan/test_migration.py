import shutil
import tomllib

import pytest

import ganloom
from ganloom import migrate
from ganloom.config.files import without_record
from ganloom.config.resolve import stored_settings
from ganloom.recipes.cmcgan.settings import CMCGANSettings
from ganloom.storage.archive import Archive
from tests.support import COLOURS, ROOT

STORED = ROOT / "tests" / "fixtures" / "format-1"


def private_parts(run):
    """Whether its model has real pairs and class names. It never has file names."""
    archive = Archive.read(run / "model.safetensors")
    header = str(archive.config)
    has_pairs = any("example" in name for name in archive.tensors)
    assert "take" not in header
    return {has_pairs, *(f"'{name}" in header for name in COLOURS)}


def test_a_run_that_held_real_pairs_unasked_keeps_them_and_passes_that_to_no_new_run(pairs, tmp_path):
    old = shutil.copytree(STORED / "cmcgan", tmp_path / "old")
    untouched = shutil.copy(old / "config.toml", tmp_path / "untouched.toml")
    # As the later release rewrote it when it resumed the run.
    (resumed := tmp_path / "resumed.toml").write_text(
        untouched.read_text().replace("[pairs]\n", "[pairs]\nin_model = true\nhold_out_pattern = '*take3*'\n")
    )
    for steps in (9, 10):  # the second reads what the first has rewritten
        ganloom.resume(old, steps=steps)
        assert private_parts(old) == {True}
    assert tomllib.loads((old / "config.toml").read_text())["format_version"] == 2

    for name, options in {
        "untouched": {"config": untouched},
        "resumed": {"config": resumed},
        "rewritten": {"config": old / "config.toml"},
        "fine-tuned": {"init_from": old, "preset": "tiny"},
    }.items():
        ganloom.train("cmcgan", pairs, tmp_path / name, steps=1, **options)
        assert private_parts(tmp_path / name) == {False}


def migrated(name, section, **changes):
    table = tomllib.loads((STORED / name / "config.toml").read_text())
    table[section] |= changes
    return stored_settings(CMCGANSettings, without_record(migrate.config(table, STORED)), {})


@pytest.mark.parametrize(
    ("section", "changes"),
    [
        ("loss", {"cycle": 0.5}),
        ("loss", {"match": 1}),
        ("optim", {"ema": 0.9}),
        ("model", {"sound_encoder": "pooled"}),
        ("sound", {"noise": 0.1}),
    ],
)
def test_a_released_paper_run_keeps_its_options_and_is_not_called_published(section, changes):
    """It stepped its generators first, and aimed its paths as `matching` does."""
    settings = migrated("cmcgan-paper", section, **changes)
    assert (settings.method, settings.preset, settings.keeps_real_pairs) == ("matching", "gpu", None)
    assert dict(getattr(settings, section)).items() >= changes.items()
