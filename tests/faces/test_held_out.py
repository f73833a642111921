"""Whom `evaluate` scores once the data has changed, and what a model file tells of people."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors import safe_open

import ganloom
from ganloom import InputError
from ganloom.faces.data.people import read_faces
from ganloom.faces.settings import FaceOptions
from tests.support import draw_face

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture
def data(faces, tmp_path):
    return shutil.copytree(faces, tmp_path / "data")


@pytest.fixture(scope="module")
def names(faces):
    found = read_faces(faces, 16, FaceOptions())
    return found.training.names, found.held_out.names


@pytest.fixture(scope="module")
def models(face_encoder, tmp_path_factory):
    bare = shutil.copy(face_encoder, tmp_path_factory.mktemp("bare"))
    return {"run": ganloom.load(face_encoder), "file": ganloom.load(bare)}


def scored(model, data, **options):
    return set(model.people_to_score(data, **options)[1].names)


def add_photo(folder, person=77):
    ganloom.save(draw_face(person, 0.3), folder / "added.png")


def remove_photo(folder):
    next(folder.iterdir()).unlink()


def spec_in(file):
    with safe_open(file, "pt") as opened:
        return json.dumps(json.loads(opened.metadata()["config"])["spec"])


@pytest.mark.parametrize("source", ["run", "file"])
@pytest.mark.parametrize("change", [add_photo, remove_photo, shutil.rmtree])
def test_a_change_to_a_training_person_leaves_the_held_out(models, source, change, data, names):
    change(data / names[0][0])
    assert scored(models[source], data) == set(names[1])


@pytest.mark.parametrize("source", ["run", "file"])
@pytest.mark.parametrize("change", [add_photo, remove_photo])
def test_a_change_to_a_held_out_person_leaves_them_too(models, source, change, data, names):
    change(data / names[1][0])
    assert scored(models[source], data) == set(names[1])


def test_a_new_person_never_brings_a_training_person_in(models, data, names):
    for new in "abcdef":  # whose places in the order lie on either side of the cut
        add_photo(data / new)
        assert scored(models["run"], data) == {*names[1], new}
        assert scored(models["file"], data) - {new} == set(names[1])
        shutil.rmtree(data / new)


def test_the_run_knows_renamed_and_resaved_people_and_the_file_refuses(models, data, names):
    for name in (names[0][0], names[1][0]):
        (data / name).rename(data / f"{name} renamed")
    for photo in (data / names[0][1]).iterdir():
        draw_face(50, side=40).save(photo)
    add_photo(data / names[1][1])
    assert scored(models["run"], data) == {f"{names[1][0]} renamed", names[1][1]}
    with pytest.raises(InputError, match=r"cannot tell who in it is new.*--unseen"):
        scored(models["file"], data)
    assert len(scored(models["file"], None, unseen=data)) == 10


@pytest.mark.parametrize("source", ["run", "file"])
def test_training_people_alone_are_refused(models, source, data, names):
    for name in names[1]:
        shutil.rmtree(data / name)
    with pytest.raises(InputError, match="fewer than two people that training never saw"):
        scored(models[source], data)


def test_the_header_does_not_depend_on_anyones_name(face_encoder, data, names, tmp_path):
    ganloom.train("arcface", data, tmp_path / "a", preset="tiny", steps=1, faces={"hold_out": 0})
    for folder in list(data.iterdir()):
        folder.rename(f"{folder} Miller")
    ganloom.train("arcface", data, tmp_path / "b", preset="tiny", steps=1, faces={"hold_out": 0})
    assert spec_in(tmp_path / "a" / "model.safetensors") == spec_in(tmp_path / "b" / "model.safetensors")
    assert "person" not in spec_in(face_encoder)


@pytest.mark.parametrize("bare", [False, True])
def test_a_fine_tuning_is_not_scored_on_its_sources_people(face_encoder, bare, faces, names, tmp_path):
    source = shutil.copy(face_encoder, tmp_path) if bare else face_encoder.parent
    run = tmp_path / "run"
    ganloom.train("arcface", faces, run, preset="tiny", steps=1, init_from=source, faces={"hold_out": 0.5})
    for model in (run, shutil.copy(run / "model.safetensors", tmp_path / "tuned.safetensors")):
        assert scored(ganloom.load(model), faces) == set(names[1])


@pytest.mark.parametrize("recipe", ["arcface", "simswap", "vec2face"])
def test_a_format_1_model_keeps_its_people_and_passes_no_name_on(recipe, tmp_path):
    file = shutil.copy(FIXTURES / recipe / "model.safetensors", tmp_path)
    held_out, model = json.loads(spec_in(file))["split"]["held_out"], ganloom.load(file)
    shutil.unpack_archive(FIXTURES / recipe / "data" / "drawn.zip", tmp_path / "data")
    add_photo(next((tmp_path / "data").rglob("*.png")).parent)
    assert scored(model, tmp_path / "data") == set(held_out)
    assert not any(f'"{name}"' in model.spec.model_dump_json() for name in held_out)


def test_an_average_face_blends_several_people():
    model = ganloom.load(FIXTURES / "simswap" / "model.safetensors")
    labels, photos = torch.arange(8).repeat_interleave(20), torch.zeros(160, *model.average_faces.shape[1:])
    photos[torch.arange(160), 0, 0, labels] = 1  # a person's photos are alike, and unlike all others
    model.learn_average_faces(photos, labels)
    assert model.average_faces.max() == 1 / 8
