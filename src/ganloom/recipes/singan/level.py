"""The level that is being trained."""

from dataclasses import dataclass

from torch import Tensor, nn

from ganloom.recipes.singan.networks import unpad


@dataclass(frozen=True)
class Level:
    index: int
    generator: nn.Module  # T_n
    critic: nn.Module  # D_n
    noise_scale: Tensor  # σ_n, as a view of the stack's buffer
    border: int

    def refine(self, coarse: Tensor, noise: Tensor) -> Tensor:
        """y_n = u_n + T_n(u_n + noise) (equation 3). Both carry the border, and the noise is scaled."""
        return unpad(coarse, self.border) + self.generator(coarse + noise)
