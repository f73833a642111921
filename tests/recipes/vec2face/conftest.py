import pytest

import ganloom


@pytest.fixture(scope="session")
def vec2face_run(faces, face_encoder, tmp_path_factory):
    """Long enough for the faces to depend on the vector."""
    out = tmp_path_factory.mktemp("vec2face")
    options = {"optim": {"lr": 0.003, "muon_lr": 0.003, "sketching_examples": 1000, "pairs": 256}}
    ganloom.train(
        "vec2face",
        faces,
        out,
        preset="tiny",
        steps=100,
        identity_encoder=face_encoder,
        own_encoder=False,
        train={"microbatch": 4},
        log={"every": 50},
        **options,
    )
    return out
