"""Finding the style that draws a given picture."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.kernels import safe_layouts
from ganloom.base.progress import current_sink
from ganloom.losses.lpips import LPIPS
from ganloom.nets.backbones import FeatureMaps
from ganloom.nets.stylegan2.generator import Generator

STEPS, STEPS_FROM_NEARBY = 500, 24
PEAK_LR, JITTER = 0.1, 0.05  # the jitter is in units of the styles' deviation
LPIPS_SIDE = 256

Distance = Callable[[Tensor], Tensor]  # from a batch of one picture to its distance from the target


def pixels_and_features(target: Tensor, features: FeatureMaps | None) -> Distance:
    def normalised(pictures: Tensor) -> list[Tensor]:
        return [F.normalize(maps, dim=1) for maps in features(pictures[:, :3])] if features else []

    wanted = normalised(target[None])

    def distance(pictures: Tensor) -> Tensor:
        loss = F.mse_loss(pictures[0], target)
        for found, goal in zip(normalised(pictures), wanted, strict=True):
            loss = loss + (found - goal).square().sum(1).mean() / len(wanted)
        return loss

    return distance


def by_lpips(target: Tensor, lpips: LPIPS) -> Distance:
    """The paper's, for which larger pictures are shrunk to LPIPS_SIDE."""

    def maps(pictures: Tensor) -> list[Tensor]:
        return lpips.maps(F.avg_pool2d(pictures, max(1, max(target.shape[1:]) // LPIPS_SIDE)))

    wanted = maps(target[None])
    return lambda pictures: lpips.between(maps(pictures), wanted)


def project(
    generator: Generator,
    distance: Distance,
    start: Tensor,
    spread: Tensor,
    steps: int,
    rng: torch.Generator,
) -> Tensor:
    """`spread` is the styles' deviation. The noise is the stored one, so w alone decides."""
    style = start.clone().requires_grad_()
    optimizer = torch.optim.Adam([style])
    for step in current_sink().track(range(steps), steps, "projecting"):
        done = (step + 0.5) / steps
        optimizer.param_groups[0]["lr"] = (
            PEAK_LR * min(1, done / 0.05) * math.sin(math.pi / 2 * min(1, (1 - done) / 0.25)) ** 2
        )
        # Noise on w that fades out (the paper's appendix D) helps the search to leave poor early minima.
        jitter = (
            JITTER
            * max(0, 1 - done / 0.75) ** 2
            * spread
            * torch.randn(style.shape, generator=rng).to(style.device)
        )
        with safe_layouts(style.device):
            loss = distance(
                generator((style + jitter).expand(1, generator.num_styles, -1), generator.stored_noise)
            )
        (style.grad,) = torch.autograd.grad(loss, style)
        optimizer.step()
    return style.detach()
