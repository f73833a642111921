import json
import shutil

import numpy as np
import pytest
import torch

import ganloom
from ganloom import InputError
from ganloom.backend.randomness import generator_for
from ganloom.faces.encoding.scores import cosines
from ganloom.faces.encoding.space import IdentitySpace
from ganloom.recipes.arcface.settings import AugmentedSettings
from ganloom.recipes.vec2face.attributes import optimise_attributes
from ganloom.recipes.vec2face.identities import separated_identities
from ganloom.recipes.vec2face.sampler import IdentitySampler
from tests.support import draw_faces, mtcnn_folder, run_here

REQUEST = {"identities": 5, "per_identity": 3, "match": 0.99}


@pytest.fixture(scope="module")
def model(vec2face_run):
    return ganloom.load(vec2face_run)


def people_in(folder):
    return [json.loads(line) for line in (folder / "people.jsonl").read_text().splitlines()]


def files(folder):
    return {
        str(p.relative_to(folder)): p.read_bytes()
        for p in folder.rglob("*")
        if p.is_file() and p.name != ".lock"
    }


def test_identities_keep_apart_from_each_other_and_from_real_people():
    real = torch.randn(50, 64, generator=generator_for(0))
    identities = separated_identities(IdentitySpace(64), real, 2500, 0.45, seed=0)
    assert identities.shape == (2500, 64)
    assert cosines(identities, identities).triu(1).max() < 0.45
    assert cosines(identities, real).max() < 0.45


def test_an_impossible_request_says_how_many_fit_and_writes_nothing(model, tmp_path):
    with pytest.raises(InputError, match=r"Only about \d+ identities fit"):
        model.dataset(tmp_path / "out", identities=10**7, per_identity=1, separation=0.3)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("amount", "cosine"), [(0.6, 0.95), (1.0, 0.89), (1.4, 0.81)])
def test_variation_keeps_the_length_and_follows_the_papers_cosines(amount, cosine):
    space, (people, noise) = IdentitySpace(512), torch.randn(2, 200, 512, generator=generator_for(0))
    varied = space.varied(space.invented(people), noise, amount)
    torch.testing.assert_close(varied.norm(dim=1), space.invented(people).norm(dim=1))
    assert torch.cosine_similarity(varied, people).mean() == pytest.approx(cosine, abs=0.01)


def test_noise_scales_with_the_encoder_and_thresholds_do_not():
    labels, (small, large) = torch.arange(30).repeat(4), (IdentitySpace(16), IdentitySpace(16))
    vectors = torch.randn(30, 1, 16, generator=generator_for(0))[labels] + 0.3 * torch.randn(120, 1, 16)
    small.fit(vectors / 100, labels)
    large.fit(vectors, labels)
    torch.testing.assert_close(
        (100 * small.within, small.match, small.separation), (large.within, large.match, large.separation)
    )


def test_a_killed_data_set_resumes_to_the_same_files(model, tmp_path, monkeypatch):
    manifest = model.dataset(tmp_path / "whole", **REQUEST)
    listed = {picture["file"] for person in people_in(tmp_path / "whole") for picture in person["pictures"]}
    assert len(listed) == manifest["pictures"] == 15
    assert files(tmp_path / "whole").keys() == listed | {"manifest.json", "people.jsonl"}
    pictures = IdentitySampler.pictures
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            IdentitySampler, "pictures", lambda self, n, identity: 1 / (n - 3) and pictures(self, n, identity)
        )
        model.dataset(tmp_path / "cut", **REQUEST)
    with pytest.raises(InputError, match="made with seed 0, not 1"):
        model.dataset(tmp_path / "cut", **REQUEST, seed=1)
    model.dataset(tmp_path / "cut", **REQUEST)
    assert files(tmp_path / "cut") == files(tmp_path / "whole")


@pytest.mark.slow
def test_two_processes_write_the_same_files_as_one(model, tmp_path):
    for processes in (1, 2):
        model.dataset(tmp_path / str(processes), **REQUEST, quality=1, tries=3, processes=processes)
    assert files(tmp_path / "1") == files(tmp_path / "2")


@pytest.mark.filterwarnings("ignore:.*left out")
def test_faces_like_a_training_person_are_rejected(model, tmp_path):
    model.dataset(tmp_path / "free", **REQUEST)
    free = people_in(tmp_path / "free")
    limit = float(np.median([picture["nearest_real_cosine"] for p in free for picture in p["pictures"]]))
    assert model.dataset(tmp_path / "strict", **REQUEST | {"match": limit})["rejected"] > 0
    vectors = model.encoder.embed(sorted((tmp_path / "strict").rglob("*.png"))) - model.encoder.centre
    assert cosines(vectors, model.people).max() < limit + 1e-4


def test_a_fine_tuning_still_keeps_away_from_the_first_people(vec2face_run, model, tmp_path):
    tuned = ganloom.train(
        "vec2face",
        draw_faces(tmp_path, 4),
        tmp_path / "run",
        preset="tiny",
        steps=2,
        init_from=vec2face_run / "model.safetensors",
    )
    assert torch.equal(tuned.people[4:], model.people)
    assert tuned.space.deviation == model.space.deviation


def test_optimisation_moves_an_attribute_and_reports_what_it_cannot_reach(model):
    weights = {name: value.clone() for name, value in model.state_dict().items()}
    start = model.people[:3]
    before = model.faces(start, generator_for(0)).mean((1, 2, 3))
    goal = ganloom.FaceAttribute("brightness", lambda faces: faces.mean((1, 2, 3)), 1.5, 0.001)
    _, faces, missed = optimise_attributes(model, model.codes(start), start, [goal], 30, generator_for(0))
    assert (faces.mean((1, 2, 3)) - before).mean() > 0.03
    assert all("brightness" in names for names in missed)
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)


def test_the_chosen_share_of_pictures_is_turned(model, tmp_path):
    with pytest.warns(UserWarning, match="miss an attribute"):
        model.dataset(
            tmp_path,
            identities=1,
            per_identity=4,
            match=1,
            yaw=90,
            yaw_share=0.5,
            tries=1,
            detector=mtcnn_folder(),
        )
    assert ["yaw" in picture["missed"] for picture in people_in(tmp_path)[0]["pictures"]] == [
        False,
        False,
        True,
        True,
    ]


def test_render_takes_pictures_or_their_vectors_and_repeats(vec2face_run, model, faces, tmp_path):
    person = shutil.copytree(faces / "person0", tmp_path / "in")
    np.save(tmp_path / "vectors.npy", model.encoder.embed(sorted(person.iterdir())).numpy())
    for name, inputs, seed in (
        ("a", person, 1),
        ("b", person, 1),
        ("c", person, 2),
        ("d", tmp_path / "vectors.npy", 1),
    ):
        assert (
            run_here("vec2face", "render", vec2face_run, inputs, "--out", tmp_path / name, "--seed", seed)
            == 0
        )
    a, b, c, d = (files(tmp_path / name) for name in "abcd")
    assert a == b != c
    assert (a.keys(), sorted(d)[-1]) == ({path.name for path in person.iterdir()}, "000003.png")
    np.save(tmp_path / "vectors.npy", np.zeros((2, 5)))
    assert (
        run_here("vec2face", "render", vec2face_run, tmp_path / "vectors.npy", "--out", tmp_path / "e") == 2
    )


def test_the_commands_write_and_score_a_data_set(vec2face_run, tmp_path, capsys, monkeypatch):
    flags = ("--identities=4", "--per-identity=2", "--match=1", "--out", tmp_path)
    assert run_here("vec2face", "dataset", vec2face_run, *flags) == 0
    assert "8 pictures of 4 people" in capsys.readouterr().out
    monkeypatch.setitem(
        AugmentedSettings.presets,
        "cpu",
        {"train.batch": 4, "recogniser": {"examples": 8, "width": 4}},
    )
    assert run_here("evaluate", vec2face_run, "--json", "--recogniser", "--dataset", tmp_path) == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["people"], scores["invented_people"]) == (2, 4)
    assert all(0 < scores[f"verification_trained_on_{name}"] <= 1.001 for name in ("synthetic", "real"))


@pytest.mark.parametrize(("separation", "any_fit"), [(0.5, True), (-0.9, False)])
def test_a_model_with_little_room_is_still_scored(vec2face_run, separation, any_fit):
    model = ganloom.load(vec2face_run)
    model.space.separation.fill_(separation)
    model.space.match.fill_(1)
    with pytest.warns(UserWarning, match="invented people fit"):
        scores = model.evaluate(second_encoder="none")
    assert scores["psnr"] > 0
    assert ("consistency" in scores) == (scores["invented_people"] > 1) == any_fit
    with pytest.raises(ganloom.InputError, match="not 200"):
        model.evaluate(count=200, second_encoder="none")


def test_a_model_whose_every_picture_is_rejected_is_still_scored(vec2face_run):
    model = ganloom.load(vec2face_run)
    model.space.separation.fill_(1)
    model.space.match.fill_(-0.99)
    with pytest.warns(UserWarning, match="pictures are left out"):
        scores = model.evaluate(count=2, second_encoder="none")
    assert (scores["rejected_as_leaks"], scores["invented_people"]) == (1, 0)
