"""The training people's vectors stay in the run, and nothing is drawn without them unless that is asked."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import ganloom
from ganloom import InputError
from ganloom.faces.encoding.scores import cosines
from ganloom.media.pictures import as_saved, record_of
from tests.support import run_here

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format-1"
FEW = ("--identities=2", "--per-identity=1", "--tries=1")


@pytest.fixture
def bare(vec2face_run, tmp_path):
    return Path(shutil.copy(vec2face_run / "model.safetensors", tmp_path))


def holds_any(file, vectors):
    content = file.read_bytes()
    return any(vector.numpy().tobytes() in content for vector in vectors)


def test_only_the_run_holds_the_vectors(vec2face_run, bare):
    people = ganloom.load(vec2face_run).people
    assert len(people) == 8 and holds_any(vec2face_run / "people.safetensors", people)
    assert not holds_any(bare, people) and ganloom.load(bare).people is None
    checkpoint = shutil.copy(max((vec2face_run / "checkpoints").iterdir()), bare.parent)
    assert torch.equal(ganloom.load(checkpoint).people, people)


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize(
    "command", [("sample", "--count=2"), pytest.param(("vec2face dataset", *FEW), marks=pytest.mark.slow)]
)
def test_a_bare_file_needs_its_run_or_unchecked(command, vec2face_run, bare, tmp_path, capsys):
    def made(name, model, *flags):
        status = run_here(*command[0].split(), model, *command[1:], "--out", tmp_path / name, *flags)
        files = (file for file in (tmp_path / name).rglob("*") if file.is_file() and file.name != ".lock")
        return status, {file.relative_to(tmp_path / name): file.read_bytes() for file in files}

    assert made("refused", bare) == (2, {})
    assert "--unchecked" in capsys.readouterr().err
    assert made("other", bare, "--run", FIXTURES / "vec2face") == (2, {})
    status, checked = made("given", bare, "--run", vec2face_run)
    assert (0, checked) == (status, made("run", vec2face_run)[1])
    assert vec2face_run.name.encode() not in b"".join(checked.values())
    status, unchecked = made("unchecked", bare, "--unchecked")
    assert status == 0 and unchecked
    if command[0] != "sample":
        manifests = [json.loads(files[Path("manifest.json")]) for files in (checked, unchecked)]
        facts = [(one["request"]["unchecked"], one["real_people_checked"]) for one in manifests]
        assert facts == [(False, 8), (True, 0)]


@pytest.mark.parametrize("flags", [(), ("--unchecked",), ("--unchecked", "--grid", "--format=jpg")])
def test_a_sample_records_whether_it_was_checked(flags, vec2face_run, tmp_path):
    assert run_here("sample", vec2face_run, "--count=2", "--out", tmp_path, *flags) == 0
    ganloom.save(ganloom.load(vec2face_run).sample(unchecked=bool(flags))[0], tmp_path / "python.png")
    records = [record_of(file) for file in tmp_path.iterdir()]
    assert records == [{"unchecked": bool(flags)}] * (2 if "--grid" in flags else 3)


def test_samples_that_match_a_training_person_are_drawn_again(vec2face_run, bare):
    model = ganloom.load(vec2face_run)

    def nearest(**options):
        return cosines(model.encoder.vectors([as_saved(model.generate(8, **options))]), model.people).amax(1)

    model.space.match.fill_(nearest(unchecked=True).quantile(0.5))
    assert nearest().max() < model.space.match
    with pytest.raises(InputError, match="--run"):
        ganloom.load(bare).sample()


def test_another_model_in_a_run_folder_does_not_take_its_people(vec2face_run, tmp_path):
    shutil.copy(vec2face_run / "people.safetensors", tmp_path)
    shutil.copy(FIXTURES / "simswap" / "model.safetensors", tmp_path)
    assert ganloom.load(tmp_path / "model.safetensors").seen is None


def test_format_1_keeps_its_check_and_is_clean_once_resumed(tmp_path):
    run = shutil.copytree(FIXTURES / "vec2face", tmp_path / "run")
    people = load_file(run / "model.safetensors")["people"]
    assert torch.equal(ganloom.load(shutil.copy(run / "model.safetensors", tmp_path)).people, people)
    ganloom.resume(run)
    assert not holds_any(run / "model.safetensors", people)
    assert b"listed" not in (run / "model.safetensors").read_bytes()
    assert torch.equal(ganloom.load(run).people, people)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_bare_file_is_scored_for_leaks_against_the_training_photos(bare, faces):
    scores = ganloom.load(bare).evaluate(faces, count=3, second_encoder="none")
    assert (scores["people"], scores["leakage"]) == (2, 0)
