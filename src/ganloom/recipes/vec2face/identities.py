"""Drawing identity vectors that are far from each other and from real people."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.faces.encoding.space import IdentitySpace

BLOCK = 2048  # vectors that are compared with as many others at once
FULL = 0.002  # the space counts as full when no more than this share of candidates is accepted


class Crowded(InputError):
    def __init__(self, fitting: int, count: int, limit: float) -> None:
        super().__init__(
            f"Only about {fitting:,} identities fit at a separation of {limit:.2f}, not {count:,}. "
            "Ask for fewer, give `vec2face dataset` a larger --separation, or train on more people."
        )
        self.fitting = fitting


def separated_identities(space: IdentitySpace, real: Tensor, count: int, limit: float, seed: int) -> Tensor:
    """(count, length) on the CPU, with all cosines below `limit`. Memory is twice that, and one block."""
    device, length = space.between.device, len(space.between)
    chosen, found, taken = (
        [],
        0,
        [block for block in F.normalize(real.to(device), dim=1).split(BLOCK) if len(block)],
    )
    rng = generator_for(seed, "identities")
    while found < count:
        vectors = space.invented(torch.randn(BLOCK, length, generator=rng).to(device))
        units, occupied = F.normalize(vectors, dim=1), len(real) + found
        for others in taken:
            is_clear = (units @ others.T).amax(1) < limit
            vectors, units = vectors[is_clear], units[is_clear]
        clear_share, kept = len(units) / BLOCK, _apart(units, limit)[: count - found]
        chosen.append(vectors[kept].cpu())
        if taken and len(taken[-1]) + len(kept) <= BLOCK:
            taken[-1] = torch.cat([taken[-1], units[kept]])
        else:
            taken.append(units[kept])
        found += len(kept)
        if found < count and (fitting := _capacity(clear_share, occupied, found, count)) is not None:
            raise Crowded(fitting, count, limit)
    del taken
    return torch.cat(chosen)


def _apart(units: Tensor, limit: float) -> Tensor:
    """Those that are not too near to an earlier one that is kept."""
    clashes, is_kept = (units @ units.T >= limit).triu(1).cpu(), torch.ones(len(units), dtype=torch.bool)
    for index in clashes.any(1).nonzero()[:, 0].tolist():
        if is_kept[index]:
            is_kept &= ~clashes[index]
    return is_kept.nonzero()[:, 0]


def _capacity(clear_share: float, occupied: int, found: int, wanted: int) -> int | None:
    """How many fit, once it is plain that `wanted` do not. The clear share falls exponentially."""
    if clear_share <= FULL:
        return found
    estimate = occupied * math.log(FULL) / math.log(clear_share) if clear_share < 0.8 else math.inf
    return round(estimate) if found > 5 * BLOCK and wanted > 4 * estimate else None
