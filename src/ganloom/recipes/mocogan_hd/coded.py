"""The real clips as paths of fitted codes: exact, where `tracing.py` must guess."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.kernels import padded_avg_pool
from ganloom.backend.randomness import generator_for
from ganloom.engine.recipe import Batch
from ganloom.media.pictures import to_bytes
from ganloom.recipes.mocogan_hd.clips import Frames
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.mocogan_hd.motion import Motion
from ganloom.recipes.stylegan2.codes import CODE_SCALE

PATHS_PER_EXAMPLE, WINDOWS = 4, 2  # and how many training windows long each is
TEMPO = 0.15  # the noise makes a path up to this share faster or slower, so that one start has many futures
ASTRAY = 0.8  # the most that the motion is led beside a path, in deviations of w
SMOOTHINGS = 6  # which blur the first codes over about two frames each way


def smooth_codes(codes: Tensor, lengths: list[int]) -> Tensor:
    """Codes that start as smooth paths stay fairly smooth, which makes them easier to follow."""
    paths = []
    for path in codes.split(lengths):
        for _ in range(SMOOTHINGS):
            path = padded_avg_pool(path.T[:, None], (1, 3), 1, (0, 1), count_include_pad=False)[:, 0].T
        paths.append(path)
    return CODE_SCALE * codes.shape[1] ** 0.5 * F.normalize(torch.cat(paths))


class CodedTraces:
    """A path turns back at each end, so that it goes on for ever. A `place` on it is a frame's number."""

    @torch.no_grad()
    def __init__(self, model: MoCoGAN, frames: Frames, samples: int, seed: int) -> None:
        generator, self.frames, self.stride = model.image.generator, model.spec.frames, model.spec.stride
        self.styles = generator.styles_of_codes(generator.prior.codes, None)[:, 0]
        lengths = torch.tensor(frames.lengths, device=model.device)
        # For each frame: the first of its clip, and the frames from that to the last.
        self.firsts = (lengths.cumsum(0) - lengths).repeat_interleave(lengths)
        self.spans = (lengths - 1).repeat_interleave(lengths)
        self.starts = model.image.styles(generator_for(seed, "traces"), samples)[:, 0]
        self.places = torch.cdist(self.starts, self.styles).argmin(1)
        drawn = (model.render(part[None], generator.stored_noise)[0] for part in self.styles.split(32))
        self.pictures = torch.cat([to_bytes(part) for part in drawn]).to(model.device)

    def redrawn(self, places: Tensor) -> Tensor:
        """The windows that begin at `places`, as bytes."""
        times = self.stride * torch.arange(self.frames, device=places.device)
        return self.pictures[self._later(places, times)]

    def loss(self, motion: Motion, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The squared distance to real paths in units of w's variance, the noise ε, and ε as recovered.

        The motion is led along a path, from a sample near it, and must take each next step (teacher forcing).
        It is led beside the path, so that it also learns the way back from its own mistakes.
        """
        steps, latent = WINDOWS * self.frames, self.styles.shape[1]
        chosen = (batch.rand(PATHS_PER_EXAMPLE) * len(self.starts)).long().flatten()
        first, noise = self.starts[chosen], batch.randn(PATHS_PER_EXAMPLE, steps, latent).flatten(0, 1)
        pace = self.stride * (1 + TEMPO * noise[:, 0, :1].tanh())
        target = self._along(self.places[chosen], pace * torch.arange(1, steps + 1, device=first.device))
        astray = batch.rand(PATHS_PER_EXAMPLE, 1, 1) * batch.randn(
            PATHS_PER_EXAMPLE, steps - 1, len(motion.basis)
        )
        beside = target[:, :-1] + (ASTRAY * motion.deviations * astray.flatten(0, 1)) @ motion.basis
        led = torch.cat([first[:, None], beside], dim=1)
        path, recovered, _ = motion.unroll(motion.start(first, noise[:, 0]), noise, led)
        return (path - target).square().sum(2).mean() / motion.deviations.square().sum(), noise, recovered

    def _along(self, places: Tensor, times: Tensor) -> Tensor:
        before, after = (self.styles[self._later(places, times.long() + n)] for n in (0, 1))
        return before.lerp(after, times.frac()[..., None])

    def _later(self, places: Tensor, times: Tensor) -> Tensor:
        """(batch, times): the places so many frames on."""
        first, span = self.firsts[places, None], self.spans[places, None]
        return first + span - ((places[:, None] - first + times) % (2 * span) - span).abs()
