"""Finding the style that draws a given picture."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.base.progress import current_sink
from ganloom.nets.backbones import FeatureMaps
from ganloom.nets.stylegan2.generator import Generator

STEPS, STEPS_AFTER_ENCODER = 500, 24
PEAK_LR, JITTER = 0.1, 0.05  # the jitter is in units of the styles' deviation


def project(
    generator: Generator,
    target: Tensor,
    start: Tensor,
    spread: Tensor,
    features: FeatureMaps | None,
    steps: int,
    rng: torch.Generator,
) -> Tensor:
    """`spread` is the styles' deviation. The noise is the stored one, so w alone decides."""
    style = start.clone().requires_grad_()
    optimizer = torch.optim.Adam([style])

    def normalised_features(pictures: Tensor) -> list[Tensor]:
        return [F.normalize(maps, dim=1) for maps in features(pictures[:, :3])] if features else []

    wanted = normalised_features(target[None])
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
        pictures = generator((style + jitter).expand(1, generator.num_styles, -1), generator.stored_noise)
        loss = F.mse_loss(pictures[0], target)
        for found, goal in zip(normalised_features(pictures), wanted, strict=True):
            loss = loss + (found - goal).square().sum(1).mean() / len(wanted)
        (style.grad,) = torch.autograd.grad(loss, style)
        optimizer.step()
    return style.detach()
