"""A distribution over latents that stays near the codes which were fitted to the training pictures."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

NEIGHBOURS = 11
REACH = (0.45, 0.5)  # how far from one code towards the other. Less would give near copies.
JITTER = 0.05  # beside entries of about 1


class CodePrior(nn.Module):
    """Turns a normal latent into a blend of one code and a neighbour of the same class."""

    labels: Tensor

    def __init__(self, count: int, latent: int) -> None:
        super().__init__()
        self.directions = nn.Parameter(torch.randn(count * latent))  # flat, as Muon must leave it to Adam
        self.register_buffer("labels", torch.zeros(count, dtype=torch.long))

    def start_at(self, codes: Tensor, labels: list[int]) -> None:
        self.directions.data, self.labels = codes.flatten(), torch.tensor(labels)

    @property
    def codes(self) -> Tensor:
        """(count, latent), as long as normal latents are."""
        rows = self.directions.view(len(self.labels), -1)
        return F.normalize(rows) * math.sqrt(rows.shape[1])

    def forward(self, latents: Tensor, labels: Tensor | None) -> Tensor:
        codes = self.codes.detach()
        # The first three entries, made uniform, choose the code, its neighbour and the blend.
        uniform = 0.5 + 0.5 * torch.erf(latents.repeat(1, 3)[:, :3] / math.sqrt(2))
        which, partner, reach = uniform.split(1, dim=1)
        wanted = torch.zeros_like(which, dtype=torch.long) if labels is None else labels[:, None]
        is_member = self.labels == wanted * (self.labels.amax(0) > 0)  # all, if the codes have no classes
        members = is_member.sum(1, keepdim=True)
        rank = torch.minimum((which * members).long(), members - 1)
        first = codes[(is_member.cumsum(1) <= rank).sum(1)]
        with torch.autocast(codes.device.type, enabled=False):  # 16 bits would tie near neighbours
            similarity = (first @ codes.T).masked_fill(~is_member, -math.inf)
        nearest = similarity.topk(min(1 + NEIGHBOURS, len(codes))).indices  # itself first
        others = (members - 1).clamp(max=NEIGHBOURS)
        second = codes[nearest.gather(1, torch.minimum(1 + (partner * others).long(), others))[:, 0]]
        return first + (REACH[0] + reach * (REACH[1] - REACH[0])) * (second - first) + JITTER * latents
