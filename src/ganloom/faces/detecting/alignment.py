"""From five landmarks to a standard face crop."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.faces.data.templates import pixel_centres, template_points
from ganloom.faces.settings import Template


class Placement:
    """Where a crop lies in a photo: its point p, from 0 to 1 + i, is at the pixel `factor` · p + `origin`."""

    def __init__(self, landmarks: Tensor, template: Template) -> None:
        """The least-squares similarity from `landmarks` (5, 2) to the template's nearest view."""
        found, wanted = torch.view_as_complex(landmarks.float().contiguous()), template_points(template)
        centred, centres = found - found.mean(), wanted.mean(1, keepdim=True)
        shrinking = ((wanted - centres) * centred.conj()).sum(1, keepdim=True) / centred.abs().square().sum()
        view = (shrinking * centred + centres - wanted).abs().sum(1).argmin()
        self.factor = 1 / complex(shrinking[view, 0])
        self.origin = complex(found.mean()) - self.factor * complex(centres[view, 0])

    @classmethod
    def centred_in(cls, picture: Tensor) -> "Placement":
        """The largest square, for a picture that is a face crop already."""
        height, width = picture.shape[1:]
        side = min(height, width)
        points = template_points("arcface")[0] * side + complex(width - side, height - side) / 2
        return cls(torch.view_as_real(points), "arcface")

    def crop(self, photo: Tensor, side: int) -> Tensor:
        """Beyond the photo it is black. A larger face is sampled finely and averaged, against aliasing."""
        fine = math.ceil(abs(self.factor) / side - 0.25) or 1
        points = (
            self.factor * pixel_centres(range(side * fine), range(side * fine)) / (side * fine) + self.origin
        )
        rows, columns = self.window(photo, margin=2)
        if not rows or not columns:
            return photo.new_full((len(photo), side, side), -1)
        part = photo[:, rows.start : rows.stop, columns.start : columns.stop] + 1
        sampled = sample_at(part, points - complex(columns.start, rows.start), "bilinear", "zeros")
        return F.avg_pool2d(sampled, fine) - 1

    def window(self, photo: Tensor, margin: int) -> tuple[range, range]:
        """The photo's rows and columns that the crop touches."""
        corners = [self.origin + self.factor * corner for corner in (0, 1, 1j, 1 + 1j)]
        rows, columns = (
            range(max(0, math.floor(min(values)) - margin), min(length, math.ceil(max(values)) + margin))
            for values, length in zip(
                ([c.imag for c in corners], [c.real for c in corners]), photo.shape[1:], strict=True
            )
        )
        return rows, columns


def yaw_of(landmarks: Tensor) -> Tensor:
    """Degrees that heads (count, 5, 2) turn to the picture's right, from how far the nose is off centre."""
    eyes, mouth = landmarks[:, :2].mean(1), landmarks[:, 3:].mean(1)
    down, nose = mouth - eyes, landmarks[:, 2] - (eyes + mouth) / 2
    sideways = (nose[:, 0] * down[:, 1] - nose[:, 1] * down[:, 0]) / down.norm(dim=1)
    # That grows with the sine, and the eyes' distance with the cosine. The factor fits the template's views.
    return torch.atan2(1.3 * sideways, (landmarks[:, 0] - landmarks[:, 1]).norm(dim=1)).rad2deg()


def sample_at(picture: Tensor, points: Tensor, mode: str, padding: str) -> Tensor:
    """`points` are x + iy, in pixels."""
    grid = torch.stack([points.real / picture.shape[2], points.imag / picture.shape[1]], -1) * 2 - 1
    return F.grid_sample(picture[None], grid[None], mode, padding, align_corners=False)[0]
