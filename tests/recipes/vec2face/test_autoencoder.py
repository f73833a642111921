"""The default method: eigenfaces, composite people, and a sketch that its encoder learns with it."""

import pytest
import torch

import ganloom
from ganloom import InputError
from ganloom.augment.draws import SeededDraws
from ganloom.backend.randomness import generator_for, seeded
from ganloom.faces.data.people import read_faces
from ganloom.faces.settings import FaceOptions
from ganloom.nets.faces.eigenfaces import Eigenfaces
from ganloom.recipes.vec2face.composites import Doubles, composites
from ganloom.recipes.vec2face.pose import measure_yaws
from tests.support import blobs, draw_faces, final_state

LEARNING = {"preset": "tiny", "optim": {"lr": 0.002, "muon_lr": 0.002, "pairs": 512}, "model.components": 48}


def test_eigenfaces_give_back_unseen_pictures_of_the_same_kind():
    eigenfaces = Eigenfaces(16, 48)  # a blob has 48 degrees of freedom
    with seeded(0):
        eigenfaces.fit(blobs(200), torch.linspace(0.2, 1, 16).expand(1, 16, 16), 48)
    torch.testing.assert_close(
        eigenfaces.pictures(eigenfaces(blobs(5, seed=1))), blobs(5, seed=1), atol=1e-3, rtol=0
    )


def test_there_are_no_more_eigenfaces_than_photos(faces, tmp_path):
    model = ganloom.train("vec2face", faces, tmp_path, preset="tiny", steps=2, model={"components": 64})
    assert model.generator.eigenfaces.axes.any(1).sum() == 8 * 4


def test_a_composites_two_photos_are_of_one_person_and_its_double_is_posed_alike(faces):
    people = read_faces(faces, 32, FaceOptions()).training
    yaws = measure_yaws(people, 2)
    doubles, numbers = next(Doubles(people, yaws[..., None], seed=0).batches(32))
    assert torch.equal(*people.labels[numbers[..., 0]].unbind(1))
    # The drawn faces are darker than their backdrop, on the side that they turn to.
    sides = (doubles.float().mean((3, 4)) @ torch.linspace(-1, 1, 32)).sign()
    assert torch.equal(*sides.unbind(2))

    plain, mixed = (composites(doubles, SeededDraws(32, generator_for(0)), share) for share in (0, 1))
    torch.testing.assert_close(plain, doubles[:, :, 0] / 127.5 - 1, atol=1e-4, rtol=0)
    assert (mixed - plain).abs().mean() > 0.02


@pytest.mark.parametrize("encoders", ["own", "both", "given"])
def test_unseen_people_are_sketched_from_their_vectors_and_sharpening_leaves_the_sketch(
    face_encoder, tmp_path, encoders
):
    given = {} if encoders == "own" else {"identity_encoder": face_encoder, "own_encoder": encoders == "both"}
    faces, run = draw_faces(tmp_path, people=30), tmp_path / "run"
    lengths = {"steps": 154, "optim.sketching_examples": 150 * 4, "optim.examples": 4 * 4, "keep_every": 150}
    model = ganloom.train("vec2face", faces, run, train={"microbatch": 4}, **LEARNING, **lengths, **given)
    unseen = model.people_to_score(faces)[1]
    photos = unseen.pictures(range(len(unseen)))
    drawn = model.faces(model.encoder.vectors([photos]), generator_for(0), measure_yaws(unseen, 1)[:, 0])
    others = photos.roll(4, 0)  # the next person, posed alike
    assert (drawn - photos).abs().mean() < 0.8 * (drawn - others).abs().mean()

    sketched = ganloom.load(run / "checkpoints" / "step-00000150.safetensors").state_dict()
    changed = {
        name
        for name, value in sketched.items()
        if not torch.equal(value, final_state(run)[f"recipe.model.{name}"])
    }
    assert {name.split(".")[1] for name in changed if name.startswith("generator.")} == {"sharpener"}


def test_fine_tuning_teaches_the_sketch_too_and_keeps_the_encoder(vec2face_run, faces, tmp_path):
    source, tuned = (
        ganloom.load(vec2face_run),
        ganloom.train("vec2face", faces, tmp_path, preset="tiny", steps=4, init_from=vec2face_run),
    )
    changed = {
        name
        for name, value in source.state_dict().items()
        if not torch.equal(value, tuned.state_dict()[name])
    }
    assert {name.split(".")[1] for name in changed if name.startswith(("generator.", "encoder."))} == {
        "to_coefficients",
        "sharpener",
    }


def test_fine_tuning_names_the_method_that_fits_its_source(vec2face_run, faces, tmp_path):
    with pytest.raises(InputError, match="--method autoencoder"):
        ganloom.train(
            "vec2face", faces, tmp_path, method="conditioned", preset="tiny", init_from=vec2face_run
        )
