"""Faces whose set has its own training and held-out part."""

import shutil
import tarfile
from pathlib import Path

import pytest

import ganloom
from ganloom.faces.data.people import read_faces
from ganloom.faces.settings import FaceOptions
from tests.support import draw_face

LAYOUTS = ["{part}/{person}", "{person}/{part}"]
TEN = "abcdefghij"


def write(root, layout=LAYOUTS[0], **parts):
    """Each letter is a person, with two photos in each of their parts."""
    for shift, (part, people) in enumerate(parts.items()):
        for person in people:
            for n in range(2):
                path = root / layout.format(part=part, person=person) / f"{n}.png"
                ganloom.save(draw_face(ord(person), 0.1 * n + 0.2 * shift), path)
    return root


def read(root, **options):
    return read_faces(root, 16, FaceOptions(**options))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_people_who_are_only_in_val_or_test_are_the_held_out(layout, tmp_path):
    data = read(write(tmp_path, layout, train="abc", val="ax", test="xy"))
    assert (data.training.names, len(data.training)) == (["a", "b", "c"], 6)
    assert (sorted(data.held_out.names), len(data.held_out)) == (["x", "y"], 6)
    assert data.summary.startswith("5 people, 2 of them held out, as the data's own split says")
    assert data.summary.endswith("2 in its val or test part are left out")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_with_the_same_people_on_both_sides_val_is_as_if_absent(layout, tmp_path):
    data = read(write(tmp_path / "split", layout, train=TEN, val=TEN))
    plain = read(write(tmp_path / "plain", "{person}", train=TEN))
    assert (data.training.photos, data.held_out.photos) == (plain.training.photos, plain.held_out.photos)
    assert len(data.held_out.names) == 2


def test_neither_a_lone_stranger_nor_an_unnamed_photo_is_trained_on(tmp_path):
    write(write(tmp_path, train="abc", val="xA"), "{part}", test="b")
    data = read(tmp_path, hold_out=0)
    assert (data.training.names, len(data.training), len(data.held_out)) == (["a", "b", "c"], 6, 0)


def test_shards_are_split_alike(tmp_path):
    write(tmp_path / "loose", train="abc", val="axy")
    (tmp_path / "shards").mkdir()
    for part in ("train", "val"):
        with tarfile.open(tmp_path / "shards" / f"{part}-000000.tar", "w") as shard:
            for person in (tmp_path / "loose" / part).iterdir():
                shard.add(person, person.name)
    data, loose = read(tmp_path / "shards"), read(tmp_path / "loose")
    assert (data.training.photos, data.held_out.photos) == (loose.training.photos, loose.held_out.photos)


def test_evaluate_scores_those_whom_training_held_out(tmp_path):
    data, run = write(tmp_path / "data", train="abcdef", val="axyz"), tmp_path / "run"
    ganloom.train("arcface", data, run, preset="tiny", steps=1)
    for model in (run, shutil.copy(run / "model.safetensors", tmp_path)):
        training, scored, who = ganloom.load(model).people_to_score(data)
        assert (training.names, scored.names, who) == ([*"abcdef"], [*"xyz"], "held-out people")


@pytest.mark.slow
def test_a_format_1_run_goes_on_reading_the_folders_literally(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format-1" / "arcface", tmp_path / "run")
    data = write(tmp_path / "data", train="abc", val="abc")
    assert len(read(data, literal_layout=True, hold_out=0).training.names) == 6
    assert ganloom.load(run).spec.split.literal_layout
    ganloom.resume(run, steps=10)
    assert len(ganloom.load(run).people_to_score(None, unseen=data)[1].names) == 6
