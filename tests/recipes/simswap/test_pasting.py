import pytest
import torch

from ganloom.faces.data.filters import resized
from ganloom.faces.data.templates import face_mask, template_points
from ganloom.faces.detecting.alignment import Placement
from ganloom.recipes.simswap.pasting import Change, paste
from ganloom.recipes.simswap.skin import toned_like

MASK = face_mask(64, "arcface")


def with_line(row):
    """Grainy skin at 256 px with a dark, sharp line, such as a lash."""
    face = 0.3 + 0.03 * torch.randn(1, 256, 256, generator=torch.Generator().manual_seed(0)).repeat(3, 1, 1)
    if row:
        face[:, row : row + 3, 80:176] = -0.8
    return face


def changed(before, after):
    change = Change.between(*(resized(face[None], 64)[0] for face in (before, after)), MASK)
    return paste(before, Placement.centred_in(before), change, MASK)


def test_no_change_leaves_every_detail():
    torch.testing.assert_close(changed(with_line(130), with_line(130)), with_line(130), atol=0.02, rtol=0)


def test_an_edge_that_moves_stays_sharp_and_single():
    rows = changed(with_line(130), with_line(136))[0, :, 100:156].mean(1)
    assert rows[137] < -0.5  # enlarged from 64 px it would be above −0.3
    assert rows[128:133].min() > 0.1


@pytest.mark.parametrize("shift", [(2, 0), (0, -2), (-1, 3)])
def test_a_known_shift_is_found_under_another_skin_tone(shift):
    before = resized(0.3 * torch.randn(1, 3, 16, 16, generator=torch.Generator().manual_seed(0)), 64)[0]
    flow = Change.between(before, 0.7 * before.roll(shift, (2, 1)) - 0.2, torch.ones(1, 64, 64)).flow
    assert (-64 * flow[:, 16:48, 16:48].mean((1, 2))).tolist() == pytest.approx(shift, abs=0.1)


def test_an_edge_that_goes_leaves_no_ghost_but_the_grain_stays():
    result = changed(with_line(130), with_line(None))[0, :, 100:156]
    assert result[125:138].mean(1).min() > 0.2
    assert result[165:185].std() == pytest.approx(0.03, rel=0.2)


def test_skin_takes_another_colour_and_a_white_wall_does_not():
    pale, dark = (
        torch.tensor(c).view(1, 3, 1, 1).repeat(1, 1, 64, 64) for c in ([0.7, 0.4, 0.3], [0, -0.4, -0.6])
    )
    pale[..., :16] = 0.8
    result = toned_like(pale, dark, MASK)
    torch.testing.assert_close(result[..., 24:], dark[..., 24:], atol=0.01, rtol=0)
    assert torch.equal(result[..., :12], pale[..., :12])


@pytest.mark.parametrize("size", [14, 60, 150])
def test_pasting_scales_with_the_face_and_leaves_the_rest_untouched(size):
    photo = torch.rand(3, 200, 200, generator=torch.Generator().manual_seed(0)) - 1
    landmarks = torch.view_as_real(template_points("arcface")[0] * size + 20 + 30j)
    place, mask = Placement(landmarks, "arcface"), face_mask(32, "arcface")
    change = Change.between(place.crop(photo, 32), torch.ones(3, 32, 32), mask)
    pasted = paste(photo, place, change._replace(gain=0 * mask), mask)
    assert 0.2 < (pasted[0] > 0.99).sum() / size**2 < 0.6
    is_changed = (pasted != photo).any(0)
    is_changed[30 : 30 + size, 20 : 20 + size] = False
    assert not is_changed.any()
