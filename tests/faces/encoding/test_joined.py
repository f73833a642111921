import numpy as np
import pytest
import torch

import ganloom
from ganloom.faces.data.people import read_faces
from ganloom.faces.settings import FaceOptions
from ganloom.nets.faces.resnets import IResNet
from ganloom.recipes.arcface.judging import judge_of
from tests.support import metrics


@pytest.fixture(scope="module")
def run(faces, face_encoder, tmp_path_factory):
    """With two given encoders, of which one has very long vectors, and its own."""
    folder, network = tmp_path_factory.mktemp("joined"), IResNet(16, 4, (1, 1, 1, 1), 8, True)
    network.fc.weight.data *= 1000
    torch.save(network.state_dict(), folder / "loud.pth")
    encoders = {"identity_encoder": [folder / "loud.pth", face_encoder]}
    ganloom.train("vec2face", faces, folder / "run", preset="tiny", steps=6, **encoders)
    return folder / "run"


def test_every_encoder_weighs_the_same(run, faces):
    assert metrics(run)[0]["stage"] == "sketching"
    vectors = ganloom.load(run).encoder.vectors(read_faces(faces, 32, FaceOptions()).training.batches())
    weights = [float(part.square().sum(1).mean()) for part in vectors.split([8, 16, 16], 1)]
    assert weights == pytest.approx([1, 1, 1], abs=0.3)


def test_a_vector_of_the_first_encoder_alone_is_completed(run, faces):
    model, photo = ganloom.load(run), faces / "person1" / "smiling_left.png"
    whole = model.encoder.embed(photo)[0]
    assert np.abs(np.asarray(model.render(whole)[0], int) - np.asarray(model.render(photo)[0])).max() <= 1
    torch.testing.assert_close(model.encoder.centred(whole[:8])[:8], model.encoder.centred(whole)[:8])
    assert model.render(whole[:8].numpy())[0].size == (32, 32)


def test_a_judge_that_shares_a_part_with_the_model_gets_a_warning(run, face_encoder):
    with pytest.warns(UserWarning, match="flatters"):
        judge_of(ganloom.load(run), face_encoder, None, ganloom.load(run).training_people(), 0)


def test_an_export_takes_the_first_encoders_vectors(run, tmp_path):
    ganloom.export(run, tmp_path / "model.pt2")
    model, inputs = ganloom.load(run), {"vectors": torch.rand(3, 8), "chances": torch.rand(3, 4)}
    torch.testing.assert_close(
        list(torch.export.load(tmp_path / "model.pt2").module()(**inputs)),
        list(model.forward_for_export(**inputs).values()),
    )


def test_a_fine_tuning_keeps_all_the_encoders(run, faces, tmp_path):
    tuned = ganloom.train("vec2face", faces, tmp_path, config=run / "config.toml", steps=2, init_from=run)
    torch.testing.assert_close(tuned.encoder.state_dict(), ganloom.load(run).encoder.state_dict())
