import sys
import types

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ganloom
from ganloom import InputError
from tests.support import pretrained_maps, shared


def plain_generator():
    """The published layers, written out apart from the product's."""
    blocks = [nn.Sequential(nn.Conv2d(c, 8, 3), nn.BatchNorm2d(8), nn.LeakyReLU(0.2)) for c in (3, 8, 8, 8)]
    for block in blocks:
        block[1].running_var.uniform_(0.5, 2)
    return nn.Sequential(*blocks, nn.Sequential(nn.Conv2d(8, 3, 3), nn.Tanh())).eval()


@pytest.fixture
def official(tmp_path, monkeypatch):
    """A two-level model in the official layout, and its generators."""
    home = types.ModuleType("SinGAN.models")
    monkeypatch.setitem(sys.modules, "SinGAN", types.ModuleType("SinGAN"))
    monkeypatch.setitem(sys.modules, home.__name__, home)
    home.ConvBlock = type("ConvBlock", (nn.Module,), {"__module__": home.__name__})
    home.GeneratorConcatSkip2CleanAdd = type(
        "GeneratorConcatSkip2CleanAdd", (nn.Module,), {"__module__": home.__name__}
    )
    torch.manual_seed(0)
    folder, generators, modules = tmp_path / "official", [plain_generator(), plain_generator()], []
    for level, generator in enumerate(generators):
        module, blocks = home.GeneratorConcatSkip2CleanAdd(), [home.ConvBlock() for _ in range(4)]
        for block, layers in zip(blocks, generator, strict=False):
            block.conv, block.norm, block.LeakyRelu = layers
        module.head, module.body, module.tail = blocks[0], nn.Sequential(), generator[4]
        for index in (1, 2, 3):
            module.body.add_module(f"block{index}", blocks[index])
        (folder / str(level)).mkdir(parents=True)
        torch.save(module.state_dict(), folder / str(level) / "netG.pth")
        modules.append(module)
    fixed = F.pad(torch.randn(1, 1, 25, 30), (5,) * 4).expand(1, 3, -1, -1)
    lists = {
        "Gs": modules,
        "Zs": [fixed, torch.zeros(1, 3, 43, 49, dtype=torch.long)],
        "reals": [torch.rand(1, 3, 25, 30), torch.rand(1, 3, 33, 39)],
        "NoiseAmp": [1, torch.tensor(0.03, requires_grad=True)],
    }
    for name, content in lists.items():
        torch.save(content, folder / f"{name}.pth", _use_new_zipfile_serialization=False)
    return folder, generators[0](fixed).detach()


@pytest.mark.parametrize("removed", ["Gs.pth", "1/netG.pth"])
def test_the_official_layout_from_state_dicts_or_from_its_modules(official, tmp_path, removed):
    folder, first_level = official
    (folder / removed).unlink()
    ganloom.import_model("singan", folder, tmp_path / "model.safetensors")
    stack = ganloom.load(tmp_path / "model.safetensors").stack
    torch.testing.assert_close(
        stack.forward_pyramid(stack.reconstruction_noise, stack.sizes[:1]), first_level
    )
    assert stack.pyramid.ratio == pytest.approx(25 / 33)
    assert stack.noise_scales.tolist() == pytest.approx([1, 0.03])


def test_a_mismatched_level_is_refused_and_nothing_is_written(official, tmp_path):
    folder, _ = official
    weights = torch.load(folder / "1" / "netG.pth")
    torch.save(weights | {"tail.0.bias": torch.zeros(4)}, folder / "1" / "netG.pth")
    with pytest.raises(InputError, match="Level 1"):
        ganloom.import_model("singan", folder, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_reference_checkpoint_drops_its_untrained_level(photo, tmp_path):
    torch.manual_seed(0)
    network = nn.ModuleDict({"sub_generators": nn.ModuleList(plain_generator() for _ in range(3))})
    torch.save(
        {"stage": 2, "G_state_dict": nn.ModuleDict({"module": network}).state_dict(), "img_to_use": 5},
        tmp_path / "model_2.ckpt",
    )
    with pytest.warns(UserWarning, match="guessed"):
        bare = ganloom.import_model("singan", tmp_path / "model_2.ckpt", tmp_path / "bare")
    for needs_more, remedy in ((bare.evaluate, "--data"), (bare.reconstruction, "--init-from")):
        with pytest.raises(InputError, match=remedy):
            needs_more()

    ganloom.import_model("singan", tmp_path / "model_2.ckpt", tmp_path / "whole", data=photo)
    stack = ganloom.load(tmp_path / "whole").stack
    noises = [F.pad(torch.randn(1, 3, side, side), (5,) * 4) for side in (25, 33)]
    first, second, _ = network.sub_generators
    coarse = F.interpolate(first(noises[0]), (33, 33), mode="bilinear", align_corners=True)
    expected = coarse + second(F.pad(coarse, (5,) * 4) + stack.noise_scales[1] * noises[1])
    torch.testing.assert_close(stack.forward_pyramid(noises.__getitem__, stack.sizes), expected)
    assert stack.noise_scales[1] != bare.stack.noise_scales[1]


def test_the_baselines_weights_score_like_its_own_samples(tmp_path):
    model = ganloom.import_model("singan", shared("baselines/singan-dandelions/model"), tmp_path)
    pretrained_maps()
    scores, recorded = (
        model.evaluate(),
        {"feature_distance": 20.1, "patch_distance": 0.0535, "diversity": 0.327},
    )
    assert {name: scores[name] for name in recorded} == pytest.approx(recorded, rel=0.1)
