"""Several encoders as one. An adversarial pattern that fools one of them does not fool the ensemble."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

FLOOR = 0.3  # of the mean variance; weaker directions are mostly noise, and are not lifted further


class Joined(nn.Module):
    """The `parts` are IdentityEncoders. Their own vectors lie end to end."""

    def __init__(self, parts: Sequence[nn.Module], lengths: Sequence[int]) -> None:
        super().__init__()
        self.parts, self.lengths = nn.ModuleList(parts), list(lengths)

    def forward(self, faces: Tensor) -> Tensor:
        return torch.cat([part.uncentred(faces) for part in self.parts], 1)  # type: ignore[operator]

    def whitening(self, vectors: Tensor, strength: float) -> Tensor:
        """A matrix that gives each part of centred `vectors` the same weight, and lifts its weak directions.

        At `strength` 0, a few directions such as skin tone and sex decide every cosine. At 1, all do.
        """
        return torch.block_diag(*(_whitening(part, strength) for part in vectors.split(self.lengths, 1)))

    def completion(self, vectors: Tensor) -> Tensor:
        """A matrix that guesses the whole of centred `vectors` from their first part, by ridge regression."""
        first, others = vectors.double().tensor_split([self.lengths[0]], 1)
        products, same = first.T @ first, torch.eye(self.lengths[0])
        ridge = (FLOOR * products.diagonal().mean() + 1e-12) * same
        return torch.cat([same, torch.linalg.solve(products + ridge, first.T @ others).float()], 1)


def _whitening(vectors: Tensor, strength: float) -> Tensor:
    """ZCA, which changes smoothly with the vectors. Their mean squared length becomes 1."""
    variances, axes = torch.linalg.eigh((vectors.T @ vectors).double() / len(vectors))
    variances = variances.clamp(min=1e-12)
    gains = (variances + FLOOR * variances.mean()) ** (-strength / 2)
    return (axes * (gains / (gains.square() @ variances).sqrt()) @ axes.T).float()
