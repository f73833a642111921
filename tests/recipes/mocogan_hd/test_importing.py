"""Random weights in the original's documented layout."""

import numpy as np
import pytest
import torch

import ganloom
from ganloom import InputError
from ganloom.cli import main
from ganloom.nets.stylegan2.discriminator import Discriminator
from ganloom.nets.stylegan2.generator import Generator
from tests.recipes.stylegan2.test_importing import ARCH, port_file

LATENT, STATE = ARCH.latent, 5


@pytest.fixture
def original(tmp_path):
    torch.manual_seed(0)
    folder = tmp_path / "original"
    (folder / "pca").mkdir(parents=True)
    port_file(Generator(ARCH), Discriminator(ARCH), folder / "faces-fid11.pt")
    np.save(folder / "pca" / "pca_comp.npy", torch.linalg.qr(torch.randn(LATENT, LATENT))[0].double().numpy())
    np.save(folder / "pca" / "pca_stdev.npy", np.linspace(2, 1, LATENT))
    sizes = {
        "w": (STATE, STATE),
        "b": (STATE,),
        "fc1.weight": (LATENT, 2 * STATE),
        "fc2.weight": (LATENT, LATENT),
    }
    sizes |= {"fc1.bias": (LATENT,), "fc2.bias": (LATENT,)}
    for cell in ("enc_cell", "cell"):
        sizes |= {f"{cell}.weight_ih": (4 * STATE, LATENT), f"{cell}.weight_hh": (4 * STATE, STATE)}
        sizes |= {f"{cell}.bias_ih": (4 * STATE,), f"{cell}.bias_hh": (4 * STATE,)}
    for epoch in (9, 10):
        torch.save(
            {name: torch.randn(size) for name, size in sizes.items()}, folder / f"modelR_epoch_{epoch}.pth"
        )
    torch.save({}, folder / "modelD_3d_epoch_10.pth")
    return folder


def lstm(weights, name, x, h, c):
    gates = x @ weights[f"{name}.weight_ih"].T + h @ weights[f"{name}.weight_hh"].T
    i, f, g, o = (gates + weights[f"{name}.bias_ih"] + weights[f"{name}.bias_hh"]).chunk(4)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


def test_the_newest_motion_follows_the_papers_formulas(original, tmp_path):
    assert (
        main(["import", "mocogan-hd", str(original), "--out", str(tmp_path / "m"), "--step-size", "0.5"]) == 0
    )
    model, weights = ganloom.load(tmp_path / "m"), torch.load(original / "modelR_epoch_10.pth")
    basis, deviations = (
        torch.tensor(np.load(original / "pca" / f"pca_{n}.npy")).float() for n in ("comp", "stdev")
    )
    w, noise = torch.randn(LATENT), torch.randn(3, LATENT)
    path, _ = model.motion(w[None], noise[None])
    h, c = lstm(weights, "enc_cell", w, torch.zeros(STATE), torch.zeros(STATE))
    for step in range(3):
        h, c = lstm(weights, "cell", noise[step], h, c)
        w = w + 0.5 * ((h @ weights["w"] + weights["b"]).tanh() * deviations[:STATE]) @ basis[:STATE]
        torch.testing.assert_close(path[0, step + 1], w)
    assert (model.generate().shape, model.fps) == ((1, 16, 3, 16, 16), 10)


def test_missing_ambiguous_and_unfitting_parts_are_refused(original, tmp_path):
    def refused(message, path=original, **options):
        with pytest.raises(InputError, match=message):
            ganloom.import_model("mocogan-hd", path, tmp_path / "model.safetensors", **options)

    refused("does not hold motion", original / "modelD_3d_epoch_10.pth")
    pca = (original / "pca").rename(tmp_path / "pca")
    refused("no pca_comp.npy.*--pca")
    np.save(pca / "pca_comp.npy", np.eye(LATENT + 1))
    refused("do not fit", pca=pca)
    np.save(pca / "pca_comp.npy", np.array([print], dtype=object))
    refused("Cannot read", pca=pca)
    (original / "other.pt").touch()
    refused("more than one image generator", pca=pca)
    assert not (tmp_path / "model.safetensors").exists()
