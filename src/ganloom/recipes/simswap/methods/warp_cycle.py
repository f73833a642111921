"""The generator and the stages of warp.py, with the cycle or feature loss of published.py on swaps."""

from torch import Tensor

from ganloom.engine.recipe import Batch
from ganloom.recipes.simswap.methods.vector import Vector
from ganloom.recipes.simswap.methods.warp import Warp
from ganloom.recipes.simswap.settings import WarpCycleSettings


class WarpCycle(Warp, Vector):
    settings: WarpCycleSettings

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        return Vector.generator_loss(self, batch)
