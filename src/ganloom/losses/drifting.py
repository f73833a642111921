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
        ours, real = fake.float(), real.float()  # kept apart, since joining them would copy the whole bank
        distances = torch.cat([_distances(ours, real), _distances(ours, ours)], dim=2)
        usual, count = distances.mean(), ours.shape[1]
        distances /= usual
        distances[:, :, -count:] += 1e3 * torch.eye(count, device=fake.device)  # no fake repels itself
        drift = torch.stack([_drift(-distances / t, real, ours) for t in TEMPERATURES]).sum(0)
    return -((fake - fake.detach()) * drift).mean() * math.sqrt(fake.shape[2]) / usual


def _distances(rows: Tensor, others: Tensor) -> Tensor:
    first, second = (torch.linalg.vector_norm(each, dim=2, keepdim=True).square() for each in (rows, others))
    return (first + second.mT - 2 * rows @ others.mT).clamp(min=1e-8).sqrt()


def _drift(logits: Tensor, real: Tensor, fake: Tensor) -> Tensor:
    """With entries of about 1. Normalising along both axes shares the real examples among the fakes."""
    pull, push = (logits.softmax(2) * logits.softmax(1)).sqrt().split([real.shape[1], fake.shape[1]], dim=2)
    drift = (pull * push.sum(2, keepdim=True)) @ real - (push * pull.sum(2, keepdim=True)) @ fake
    return drift / (drift.square().mean().sqrt() + 1e-9)
