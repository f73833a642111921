"""One set of random weights, written in both original layouts from their documented key tables."""

import argparse
import pickle
import sys
import types

import pytest
import torch

import ganloom
from ganloom.nets.stylegan2.architecture import Architecture
from ganloom.nets.stylegan2.discriminator import Discriminator
from ganloom.nets.stylegan2.generator import Generator
from ganloom.storage.archive import Archive
from ganloom.weights.pickles import read_pickle
from ganloom.weights.state_dicts import strip_prefix

ARCH = Architecture(height=16, width=16, channels=3, widths=[8, 8, 4], latent=12, mapping_layers=2)
BLUR = torch.tensor([1.0, 3, 3, 1]).outer(torch.tensor([1.0, 3, 3, 1])) / 64


@pytest.fixture(scope="module")
def networks():
    torch.manual_seed(0)
    generator, critic = Generator(ARCH), Discriminator(ARCH)
    for tensor in (*generator.state_dict().values(), *critic.state_dict().values()):
        tensor.add_(torch.randn_like(tensor))
    return generator.requires_grad_(False), critic.requires_grad_(False)


def named(prefix, layer):
    return {f"{prefix}.weight": layer.weight, f"{prefix}.bias": layer.bias}


def port_file(generator, critic, path):
    g = {"input.input": generator.constant[None], "convs.0.conv.blur.kernel": BLUR}
    for n, layer in enumerate(generator.mapping.layers):
        g |= named(f"style.{n + 1}", layer)
    for n, (name, layer) in enumerate(
        zip(["conv1", *(f"convs.{i}" for i in range(4))], generator.convs, strict=True)
    ):
        g |= named(f"{name}.conv.modulation", layer.affine)
        g |= {f"{name}.conv.weight": layer.weight[None], f"{name}.activate.bias": layer.bias}
        g |= {
            f"{name}.noise.weight": layer.noise_strength[None],
            f"noises.noise_{n}": generator.stored_noise[n],
        }
    for name, layer in zip(["to_rgb1", "to_rgbs.0", "to_rgbs.1"], generator.to_pictures, strict=True):
        g |= named(f"{name}.conv.modulation", layer.affine)
        g |= {f"{name}.conv.weight": layer.weight[None], f"{name}.bias": layer.bias.view(1, 3, 1, 1)}
    d = named("final_linear.0", critic.hidden) | named("final_linear.1", critic.score)
    convolutions = [("convs.0", 0, critic.from_picture), ("final_conv", 0, critic.last_conv)]
    for n, block in enumerate(critic.blocks, start=1):
        convolutions += [(f"convs.{n}.conv1", 0, block.first), (f"convs.{n}.conv2", 1, block.second)]
        d |= {f"convs.{n}.skip.1.weight": block.skip, f"convs.{n}.skip.0.kernel": BLUR}
    for name, index, layer in convolutions:
        d |= {f"{name}.{index}.weight": layer.weight, f"{name}.{index + 1}.bias": layer.bias}
    torch.save(
        {"g_ema": g, "d": d, "latent_avg": generator.mean_style, "args": argparse.Namespace(size=16)}, path
    )


def nvidia_file(generator, critic, path, tensors=(), attributes=(), arguments=None):
    """`attributes` go to every module, and `tensors` to the generator."""
    g = {
        "synthesis.b4.const": generator.constant,
        "mapping.w_avg": generator.mean_style,
        "synthesis.b8.resample_filter": BLUR,
    }
    for n, layer in enumerate(generator.mapping.layers):
        g |= named(f"mapping.fc{n}", layer)
    for name, layer, noise in zip(
        ["b4.conv1", "b8.conv0", "b8.conv1", "b16.conv0", "b16.conv1"],
        generator.convs,
        generator.stored_noise,
        strict=True,
    ):
        g |= named(f"synthesis.{name}", layer) | named(f"synthesis.{name}.affine", layer.affine)
        g |= {
            f"synthesis.{name}.noise_strength": layer.noise_strength,
            f"synthesis.{name}.noise_const": noise[0, 0],
        }
    for side, layer in zip((4, 8, 16), generator.to_pictures, strict=True):
        g |= named(f"synthesis.b{side}.torgb", layer) | named(f"synthesis.b{side}.torgb.affine", layer.affine)
    d = named("b16.fromrgb", critic.from_picture) | named("b4.conv", critic.last_conv)
    d |= named("b4.fc", critic.hidden) | named("b4.out", critic.score)
    for side, block in zip((16, 8), critic.blocks, strict=True):
        d |= (
            named(f"b{side}.conv0", block.first)
            | named(f"b{side}.conv1", block.second)
            | {f"b{side}.skip.weight": block.skip}
        )

    def _reconstruct_persistent_obj(record):
        raise AssertionError("the file's own loader ran")

    home = types.ModuleType("torch_utils.persistence")
    home._reconstruct_persistent_obj = _reconstruct_persistent_obj
    _reconstruct_persistent_obj.__module__ = home.__name__
    _reconstruct_persistent_obj.__qualname__ = "_reconstruct_persistent_obj"

    class Persistent:
        def __init__(self, weights):
            self.weights = weights

        def __reduce__(self):
            children = {name.partition(".")[0] for name in self.weights if "." in name}
            state = {
                "_parameters": {name: value for name, value in self.weights.items() if "." not in name},
                "_buffers": {},
                "_modules": {
                    child: Persistent(strip_prefix(f"{child}.", self.weights)) for child in children
                },
                "_init_kwargs": {"synthesis_kwargs": {"conv_clamp": 256}} if arguments is None else arguments,
                **dict(attributes),
            }
            return _reconstruct_persistent_obj, ({"module_src": "raise SystemExit", "state": state},)

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "torch_utils", types.ModuleType("torch_utils"))
        patch.setitem(sys.modules, home.__name__, home)
        path.write_bytes(
            pickle.dumps({"G_ema": Persistent(g | dict(tensors)), "D": Persistent(d), "augment_pipe": None})
        )


@pytest.mark.parametrize(("write", "clamp"), [(port_file, None), (nvidia_file, 256)])
def test_both_layouts_give_the_weights_for_sampling_and_fine_tuning(
    networks, pictures, tmp_path, write, clamp
):
    generator, critic = networks
    write(generator, critic, tmp_path / "original")
    ganloom.import_model("stylegan2", tmp_path / "original", tmp_path / "imported")
    model = ganloom.load(tmp_path / "imported")
    torch.testing.assert_close(model.generator.state_dict(), generator.state_dict(), rtol=0, atol=0)
    assert model.spec.arch == ARCH.model_copy(update={"clamp": clamp})

    ganloom.train(
        "stylegan2",
        pictures,
        tmp_path / "run",
        method="adversarial",
        steps=1,
        init_from=tmp_path / "imported",
    )
    start = Archive.read(tmp_path / "run" / "checkpoints" / "step-00000000.safetensors").recipe_state
    for name, network in (("generator.", generator), ("critic.", critic)):
        torch.testing.assert_close(strip_prefix(name, start), dict(network.state_dict()), rtol=0, atol=0)


def test_a_file_with_a_missing_tensor_is_refused(networks, tmp_path):
    port_file(*networks, tmp_path / "original")
    weights = dict(read_pickle(tmp_path / "original")["g_ema"])
    del weights["convs.1.conv.weight"]
    torch.save({"g_ema": weights}, tmp_path / "original")
    with pytest.raises(ganloom.InputError, match="absent"):
        ganloom.import_model("stylegan2", tmp_path / "original", tmp_path / "imported")


def imported(networks, folder, **changes):
    nvidia_file(*networks, folder / "original", **changes)
    ganloom.import_model("stylegan2", folder / "original", folder / "imported")
    return ganloom.load(folder / "imported")


def test_a_clamp_that_is_the_classes_default_is_kept(networks, tmp_path):
    assert imported(networks, tmp_path, attributes={"conv_clamp": 256}, arguments={}).spec.arch.clamp == 256


def test_the_mappings_own_multiplier_gives_the_styles(networks, tmp_path):
    model = imported(networks, tmp_path, arguments={"mapping_kwargs": {"lr_multiplier": 0.1}})
    latents = torch.randn(3, 12, generator=torch.Generator().manual_seed(0))
    wanted = latents * latents.square().mean(1, keepdim=True).rsqrt()
    for layer in networks[0].mapping.layers:
        wanted = 2**0.5 * torch.nn.functional.leaky_relu(
            0.1 * (wanted @ layer.weight.T / 12**0.5 + layer.bias), 0.2
        )
    torch.testing.assert_close(model.generator.styles(latents)[:, 0], wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("synthesis.b8.resample_filter", "another filter"), ("synthesis.input.weight", "StyleGAN3")],
)
def test_other_networks_are_refused_by_name(networks, tmp_path, name, cause):
    with pytest.raises(ganloom.InputError, match=cause):
        imported(networks, tmp_path, tensors={name: torch.ones(4, 4)})
