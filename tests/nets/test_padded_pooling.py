"""Before PyTorch 2.14, avg_pool2d's own padding gives wrong gradients on CUDA with channels last."""

import pytest
import torch
import torch.nn.functional as F

from ganloom.backend.kernels import padded_avg_pool
from ganloom.recipes.mocogan_hd.critics import halved
from ganloom.recipes.vec2face.networks import _UpsampleConv


def maps_in(layout):
    torch.manual_seed(0)
    return torch.randn(2, 4, 5, 7).contiguous(memory_format=layout).requires_grad_()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("count_include_pad", [False, True])
@pytest.mark.parametrize("window", [(2, 1, 1), (3, 2, 1), ((3, 1), (2, 1), (1, 0))])
def test_values_and_gradients_are_those_of_the_cpus_operator(window, count_include_pad, layout, device):
    maps = maps_in(layout)
    ours = padded_avg_pool(maps.to(device), *window, count_include_pad).cpu()
    theirs = F.avg_pool2d(maps, *window, count_include_pad=count_include_pad)
    direction = torch.randn_like(theirs)
    results = ((pooled, *torch.autograd.grad(pooled, maps, direction)) for pooled in (ours, theirs))
    torch.testing.assert_close(*results, rtol=0, atol=0 if device == "cpu" else 1e-5)


def test_trained_networks_leave_no_padding_to_the_operator(monkeypatch):
    pool, paddings = F.avg_pool2d, []

    def watched(maps, kernel, stride=None, padding=0, **options):
        paddings.append(padding)
        return pool(maps, kernel, stride, padding, **options)

    monkeypatch.setattr(F, "avg_pool2d", watched)
    maps = maps_in(torch.channels_last)
    _UpsampleConv(4, 6, 3).to(memory_format=torch.channels_last)(maps)
    halved(maps[None])
    assert set(paddings) == {0}
