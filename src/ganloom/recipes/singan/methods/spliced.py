"""Samples start from the photo's coarsest level in a new layout, and each is also a reconstruction.

Its target is the photo in that same layout. So one pass serves both terms, and the critic decides what
becomes of the seams.
"""

from torch import Tensor

from ganloom.engine.recipe import Batch
from ganloom.recipes.singan.crops import PairSource
from ganloom.recipes.singan.methods.norm_free import NormFreeSinGAN


class SplicedSinGAN(NormFreeSinGAN):
    architecture = "spliced"
    critic_width_ratio = 0.5
    reconstruction_share = 0.2
    source_type = PairSource
    source: PairSource

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        level, pairs = self.level, self.source.draw(batch)
        fake = level.refine(pairs.coarse, level.noise_scale * pairs.noise)
        batch.stash("real", pairs.real)
        batch.stash("fake", fake)
        error = fake - pairs.target
        # At a seam, only the error in brightness is weighted down: the critic is slow to see colour speckle.
        squared_error = error.square() - (1 - pairs.weight) * error.mean(1, keepdim=True).square()
        return {
            "adversarial": self.objective.generator(level.critic(fake).float()),
            "reconstruction": self.reconstruction_weight * squared_error.mean(),
        }
