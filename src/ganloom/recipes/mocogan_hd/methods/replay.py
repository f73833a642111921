"""The losses of trace.py, on the fitted codes of blend.py, which give each clip's path exactly.

The regression is teacher-forced: the motion network is led along a real path, and predicts each next step.
"""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.engine.recipe import Batch, Stage
from ganloom.recipes.mocogan_hd.methods.blend import Blend
from ganloom.recipes.mocogan_hd.methods.trace import Trace
from ganloom.recipes.mocogan_hd.settings import ReplaySettings

PATHS_PER_EXAMPLE, WINDOWS = 4, 2  # and how many training windows long each is
TEMPO = 0.15  # the noise makes a path up to this share faster or slower, so that one start has many futures
PERTURBATION = 0.8  # the most noise on the teacher's path, in standard deviations of w


class Replay(Blend, Trace):
    settings: ReplaySettings  # type: ignore[assignment]

    def regression(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The teacher's path is perturbed, so that the network learns to recover from its own errors."""
        motion, (styles, nearest_frames) = self.motion, self.starts
        steps, latent = WINDOWS * self.data.frames, styles.shape[1]
        chosen = (batch.rand(PATHS_PER_EXAMPLE) * len(styles)).long().flatten()
        first, noise = styles[chosen], batch.randn(PATHS_PER_EXAMPLE, steps, latent).flatten(0, 1)
        pace = self.data.stride * (1 + TEMPO * noise[:, 0, :1].tanh())
        times = pace * torch.arange(1, steps + 1, device=first.device)
        target = self.coded.styles_at(nearest_frames[chosen], times)

        errors = batch.rand(PATHS_PER_EXAMPLE, 1, 1) * batch.randn(
            PATHS_PER_EXAMPLE, steps - 1, len(motion.basis)
        )
        perturbed = target[:, :-1] + (PERTURBATION * motion.deviations * errors.flatten(0, 1)) @ motion.basis
        teacher = torch.cat([first[:, None], perturbed], dim=1)
        path, recovered, _ = motion.unroll(motion.start(first, noise[:, 0]), noise, teacher)
        return self.distance(path, target), noise, recovered

    @cached_property
    @torch.no_grad()
    def starts(self) -> tuple[Tensor, Tensor]:
        """Sampled styles, and the number of the frame whose style is nearest to each."""
        rng = generator_for(self.settings.seed, "traces")
        styles = self.model.image.styles(rng, self.settings.trace.samples)[:, 0]
        return styles, torch.cdist(styles, self.coded.styles).argmin(1)

    def build_caches(self) -> None:
        _ = self.coded, self.starts

    def tracing_stage(self) -> Stage:
        """Its examples only give --epochs a length."""
        return replace(super().tracing_stage(), examples=self.motion_examples(), cost=1.2)
