"""The energy score (Gneiting and Raftery, 2007), a loss that is lowest for the right distribution."""

import math

import torch
from torch import Tensor


def energy_score(fake: Tensor, real: Tensor, kinds: Tensor) -> Tensor:
    """Twice the distance of fakes to the real examples of their kind, less their distance to one another.

    The first term alone, like any paired distance, would be lowest for one average per kind. Distances are
    root mean squares. A fake that is alone of its kind adds nothing.
    """
    fake, real = (values.float().flatten(1) for values in (fake, real))
    others = (kinds[:, None] == kinds) & ~torch.eye(len(kinds), dtype=torch.bool, device=kinds.device)
    to_real, to_fake = (torch.cdist(fake, rows) / math.sqrt(fake.shape[1]) for rows in (real, fake))
    return ((2 * to_real - to_fake) * others).sum() / others.sum().clamp(min=1)
