import pytest
import torch
import torch.nn.functional as F

from ganloom.media.flow import optical_flow, sides_of, warp

NOISE = torch.randn(1, 3, 10, 16, generator=torch.Generator().manual_seed(0))
PICTURE = F.interpolate(NOISE, (50, 81), mode="bicubic")
INSIDE = (..., slice(12, -12), slice(12, -12))


def test_a_warp_is_in_shares_of_the_width_and_the_height():
    flow = torch.tensor([3 / 81, -2 / 50]).view(1, 2, 1, 1).expand(1, 2, 50, 81)
    expected = PICTURE.roll((-3, 2), (3, 2))
    torch.testing.assert_close(warp(PICTURE, flow)[INSIDE], expected[INSIDE], atol=1e-4, rtol=0)


@pytest.mark.parametrize("shift", [(0, 0), (1, 0), (0, -2), (3, 2)])
def test_the_flow_of_a_shift_undoes_it(shift):
    after = PICTURE.roll(shift, (3, 2))
    flow = optical_flow(PICTURE, after, damping=0.003)
    assert (flow * sides_of(flow))[INSIDE].mean((0, 2, 3)).tolist() == pytest.approx(shift, abs=0.1)
    assert (warp(after, flow) - PICTURE)[INSIDE].abs().mean() < 0.02
    torch.testing.assert_close(optical_flow(after, PICTURE, damping=0.003), -flow)
