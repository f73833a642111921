"""The real clips as paths through a generator's latent space, estimated by nearest-neighbour search."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.media.resize import scaled_to
from ganloom.recipes.mocogan_hd.clips import ClipSet
from ganloom.recipes.mocogan_hd.model import MoCoGAN

WINDOWS, NEIGHBOURS, SIDE = 1024, 16, 32  # paths; samples averaged per frame; pixels that are compared


class NearestPaths:
    """A frame's style is the mean of those of its nearest neighbours among `samples` generated pictures."""

    @torch.no_grad()
    def __init__(self, model: MoCoGAN, clips: ClipSet, samples: int, seed: int) -> None:
        size = scaled_to(model.spec.size, min(SIDE, max(model.spec.size)))

        def descriptors(frames: Tensor) -> Tensor:
            """Without the mean colour, which the generator gets wrong more often than shapes."""
            small = F.adaptive_avg_pool2d(frames[:, :3].to(model.device), size)
            return (small - small.mean((2, 3), keepdim=True)).flatten(1)

        self.styles = model.image.styles(generator_for(seed, "traces"), samples)[:, 0]
        noise = model.image.generator.stored_noise
        drawn = torch.cat([descriptors(model.render(part[None], noise)[0]) for part in self.styles.split(32)])
        real = torch.cat([descriptors(window) for window in clips.spread(WINDOWS)])
        parts = [
            torch.cdist(part, drawn).topk(NEIGHBOURS, largest=False).indices for part in real.split(2048)
        ]
        nearest = torch.cat(parts).unflatten(0, (-1, clips.frames))
        self.starts = nearest[:, 0]  # (windows, neighbours), into `styles`
        self.paths = torch.stack([self.styles[window].mean(1) for window in nearest])
