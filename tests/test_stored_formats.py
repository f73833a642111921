"""What a release stored must open and resume in every later one. Never change a folder in fixtures.

A folder named after a recipe holds a finished run. One named RECIPE-DESIGN holds a run that was stopped half
way. In expected.safetensors, "outputs" are a run's samples, and "resumed" those after the release resumed it.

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
from ganloom.base.version import FORMAT_VERSION
from ganloom.recipes import BUILT_IN
from ganloom.recipes.vec2face.model import Vec2Face
from ganloom.runs.folder import RunFolder
from ganloom.runs.record import Record
from tests import cases
from tests.cases import DATA
from tests.support import final_state, metrics

FIXTURES = Path(__file__).parent / "fixtures"
RUNS = sorted(FIXTURES.glob("format-*/*"))
FINISHED = [run for run in RUNS if run.name in BUILT_IN]
STOPPED = [run for run in RUNS if run.name not in BUILT_IN]
STEPS = 8  # of a finished run
# On samples in −1..1. Other instruction sets moved resumed ones by up to 4e-4, and singan-official's by 1e-2.
TOLERANCE = 2e-3
RESUMED_TOLERANCES = {"singan-official": 5e-2}


def outputs(model):
    """Of the networks alone, without Vec2Face's redrawing of faces that are too like a real one."""
    return cases.outputs(model, **{"unchecked": True} if isinstance(model, Vec2Face) else {})


def each_of(runs):
    return pytest.mark.parametrize("stored", runs, ids=lambda run: f"{run.parent.name}-{run.name}")


def test_every_recipe_has_a_run_in_the_present_format():
    assert {run.name for run in (FIXTURES / f"format-{FORMAT_VERSION}").iterdir()} >= BUILT_IN.keys()


@each_of(RUNS)
@pytest.mark.filterwarnings("ignore:.*(levels have trained|before its motion was trained)")
def test_a_stored_run_gives_the_same_output(stored):
    expected, folder = load_file(stored / "expected.safetensors")["outputs"], RunFolder(stored)
    for model in (stored / "model.safetensors", folder.checkpoint(folder.checkpoint_steps()[-1])):
        samples = outputs(ganloom.load(model, device="cpu"))
        torch.testing.assert_close(samples, expected, atol=TOLERANCE, rtol=0)


@each_of(FINISHED)
def test_a_finished_run_is_extended(stored, tmp_path):
    run = shutil.copytree(stored, tmp_path / "run")
    ganloom.resume(run, steps=STEPS + 2)
    assert [row["step"] for row in metrics(run)] == list(range(1, STEPS + 3))
    assert final_state(run).keys() >= final_state(stored).keys()


@each_of(STOPPED)
def test_a_stopped_run_ends_as_it_did_in_its_release(stored, tmp_path):
    expected = load_file(stored / "expected.safetensors")
    tolerance = RESUMED_TOLERANCES.get(stored.name, TOLERANCE)
    assert (expected["resumed"] - expected["outputs"]).abs().max() > 10 * tolerance
    run = shutil.copytree(stored, tmp_path / "run")
    torch.testing.assert_close(outputs(ganloom.resume(run)), expected["resumed"], atol=tolerance, rtol=0)
    planned = Record.read(RunFolder(stored).config).steps
    assert [row["step"] for row in metrics(run)] == list(range(1, planned + 1))
    # An earlier stage's optimisers are dropped, but no network is.
    networks = {name: value for name, value in final_state(stored).items() if name.startswith("recipe.")}
    assert networks and final_state(run).keys() >= networks.keys()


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
