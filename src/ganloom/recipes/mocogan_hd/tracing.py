"""The real clips as paths through the generator's latent space, for the motion network to follow.

A briefly trained generator's frames are easy to tell from real ones by their looks. The critics then say
little about motion, and lead the paths out of the region where the generator draws well. These paths stay
inside it, and following them needs no picture to be drawn.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.engine.recipe import Batch
from ganloom.media.resize import scaled_to
from ganloom.recipes.mocogan_hd.clips import ClipSet
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.mocogan_hd.motion import Motion

WINDOWS, NEIGHBOURS, SIDE = 1024, 16, 32  # paths; samples averaged per frame; pixels that are compared
PATHS_PER_EXAMPLE, TRIES = 8, 4
FADE = 0.85  # per step, of what sets a path's start apart from the average of its neighbours


class Traces:
    """A frame's style is the mean of those of the most alike among `samples` generated pictures."""

    @torch.no_grad()
    def __init__(self, model: MoCoGAN, clips: ClipSet, samples: int, seed: int) -> None:
        size = scaled_to(model.spec.size, min(SIDE, max(model.spec.size)))

        def looks(frames: Tensor) -> Tensor:
            """Without the overall colour, which the generator gets wrong more often than shapes."""
            small = F.adaptive_avg_pool2d(frames.to(model.device), size)
            return (small - small.mean((2, 3), keepdim=True)).flatten(1)

        self.styles = model.image.styles(generator_for(seed, "traces"), samples)[:, 0]
        noise = model.image.generator.stored_noise
        drawn = torch.cat([looks(model.render(part[None], noise)[0]) for part in self.styles.split(32)])
        real = torch.cat([looks(window) for window in clips.spread(WINDOWS)])
        parts = [
            torch.cdist(part, drawn).topk(NEIGHBOURS, largest=False).indices for part in real.split(2048)
        ]
        nearest = torch.cat(parts).unflatten(0, (-1, clips.frames))
        self.starts = nearest[:, 0]  # (windows, neighbours), into `styles`
        self.paths = torch.stack([self.styles[window].mean(1) for window in nearest])

    def loss(self, motion: Motion, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The squared distance to real paths in units of w's variance, the noise ε, and ε as recovered.

        One start has several futures. Only the nearest of a few tries is pulled to each, or the motion
        would be their average, which stands still (implicit maximum likelihood; Li and Malik, 2018).
        """
        windows, frames, latent = self.paths.shape
        chosen, neighbour = (
            (batch.rand(PATHS_PER_EXAMPLE) * n).long().flatten() for n in (windows, NEIGHBOURS)
        )
        first, real = self.styles[self.starts[chosen, neighbour]], self.paths[chosen]
        fading = FADE ** torch.arange(frames, device=first.device)[:, None]
        target = real + fading * (first - real[:, 0])[:, None]

        noise = batch.randn(PATHS_PER_EXAMPLE, TRIES, frames - 1, latent).flatten(0, 1)
        with torch.no_grad():
            tries, _ = motion(first.repeat_interleave(TRIES, dim=0), noise.flatten(0, 1))
            best = (tries.unflatten(0, (-1, TRIES)) - target[:, None]).square().sum((2, 3)).argmin(1)
        noise = noise[torch.arange(len(noise), device=best.device), best]
        path, recovered = motion(first, noise)
        distance = (path - target).square().sum(2).mean() / motion.deviations.square().sum()
        return distance, noise, recovered
