"""The losses of published.py with the additions of additions.py, on a generator that sees only the vector."""

import torch

from ganloom.engine.recipe import Batch, Phase
from ganloom.faces.data.augment import colour_jitter
from ganloom.recipes.simswap.additions import Additions
from ganloom.recipes.simswap.methods.published import Published
from ganloom.recipes.simswap.pairs import Task
from ganloom.recipes.simswap.settings import VectorSettings, WarpCycleSettings


class Vector(Additions, Published):
    settings: VectorSettings | WarpCycleSettings

    def augmented_task(self, batch: Batch, swaps: bool, disguised: float) -> Task:
        loss, views = self.settings.loss, self.random_views(batch)
        target, double = self.target_and_double(batch, views[0], bool(disguised))
        given = target = colour_jitter(target, batch, loss.jitter / 2)
        if disguised:
            given = torch.where(batch.rand(1, 1, 1) < disguised, self.disguise(target, double, batch), target)
        is_invented = batch.rand(1) < loss.invented if loss.invented and swaps else None
        return Task(target, given, *self.task_vectors(batch, swaps, views, is_invented))

    def swapping_phases(self) -> list[Phase]:
        """In the published order, unless the critic needs the generator's fakes."""
        phases = super().swapping_phases()
        is_critic_first = self.settings.loss.schedule == "cycle" and not self.settings.optim.reuse_fakes
        return phases[::-1] if is_critic_first else phases
