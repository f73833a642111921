"""Regression on the real clips' paths through the latent space, first alone and then beside the critics.

    tracing   weight × ‖path − real path‖² / Var(w) − mean cos(ε̂, ε)
    motion    the terms of adversarial.py + weight × ‖path − real path‖² / Var(w)

A briefly trained generator's frames are easy to tell from real ones by appearance. The critics then say
little about motion, and lead the paths out of the region where the generator draws well. The real paths
stay inside it, and following them needs no picture to be drawn.
"""

from functools import cached_property

import torch
from torch import Tensor

from ganloom.engine.recipe import Batch, Phase, Stage
from ganloom.engine.schedules import named_schedule
from ganloom.optim.muon import Muon
from ganloom.recipes.mocogan_hd.methods.adversarial import Adversarial
from ganloom.recipes.mocogan_hd.methods.published import Terms
from ganloom.recipes.mocogan_hd.nearest_paths import NEIGHBOURS, NearestPaths
from ganloom.recipes.mocogan_hd.settings import TraceSettings

PATHS_PER_EXAMPLE, TRIES = 8, 4
FADE = 0.85  # per step, of what sets a path's start apart from the average of its neighbours


class Trace(Adversarial):
    settings: TraceSettings  # type: ignore[assignment]

    def tracing_loss(self, batch: Batch) -> Terms:
        distance, noise, recovered = self.regression(batch)
        return {
            "trace": self.settings.trace.weight * distance,
            "mutual_information": self.mutual_information(noise, recovered),
        }

    def path_terms(self, batch: Batch, path: Tensor) -> Terms:
        return super().path_terms(batch, path) | {
            "trace": self.settings.trace.weight * self.regression(batch)[0]
        }

    def regression(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The distance to real paths, the noise ε, and ε̂.

        One start has several futures. Only the nearest of a few tries is pulled to each, or the motion
        would be their average, which stands still (implicit maximum likelihood; Li and Malik, 2018).
        """
        found = self.nearest
        windows, frames, latent = found.paths.shape
        chosen, neighbour = (
            (batch.rand(PATHS_PER_EXAMPLE) * n).long().flatten() for n in (windows, NEIGHBOURS)
        )
        first, real = found.styles[found.starts[chosen, neighbour]], found.paths[chosen]
        fading = FADE ** torch.arange(frames, device=first.device)[:, None]
        target = real + fading * (first - real[:, 0])[:, None]

        noise = batch.randn(PATHS_PER_EXAMPLE, TRIES, frames - 1, latent).flatten(0, 1)
        with torch.no_grad():
            tries, _ = self.motion(first.repeat_interleave(TRIES, dim=0), noise.flatten(0, 1))
            best = (tries.unflatten(0, (-1, TRIES)) - target[:, None]).square().sum((2, 3)).argmin(1)
        noise = noise[torch.arange(len(noise), device=best.device), best]
        path, recovered = self.motion(first, noise)
        return self.distance(path, target), noise, recovered

    def distance(self, path: Tensor, target: Tensor) -> Tensor:
        """‖path − target‖² / Var(w)."""
        return (path - target).square().sum(2).mean() / self.motion.deviations.square().sum()

    @cached_property
    def nearest(self) -> NearestPaths:
        return NearestPaths(self.model, self.data, self.settings.trace.samples, self.settings.seed)

    def build_caches(self) -> None:
        _ = self.nearest

    def motion_stages(self) -> list[Stage]:
        return [self.tracing_stage(), *super().motion_stages()]

    def tracing_stage(self) -> Stage:
        return self.stage_of_motion("tracing", self.settings.trace.steps, self._tracing_phases, cost=0.4)

    def _tracing_phases(self) -> list[Phase]:
        lr, schedule = self.settings.trace.lr, named_schedule(self.settings.optim.schedule)
        muon = Muon(self.motion.parameters(), lr, (0.9, 0.99), matrix_lr=lr, momentum=0.9)
        return [Phase("tracing", muon, self.tracing_loss, schedule=schedule, ema=self._ema())]
