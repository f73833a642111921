"""Where an aligned crop has its landmarks, its face and its mouth."""

import torch
from torch import Tensor

from ganloom.faces.settings import Template

# Eyes, nose and mouth corners as (x, y), for crops of the side given. "views" has five head turns.
_TEMPLATES = {
    "arcface": (112, [[38.295, 51.696, 73.532, 51.501, 56.025, 71.737, 41.549, 92.366, 70.730, 92.204]]),
    "views": (
        112,
        [
            [51.642, 50.115, 57.617, 49.990, 35.740, 69.007, 51.157, 89.050, 57.025, 89.702],
            [45.031, 50.118, 65.568, 50.872, 39.677, 68.111, 45.177, 86.190, 64.246, 86.758],
            [39.730, 51.138, 72.270, 51.138, 56.000, 68.493, 42.463, 87.010, 69.537, 87.010],
            [46.845, 50.872, 67.382, 50.118, 72.737, 68.111, 48.167, 86.758, 67.236, 86.190],
            [54.796, 49.990, 60.771, 50.115, 76.673, 69.007, 55.388, 89.702, 61.257, 89.050],
        ],
    ),
    "ffhq": (
        512,
        [[192.981, 239.947, 318.903, 240.194, 256.634, 314.019, 201.261, 371.410, 313.089, 371.151]],
    ),
}


def template_points(template: Template) -> Tensor:
    """(views, 5) as complex numbers x + iy, in units of the crop's side."""
    side, points = _TEMPLATES[template]
    return torch.view_as_complex(torch.tensor(points).view(-1, 5, 2)) / side


def face_mask(side: int, template: Template) -> Tensor:
    """(1, side, side): 1 from brows to chin, fading to 0 before the border. It grows with the face."""
    points = template_points(template).mean(0)
    eyes, mouth = points[:2].mean(), points[3:].mean()
    height = float((mouth - eyes).abs())
    places = pixel_centres(range(side), range(side)) / side
    offsets = places - complex(0.7 * eyes + 0.3 * mouth)
    radius = torch.hypot(offsets.real / 1.3, offsets.imag / 1.55) / height
    border = torch.minimum(0.5 - (places.real - 0.5).abs(), 0.5 - (places.imag - 0.5).abs())
    ramp = torch.minimum((1 - radius) / 0.3, (border - 1 / side) / 0.08).clamp(0, 1)
    return (ramp.square() * (3 - 2 * ramp))[None]  # smoothstep


def mouth_mask(side: int, template: Template) -> Tensor:
    """(1, side, side): 1 on the lips, however the head is turned."""
    points = template_points(template).mean(0)
    eyes, mouth = points[:2].mean(), points[3:].mean()
    offsets = (pixel_centres(range(side), range(side)) / side - complex(mouth)) / float((mouth - eyes).abs())
    return ((1 - torch.hypot(offsets.real / 0.85, offsets.imag / 0.36)) / 0.4).clamp(0, 1)[None]


def pixel_centres(rows: range, columns: range) -> Tensor:
    """As complex numbers x + iy."""
    y, x = (torch.arange(span.start, span.stop) + 0.5 for span in (rows, columns))
    return x[None] + 1j * y[:, None]
