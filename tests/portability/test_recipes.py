"""Each recipe's `gpu` preset, shrunk: it needs nothing that MPS lacks, and it samples and exports."""

import re
from functools import partial

import pytest
import torch

import ganloom
from ganloom.config.methods import presets_of
from ganloom.faces.encoding.encoder import IdentityEncoder
from ganloom.recipes import BUILT_IN
from tests.portability import mps
from tests.support import draw_clips, draw_faces, draw_pairs, draw_photo, draw_pictures

DATA = {
    "singan": lambda folder: draw_photo(folder / "photo.png"),
    "stylegan2": draw_pictures,
    "mocogan-hd": partial(draw_clips, length=24),
    "cmcgan": draw_pairs,
}
# Of the `tiny` preset, only what shrinks a run: the rest would turn features off.
SIZES = re.compile(
    r"(size|side|\.widths?|head_width|batch|samples|backbone|latent|code|channel_\w+|group|\.length"
    r"|bands|frames|directions|state|bank|blocks|projection|every|ing_examples)$"
)
SHORT_RECOGNISER = {"recogniser.examples": 16}
FURTHER = {
    "mocogan-hd": {"model": {"layers": 4, "bases": 8, "code_steps": 2, "pose_steps": 2}},
    "simswap": SHORT_RECOGNISER,
    "vec2face": {"model.components": 16, "optim.pairs": 32},
}


@pytest.fixture(scope="module", params=BUILT_IN)
def trained(request, tmp_path_factory):
    """A run, and what making it and sampling from it dispatched."""
    recipe, folder = request.param, tmp_path_factory.mktemp("portability")
    data = DATA.get(recipe, draw_faces)(folder)
    settings = ganloom.describe(recipe).settings
    tiny = presets_of(settings, settings.methods[0])["tiny"]
    options = {name: value for name, value in tiny.items() if SIZES.search(name)}
    options |= {"train.workers": 0, "precision": "float32"} | FURTHER.get(recipe, {})
    with mps.imitated() as recorder:
        ganloom.train(recipe, data, folder / "run", preset="gpu", steps=8, device="cpu", **options)
        model = ganloom.load(folder / "run", device="cpu")
        is_encoder = isinstance(model, IdentityEncoder)
        assert (model.embed([torch.zeros(3, 16, 16)]) if is_encoder else model.generate(2)).isfinite().all()
    return folder / "run", recorder


@pytest.mark.slow
def test_training_and_sampling_need_nothing_that_mps_lacks(trained):
    _, recorder = trained
    assert {"convolution_backward", "leaky_relu_backward"} & set(recorder.seen)
    assert not recorder.refused, f"MPS lacks {dict(recorder.refused)}"


@pytest.mark.lowest
def test_it_exports(trained, tmp_path):
    assert ganloom.export(trained[0], tmp_path / "model.pt2")["largest_difference"] < 1e-3


@pytest.mark.lowest
def test_onnx_is_written(tiny_run, tmp_path):
    assert ganloom.export(tiny_run, tmp_path / "model.onnx")["largest_difference"] < 1e-3
