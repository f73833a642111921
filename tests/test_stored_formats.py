"""What a release stored must open and resume in every later one. Never change a folder in fixtures.

`python -m tests.test_stored_formats` adds the folder of a new format version.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import ganloom
from ganloom.aliases import with_current_keys
from ganloom.recipes import BUILT_IN
from ganloom.runs.record import Record
from ganloom.storage.folder import RunFolder
from ganloom.version import FORMAT_VERSION
from tests.cases import DATA, outputs
from tests.support import final_state, metrics

FIXTURES = Path(__file__).parent / "fixtures"
STEPS = 8


def test_every_recipe_has_a_run_in_the_present_format():
    assert {run.name for run in (FIXTURES / f"format-{FORMAT_VERSION}").iterdir()} >= BUILT_IN.keys()


@pytest.mark.parametrize(
    "stored", sorted(FIXTURES.glob("format-*/*")), ids=lambda p: f"{p.parent.name}-{p.name}"
)
def test_a_stored_run_gives_the_same_output_and_resumes(stored, tmp_path):
    expected = load_file(stored / "expected.safetensors")["outputs"]
    for model in (stored / "model.safetensors", RunFolder(stored).checkpoint(STEPS)):
        torch.testing.assert_close(outputs(ganloom.load(model, device="cpu")), expected, atol=2e-3, rtol=0)
    run = shutil.copytree(stored, tmp_path / "run")
    ganloom.resume(run, steps=STEPS + 2)
    assert [row["step"] for row in metrics(run)] == list(range(1, STEPS + 3))
    assert final_state(run).keys() >= with_current_keys(final_state(stored), final_state(run)).keys()


def store(recipe, run, scratch):
    """The data is drawn and zipped, so that the run keeps a copy of it."""
    data = DATA[recipe](scratch)
    data = Path(shutil.make_archive(str(scratch / "drawn"), "zip", data)) if data.is_dir() else data
    model = ganloom.train(recipe, data, run, preset="tiny", steps=STEPS, device="cpu", train={"keep_last": 1})
    save_file({"outputs": outputs(model).contiguous()}, run / "expected.safetensors")
    folder = RunFolder(run)
    Record.read(folder.config).model_copy(update={"data": data.name}).write(folder.config)
    shutil.rmtree(folder.samples)
    for unneeded in (folder.log, folder.report, folder.card, run / ".lock"):
        unneeded.unlink(missing_ok=True)


if __name__ == "__main__":
    for recipe in BUILT_IN:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["XDG_CACHE_HOME"] = scratch  # which has no set-up encoder
            store(recipe, FIXTURES / f"format-{FORMAT_VERSION}" / recipe, Path(scratch))
