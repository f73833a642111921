"""Adaptive discriminator augmentation (Karras et al., NeurIPS 2020): each transform with probability p."""

import math
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.augment.draws import Draws
from ganloom.backend.kernels import grid_sample, routed
from ganloom.nets.linear_maps import apply_linear

# The low-pass filter of the sym6 wavelet. It is orthogonal, so doubling and halving again is exact.
SYM6 = (
    *(0.0154041093, 0.0034907121, -0.1179901111, -0.0483117426, 0.4910559419, 0.7876411410),
    *(0.3379294217, -0.0726375228, -0.0210602925, 0.0447249018, 0.0017677119, -0.0078007083),
)
MARGIN = 3  # pixels: half the filter's reach
STEPS_PER_ADJUSTMENT = 4


class ADA(nn.Module):
    """`ramp_examples` is how many images it takes p to go from 0 to 1."""

    probability: Tensor
    sign_sum: Tensor  # of the real scores, since the last adjustment

    def __init__(self, target: float = 0.6, ramp_examples: float = 500_000) -> None:
        super().__init__()
        self.target, self.ramp_examples = target, ramp_examples
        self.register_buffer("probability", torch.zeros(()))
        self.register_buffer("sign_sum", torch.zeros(()))

    def adjust(self, step: int, real_sign: Tensor, batch: int) -> None:
        """Raise p while the critic is surer of real pictures than the target, which means it overfits."""
        self.sign_sum += real_sign
        if (step + 1) % STEPS_PER_ADJUSTMENT == 0:
            direction = (self.sign_sum / STEPS_PER_ADJUSTMENT - self.target).sign()
            self.probability.add_(direction * STEPS_PER_ADJUSTMENT * batch / self.ramp_examples).clamp_(0, 1)
            self.sign_sum.zero_()

    def forward(self, pictures: Tensor, draws: Draws) -> Tensor:
        with torch.autocast(pictures.device.type, enabled=False):
            return self._recolour(_warp(pictures.float(), *self._geometry(pictures, draws)), draws)

    def _sometimes(self, values: Tensor, draws: Draws, probability: Tensor | None = None) -> Tensor:
        """`values` for the examples that get this transform, and zero for the rest."""
        chance = draws.rand(*[1] * (values.ndim - 1))
        return values * (chance < (self.probability if probability is None else probability))

    def _geometry(self, pictures: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
        """Matrices (batch, 2, 2) and offsets (batch, 2) from output to source, in centred pixels (x, y)."""
        size = _width_and_height(pictures)
        either_turn = 1 - (1 - self.probability).sqrt()

        def stretch(x: Tensor, y: Tensor) -> Tensor:
            return torch.stack([x, y], dim=1).diag_embed()

        def rotation(turns: Tensor) -> Tensor:
            cos, sin = (2 * math.pi * turns).cos(), (2 * math.pi * turns).sin()
            return torch.stack([cos, -sin, sin, cos], dim=1).view(-1, 2, 2)

        flip = 1 - 2 * self._sometimes(draws.rand().round(), draws)
        blit = stretch(flip, torch.ones_like(flip)) @ rotation(
            self._sometimes((4 * draws.rand()).floor() / 4, draws)
        )
        whole_shift = self._sometimes(((draws.rand(2) - 0.5) * 0.25 * size).round(), draws)
        scale, aspect = (2 ** self._sometimes(0.2 * draws.randn(), draws) for _ in range(2))
        before, after = (rotation(self._sometimes(draws.rand(), draws, either_turn)) for _ in range(2))
        smooth = stretch(scale, scale) @ before @ stretch(aspect, 1 / aspect) @ after
        shift = self._sometimes(0.125 * size * draws.randn(2), draws)
        return blit @ smooth, (blit @ (whole_shift[..., None] + smooth @ shift[..., None]))[..., 0]

    def _recolour(self, pictures: Tensor, draws: Draws) -> Tensor:
        def factor(values: Tensor) -> Tensor:
            return self._sometimes(values, draws).view(-1, 1, 1, 1)

        colour = (pictures[:, :3] + factor(0.2 * draws.randn())) * 2 ** factor(0.5 * draws.randn())
        luma = colour.mean(1, keepdim=True)
        chroma, hue = colour - luma, 2 * math.pi * factor(draws.rand())
        turned = (chroma.roll(1, 1) - chroma.roll(-1, 1)) / math.sqrt(3)  # the grey axis × chroma
        chroma = (hue.cos() * chroma + hue.sin() * turned) * 2 ** factor(draws.randn())
        return torch.cat([luma * (1 - 2 * factor(draws.rand().round())) + chroma, pictures[:, 3:]], dim=1)


def _width_and_height(pictures: Tensor) -> Tensor:
    """Filled on the device: a copy from the host would make it wait for a GPU."""
    return torch.stack([pictures.new_full((), pictures.shape[axis]) for axis in (3, 2)])


@lru_cache
def _doubling(length: int, device: torch.device) -> Tensor:
    """The matrix (2·length, length) that doubles a signal."""
    impulses, taps = torch.eye(length)[:, None], math.sqrt(2) * torch.tensor(SYM6).view(1, 1, -1)
    return F.conv_transpose1d(impulses, taps, stride=2, padding=5)[:, 0].T.to(device)


def _warp(pictures: Tensor, matrix: Tensor, offset: Tensor) -> Tensor:
    """Sampled at twice the resolution, since bilinear sampling alone would blur."""
    padded = F.pad(pictures, (MARGIN,) * 4, "reflect" if min(pictures.shape[2:]) > MARGIN else "replicate")
    rows, columns = (_doubling(length, pictures.device) for length in padded.shape[2:])
    large = rows @ padded @ columns.T
    half = _width_and_height(padded) / 2  # pixels per unit of the grid
    theta = torch.cat([matrix * half, offset[..., None]], dim=2) / half[:, None]
    grid = F.affine_grid(theta, list(large.shape), align_corners=False)
    bilinear, reflection = 0, 2

    def sample(values: Tensor) -> Tensor:
        return grid_sample(values, grid, "reflection")

    def adjoint(values: Tensor, grid: Tensor) -> Tensor:
        # The input has the output's shape, and only that shape is used.
        return torch.ops.aten.grid_sampler_2d_backward(
            values, values, grid, bilinear, reflection, False, [True, False]
        )[0]

    def scatter(values: Tensor) -> Tensor:
        return routed("grid_sampler_2d_backward", adjoint, values, grid)

    inner = slice(MARGIN, -MARGIN)
    return rows.T[inner] @ apply_linear(large, sample, scatter) @ columns[:, inner] / 4
