"""The `gpu` presets train by the methods of the `cpu` ones."""

import pytest

import ganloom
from ganloom.base.nested import flatten
from ganloom.config.resolve import resolve

MOTION = ("model.feedback", "model.step_size", "critic.output_scale")
MOTION += ("loss.sparsity", "optim.ema", "image.optim.clip_fakes")


@pytest.mark.parametrize(
    ("recipe", "options", "names"),
    [
        ("stylegan2", {}, ("fit.share", "model.output_scale", "optim.clip_fakes")),
        ("stylegan2", {"method": "adversarial"}, ("augment.kind", "loss.path_length", "optim.clip_fakes")),
        ("mocogan-hd", {}, ("fit.swapping", "fit.independence", "fit.content_noise")),
        ("mocogan-hd", {"method": "replay"}, MOTION),
        ("mocogan-hd", {"method": "trace"}, MOTION),
        ("mocogan-hd", {"method": "adversarial"}, (*MOTION, "critic.blur")),
    ],
)
def test_they_differ_in_size_and_not_in_method(recipe, options, names):
    kind = ganloom.describe(recipe).settings
    cpu, gpu = (flatten(resolve(kind, options, None, preset).model_dump()) for preset in ("cpu", "gpu"))
    assert {name: gpu[name] for name in names} == {name: cpu[name] for name in names}
    assert gpu["size"] > cpu["size"]
