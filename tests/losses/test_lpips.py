"""LPIPS against its authors' package, and where it is offered."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import ganloom
from ganloom import InputError
from ganloom.backend.randomness import seeded
from ganloom.losses import lpips as ours
from ganloom.losses.lpips import LPIPS
from ganloom.weights.pickles import read_pickle
from tests.support import ROOT, blobs, draw_photo, metrics, run_here

lpips = pytest.importorskip("lpips")
RUNS = ROOT / "tests" / "fixtures" / "format-2"


def theirs_with(distance):
    """On the same VGG-16, which the package would download from elsewhere."""
    theirs = lpips.LPIPS(net="vgg", pretrained=False, pnet_rand=True, verbose=False)
    heads = read_pickle(
        Path(lpips.__file__).parent / "weights" / "v0.1" / "vgg.pth"
    )  # too old for torch.load
    assert not theirs.load_state_dict(heads, strict=False).unexpected_keys
    pairs = zip(theirs.net.state_dict(), distance.maps.state_dict().values(), strict=True)
    theirs.net.load_state_dict(dict(pairs))
    return theirs


@pytest.fixture(scope="module")
def random_vgg(tmp_path_factory):
    with seeded("vgg"):
        weights = {name: 0.03 * torch.randn(value.shape) for name, value in ours._VGG().state_dict().items()}
    save_file(weights, file := tmp_path_factory.mktemp("vgg") / "vgg16.safetensors")
    return file


@pytest.fixture
def without_download(random_vgg, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *names: random_vgg)


@pytest.mark.filterwarnings("ignore::UserWarning")  # the package names torchvision's weights in an old way
@pytest.mark.parametrize("is_real", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_values_and_gradients_are_the_packages(random_vgg, is_real):
    try:
        distance = LPIPS("package", None if is_real else random_vgg)
    except InputError as error:
        pytest.skip(str(error))
    first, second = torch.nn.functional.interpolate(blobs(4), (37, 22)).chunk(
        2
    )  # odd sides, which pooling cuts
    values = [each(first.requires_grad_(), second).mean() for each in (distance, theirs_with(distance))]
    torch.testing.assert_close(*values, rtol=1e-4, atol=0)
    gradients = [torch.autograd.grad(value, first)[0] for value in values]
    assert (gradients[0] - gradients[1]).norm() < 0.01 * gradients[1].norm()
    assert distance.score(first, second) == pytest.approx(values[1].item(), rel=1e-4)


def test_what_is_missing_or_too_small_is_named(random_vgg, monkeypatch):
    with pytest.raises(InputError, match="at least 16 pixels"):
        LPIPS("package", random_vgg).diversity(torch.zeros(2, 3, 8, 8))
    monkeypatch.setattr(ours, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"ganloom\[lpips\]"):
        LPIPS("package")


def test_projection_lowers_it(random_vgg, tmp_path):
    model, distance = ganloom.load(RUNS / "stylegan2"), LPIPS("package", random_vgg)
    target = model.as_target(draw_photo(tmp_path / "photo.png", (16, 16)))
    flags = (tmp_path / "photo.png", "--backbone-weights", random_vgg, "--lpips")
    for steps in (1, 15):
        out = tmp_path / f"{steps}.png"
        assert (
            run_here("stylegan2", "project", RUNS / "stylegan2", *flags, "--steps", steps, "--out", out) == 0
        )
    first, last = (
        distance.score(model.as_target(tmp_path / f"{n}.png")[None], target[None]) for n in (1, 15)
    )
    assert last < first


@pytest.mark.slow
def test_vec2face_trains_and_is_scored_with_it(without_download, faces, face_encoder, tmp_path):
    options = {"method": "published", "preset": "tiny", "loss.lpips": "package"}
    model = ganloom.train("vec2face", faces, tmp_path, steps=2, identity_encoder=str(face_encoder), **options)
    assert metrics(tmp_path)[-1]["generator/lpips"] > 0
    assert model.evaluate(count=2, second_encoder="none", lpips="package")["lpips"] > 0


def test_it_scores_how_varied_samples_are(without_download, tiny_run, small_backbone, tmp_path):
    singan = ganloom.load(tiny_run)
    same, varied = (singan.evaluate(count=3, backbone="none", variety=v, lpips="package") for v in (0, 1))
    assert same["lpips_diversity"] < varied["lpips_diversity"]
    backbone, weights = small_backbone
    scores = ganloom.load(RUNS / "stylegan2").evaluate(
        blobs(8), count=4, backbone=backbone, backbone_weights=weights, lpips="package"
    )
    assert scores["real_lpips_diversity"] > 0 and scores["lpips_diversity"] > 0
