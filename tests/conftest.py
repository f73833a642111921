import functools
import os
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import ganloom
from tests.support import draw_faces, draw_photo

# One thread here and in every child: results then match bit for bit, and a busy machine slows tests far less.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    """So no test sees what `ganloom faces setup` has kept. The hub's downloads stay where they are."""
    user_cache = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(user_cache / "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("GANLOOM_DETECTOR", None)


@pytest.fixture(autouse=True)
def _isolated(request, monkeypatch):
    if not request.node.get_closest_marker("gpu") and torch.cuda.is_available():
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    # torch expects this one to be cached, as its own is.
    monkeypatch.setattr(torch.backends.mps, "is_available", functools.cache(lambda: False))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """For a test that sets up a detector or an encoder, which later tests would otherwise find."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "ganloom"


@pytest.fixture(scope="session")
def photo(tmp_path_factory):
    return draw_photo(tmp_path_factory.mktemp("data") / "photo.png")


@pytest.fixture(scope="session")
def tiny_run(photo, tmp_path_factory):
    """A finished SinGAN run of 12 steps with a checkpoint at 4, 8 and 12. Copy it before changing it."""
    run = tmp_path_factory.mktemp("runs") / "tiny"
    ganloom.train("singan", photo, run, preset="tiny", steps=12, keep_every=4, device="cpu")
    return run


@pytest.fixture(scope="session")
def faces(tmp_path_factory):
    """Ten drawn people, two of whom are held out."""
    return draw_faces(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def face_encoder(faces, tmp_path_factory):
    """The file of a small arcface model that can tell them apart."""
    run = tmp_path_factory.mktemp("runs") / "arcface"
    learning = {"lr": 0.003, "muon_lr": 0.003, "augment": 0.3}
    ganloom.train(
        "arcface",
        faces,
        run,
        preset="tiny",
        steps=120,
        train={"batch": 8, "microbatch": 8},
        recogniser=learning,
        log={"every": 50},
    )
    return run / "model.safetensors"


@pytest.fixture(scope="session")
def small_backbone(tmp_path_factory):
    """A timm model's name, and a file of random weights for it."""
    import timm

    file = tmp_path_factory.mktemp("backbone") / "weights.safetensors"
    torch.manual_seed(0)
    save_file(timm.create_model("test_resnet").state_dict(), file)
    return "test_resnet", file
