import pytest
import timm
import torch
from safetensors.torch import save_file

from benchmarks import plain_stylegan2 as plain
from ganloom.losses.penalties import input_gradient
from ganloom.nets.projected import ProjectedDiscriminator
from ganloom.nets.spectral import SpectralConv
from ganloom.nets.stylegan2.architecture import Architecture, level_widths
from ganloom.nets.stylegan2.discriminator import Discriminator
from ganloom.nets.stylegan2.generator import Generator
from ganloom.nets.stylegan2.layers import StyledConv

SMALL = Architecture(height=16, width=16, channels=3, widths=[8, 6, 4], latent=8, mapping_layers=2)


def count(parameters):
    return sum(parameter.numel() for parameter in parameters)


def disturbed(network):
    """So that biases and noise strengths, which start at zero, matter too."""
    for parameter in network.parameters():
        parameter.detach().add_(0.3 * torch.randn_like(parameter))
    return network


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def assert_same_up_to_second_order(network, ours, theirs, inputs):
    torch.testing.assert_close(ours(inputs), theirs(inputs), atol=1e-4, rtol=1e-4)
    penalties = [
        input_gradient(lambda x, f=f: f(x).square(), inputs).square().mean().log() for f in (ours, theirs)
    ]
    gradients = [
        torch.autograd.grad(penalty, list(network.parameters()), allow_unused=True, materialize_grads=True)
        for penalty in penalties
    ]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_the_published_parameter_counts():
    arch = Architecture(height=256, width=256, channels=3, widths=level_widths(256, 32768, 512))
    with torch.device("meta"):
        assert count(Generator(arch).parameters()) == 30_034_338
        assert count(Discriminator(arch).parameters()) == 28_864_129


def test_the_generator_equals_the_papers_formulas():
    generator, latents = disturbed(Generator(SMALL)), torch.randn(4, 8)
    torch.testing.assert_close(generator.styles(latents)[:, 0], plain.mapping(generator, latents))
    noise = generator.draw_noise(lambda *size: torch.randn(4, *size))
    styles = torch.randn(4, generator.num_styles, 8)
    assert_same_up_to_second_order(
        generator, lambda w: generator(w, noise), lambda w: plain.synthesis(generator, w, noise), styles
    )


def test_the_discriminator_equals_the_papers_formulas():
    critic = disturbed(Discriminator(SMALL))
    assert_same_up_to_second_order(
        critic, critic, lambda x: plain.discriminator(critic, x), torch.randn(8, 3, 16, 16)
    )


def test_doubling_the_style_leaves_a_demodulated_layer_unchanged():
    layer, inputs = StyledConv(4, 4, 8, None), (torch.randn(2, 4, 5, 5), torch.randn(2, 8), torch.zeros(()))
    before = layer(*inputs)
    for parameter in layer.affine.parameters():
        parameter.detach().mul_(2)
    torch.testing.assert_close(layer(*inputs), before)


def test_spectral_norm_converges_to_one_and_forward_changes_nothing():
    layer = SpectralConv(6, 5, 1)
    for _ in range(100):
        layer.iterate()
    before = layer.left.clone()
    assert torch.linalg.matrix_norm(
        layer(torch.eye(6)[:, :, None, None])[..., 0, 0], 2
    ).item() == pytest.approx(1, abs=1e-3)
    assert torch.equal(layer.left, before)


@pytest.fixture(scope="module")
def lite(tmp_path_factory):
    file = tmp_path_factory.mktemp("backbone") / "lite.safetensors"
    save_file(timm.create_model("tf_efficientnet_lite0").state_dict(), file)
    return "tf_efficientnet_lite0", file


def test_the_projected_critic_has_the_published_shape(lite):
    critic = ProjectedDiscriminator((224, 224), *lite)
    assert critic(torch.zeros(2, 3, 224, 224)).shape == (2, 64)
    biases = sum(
        layer.out_channels
        for layer in critic.modules()
        if isinstance(layer, SpectralConv) and layer.stride == (2, 2)
    )
    assert count(critic.trainable()) + biases == 10_331_328  # batch norm cancels them, so they are left out


@pytest.mark.parametrize("size", [(32, 32), (64, 64), (20, 96)])
def test_the_projected_critic_takes_small_pictures_and_its_backbone_stays_frozen(lite, size):
    critic, pictures = ProjectedDiscriminator(size, *lite, width=8, classes=2), torch.randn(2, 1, *size)
    before = {name: value.clone() for name, value in critic.backbone.state_dict().items()}
    assert input_gradient(lambda x: critic(x, torch.tensor([0, 1])), pictures).abs().sum() > 0
    torch.testing.assert_close(dict(critic.backbone.state_dict()), before, rtol=0, atol=0)
