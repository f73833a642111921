"""Layers that are computed in another way than they are defined."""

import torch
import torch.nn.functional as F

from ganloom.nets.faces.resnets import _PReLU, _StridedPointwiseConv
from ganloom.recipes.vec2face.networks import _UpsampleConv


def assert_alike(layer, definition):
    torch.manual_seed(0)
    maps = torch.randn(2, 4, 5, 7, dtype=torch.float64, requires_grad=True)
    ours, theirs = layer.double()(maps), definition(maps)
    torch.testing.assert_close(ours, theirs)
    direction, inputs = torch.randn_like(ours), [maps, *layer.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(result, inputs, direction) for result in (ours, theirs)))


def test_enlarging():
    layer = _UpsampleConv(4, 6, 3)
    assert_alike(
        layer, lambda x: F.conv2d(F.interpolate(x, scale_factor=2), layer.weight, layer.bias, padding=1)
    )


def test_prelu():
    layer = _PReLU(4)
    layer.weight.data = torch.tensor([-0.5, 0, 0.25, 2])
    assert_alike(layer, lambda x: F.prelu(x, layer.weight))


def test_skipping():
    layer = _StridedPointwiseConv(4, 6, 1, 2, bias=False)
    assert_alike(layer, lambda x: F.conv2d(x, layer.weight, stride=2))
