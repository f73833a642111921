import pytest
import torch

import ganloom
from ganloom.faces.data.people import read_faces
from ganloom.faces.settings import FaceOptions
from tests.support import draw_face


def test_people_are_held_out_whole_or_not_at_all(faces, tmp_path):
    data = read_faces(faces, 16, FaceOptions())
    assert (len(data.training), len(data.held_out)) == (32, 8)
    assert not set(data.training.names) & set(data.held_out.names)
    for person in range(3):
        draw_face(person).save(tmp_path / f"{person}.png")
    loose = read_faces(tmp_path, 16, FaceOptions())
    assert (len(loose.training.names), len(loose.held_out), len(loose.warnings)) == (3, 0, 2)


@pytest.mark.parametrize("recipe", ["arcface", "simswap", "vec2face"])
@pytest.mark.parametrize("state", ["the same", "blank"])
def test_a_set_without_variety_is_refused(recipe, state, tmp_path):
    for person in range(4):
        face = torch.zeros(3, 32, 32) if state == "blank" else draw_face(0)
        ganloom.save(face, tmp_path / str(person) / "photo.png")
    with pytest.raises(ganloom.InputError, match=f"All 4 pictures of .* are {state}"):
        ganloom.check(recipe, tmp_path)


def test_training_warns_of_unaligned_photos_and_nested_folders(tmp_path):
    for folder in ("a/2019", "a/2020", "b/2019"):
        ganloom.save(torch.rand(3, 96, 64), tmp_path / folder / "photo.png")
    said = " ".join(ganloom.check("arcface", tmp_path)["warnings"])
    assert "`ganloom faces align`" in said
    assert "innermost folder, such as a/2019" in said
