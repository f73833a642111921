"""Each method's `gpu` preset, shrunk, on imitated devices. The defaults also export."""

import re
from functools import partial

import pytest
import torch

import ganloom
from ganloom.config.methods import presets_of
from ganloom.engine import plan
from ganloom.recipes import BUILT_IN
from ganloom.runs.record import Record
from ganloom.studio.forms import tools_of
from tests.cases import outputs
from tests.portability import cuda, mps
from tests.support import draw_clips, draw_face, draw_faces, draw_pairs, draw_photo, draw_pictures, tone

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
FURTHER = ("recogniser.examples", "optim.pairs", "model.layers", "model.bases", "model.components")
FURTHER += ("model.code_steps", "model.pose_steps")
EVALUATING = {
    **dict.fromkeys(("singan", "mocogan-hd"), {"count": 4, "backbone": "none"}),  # noqa: RUF024
    **dict.fromkeys(("simswap", "vec2face"), {"count": 2, "second_encoder": "none"}),  # noqa: RUF024
    "cmcgan": {},
    "arcface": {},
}
DRAWING_ON_THE_HOST = [("singan", "published"), ("singan", "reference")]  # whole pictures, in each step
METHODS = [(name, method) for name, info in BUILT_IN.items() for method in info.settings.methods]
DEFAULTS = [(name, info.settings.methods[0]) for name, info in BUILT_IN.items()]


def each_of(methods):
    return pytest.mark.parametrize(("recipe", "method"), methods, ids=lambda one: getattr(one, "name", one))


def train(recipe, method, folder, **given):
    """Two steps of each stage. The run is folder/run."""
    settings = BUILT_IN[recipe].settings
    tiny = presets_of(settings, method)["tiny"]
    options = {name: value for name, value in tiny.items() if SIZES.search(name) or name in FURTHER} | {
        "train.workers": 0
    }
    options |= {
        "singan": {"pyramid.max_size": 20, "pyramid.min_side": 12},
        "simswap": {"recogniser.examples": 8},
    }.get(recipe, {})
    if recipe == "vec2face" and "model.width" in options:
        options |= {"model.heads": (2, 2), "model.groups": 2}
    if recipe == "arcface":
        del options["recogniser.examples"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "_share_steps", lambda total, weights: [2] * len(weights))
        data = DATA.get(recipe, draw_faces)(folder)
        return ganloom.train(
            recipe, data, folder / "run", method=method.name, preset="gpu", steps=99, **options | given
        )


def use_every_tool(recipe, folder, backbone):
    photo, face = draw_photo(folder / "edited.png", seed=1), folder / "face.png"
    draw_face(1).save(face)
    ganloom.save(tone(400), folder / "sound.wav", rate=8000)
    mask, projecting = -torch.ones(1, 32, 40), {"picture": photo, "steps": 2, "backbone": "none"}
    mask[:, 12:20, 8:18] = 1
    options = {
        "sample": {"count": 1} | ({"unchecked": True} if recipe == "vec2face" else {}),
        "evaluate": EVALUATING.get(
            recipe, {"count": 8, "backbone": backbone[0], "backbone_weights": backbone[1]}
        ),
        **{f"singan {name}": {"picture": photo} for name in ("harmonize", "edit", "paint")},
        "singan inpaint": {"picture": photo, "mask": mask},
        "singan extend": {"left": 9, "top": 4},
        "singan upscale": {"factor": 2},
        "singan animate": {"frames": 2},
        "stylegan2 interpolate": {"frames": 6},
        "stylegan2 mix": {"rows": 1, "columns": 1},
        "stylegan2 project": projecting,
        "stylegan2 vary": projecting | {"count": 1},
        "stylegan2 directions": {"count": 1},
        "stylegan2 edit": {"direction": "1=1"},
        "mocogan-hd animate": projecting | {"frames": 2},
        "cmcgan to-image": {"inputs": folder / "sound.wav"},
        "cmcgan to-sound": {"inputs": photo},
        "simswap swap": {"source": face, "target": face, "aligned": True},
        "vec2face render": {"inputs": face},
        "vec2face dataset": {"identities": 2, "per_identity": 2, "separation": 1, "match": 1},
    }
    model = ganloom.load(folder / "run")
    assert model.device.type == "cuda"
    for command, tool in tools_of(BUILT_IN[recipe]).items():
        out = {"out": folder / command} if tool.makes or "out" in tool.request.model_fields else {}
        if (recipe, command) != ("arcface", "sample"):  # a recogniser draws nothing
            result = ganloom.run_tool(command, model, **options[command] | out)
            assert result.files or result.scores


@pytest.mark.slow
@each_of(METHODS)
def test_it_trains_resumes_and_samples_on_cuda(recipe, method, tmp_path, small_backbone):
    """A default is also checked against the CPU as every run is, and runs every tool."""
    is_default = (recipe, method) in DEFAULTS
    faster = (
        {}
        if is_default
        else {
            "check_device": False,
            "precision": "auto",
            "cuda_graphs": True,
            "train.microbatch": 2,
            "train.batch": 2,
        }
    )
    with cuda.imitated() as rules:
        train(recipe, method, tmp_path, **faster)
        stages = Record.read(tmp_path / "run" / "config.toml").stages
        assert outputs(ganloom.resume(tmp_path / "run", steps=2 * len(stages) + 1)).isfinite().all()
        if is_default:
            assert all(stage.precision for stage in stages)
            assert "not checked" not in (tmp_path / "run" / "log.txt").read_text()
            use_every_tool(recipe, tmp_path, small_backbone)
    assert any(name.endswith("_backward") for name in rules.seen)
    if (recipe, method.name) in DRAWING_ON_THE_HOST:
        assert set().union(*rules.faults.values()) == {"the step waits for a copy"}
    else:
        assert not rules.faults, dict(rules.faults)


@pytest.mark.slow
@each_of(DEFAULTS)
def test_training_and_sampling_need_nothing_that_mps_lacks(recipe, method, tmp_path):
    with mps.imitated() as rules:
        assert outputs(train(recipe, method, tmp_path, check_device=False)).isfinite().all()
    assert {"convolution_backward", "leaky_relu_backward"} & rules.seen
    assert not rules.faults, dict(rules.faults)


@pytest.mark.lowest
@each_of(DEFAULTS)
def test_it_exports(recipe, method, tmp_path):
    train(recipe, method, tmp_path, device="cpu")
    assert ganloom.export(tmp_path / "run", tmp_path / "model.pt2")["largest_difference"] < 1e-3


@pytest.mark.lowest
def test_onnx_is_written(tiny_run, tmp_path):
    assert ganloom.export(tiny_run, tmp_path / "model.onnx")["largest_difference"] < 1e-3
