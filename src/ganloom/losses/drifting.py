"""The drifting loss (Deng et al., 2026), which keeps a generator varied without a critic.

Each fake is drawn towards the real examples near it, and pushed from the fakes near it. The two cancel
where the distributions agree.
"""

import math

import torch
from torch import Tensor

TEMPERATURES = (0.03, 0.15)  # how near counts as near, in mean distances


def drifting_loss(fake: Tensor, real: Tensor) -> Tensor:
    """For (places, examples, channels). A place is compared only with that place in other examples.

    Its gradient is the drift. Its value means nothing, so it is made 0.
    """
    with torch.no_grad(), torch.autocast(fake.device.type, enabled=False):
        count, both = fake.shape[1], torch.cat([real, fake], dim=1).float()
        ours, squares = both[:, -count:], both.square().sum(2, keepdim=True)
        distances = (squares[:, -count:] + squares.mT - 2 * ours @ both.mT).clamp(min=1e-8).sqrt()
        usual = distances.mean()
        distances /= usual
        distances[:, :, -count:] += 1e3 * torch.eye(count, device=fake.device)  # no fake repels itself
        drift = torch.stack([_drift(-distances / t, both, count) for t in TEMPERATURES]).sum(0)
    return -((fake - fake.detach()) * drift).mean() * math.sqrt(fake.shape[2]) / usual


def _drift(logits: Tensor, both: Tensor, count: int) -> Tensor:
    """With entries of about 1. Normalising along both axes shares the real examples among the fakes."""
    weights = (logits.softmax(2) * logits.softmax(1)).sqrt()
    pull, push = weights[:, :, :-count], weights[:, :, -count:]
    drift = torch.cat([pull * push.sum(2, keepdim=True), -push * pull.sum(2, keepdim=True)], dim=2) @ both
    return drift / (drift.square().mean().sqrt() + 1e-9)
