"""The real clips as paths of fitted codes."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.backend.kernels import padded_avg_pool
from ganloom.media.pictures import to_bytes
from ganloom.recipes.mocogan_hd.frames import Frames
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.stylegan2.codes import CODE_SCALE

SMOOTHINGS = 6  # which blur the first codes over about two frames each way


def smooth_codes(codes: Tensor, lengths: list[int]) -> Tensor:
    """Codes that start as smooth paths stay fairly smooth, which makes them easier to follow."""
    paths = []
    for path in codes.split(lengths):
        for _ in range(SMOOTHINGS):
            path = padded_avg_pool(path.T[:, None], (1, 3), 1, (0, 1), count_include_pad=False)[:, 0].T
        paths.append(path)
    return CODE_SCALE * codes.shape[1] ** 0.5 * F.normalize(torch.cat(paths))


class CodedClips:
    """A path turns back at each end, so that it goes on for ever. A `place` on it is a frame's number."""

    @torch.no_grad()
    def __init__(self, model: MoCoGAN, frames: Frames) -> None:
        generator, self.frames, self.stride = model.image.generator, model.spec.frames, model.spec.stride
        self.styles = generator.styles_of_codes(generator.prior.codes, None)[:, 0]
        lengths = torch.tensor(frames.lengths, device=model.device)
        # For each frame: the first of its clip, and the frames from that to the last.
        self.firsts = (lengths.cumsum(0) - lengths).repeat_interleave(lengths)
        self.spans = (lengths - 1).repeat_interleave(lengths)
        drawn = (model.render(part[None], generator.stored_noise)[0] for part in self.styles.split(32))
        self.pictures = torch.cat([to_bytes(part) for part in drawn]).to(model.device)

    def reconstructions(self, places: Tensor) -> Tensor:
        """The windows that begin at `places`, as bytes."""
        times = self.stride * torch.arange(self.frames, device=places.device)
        return self.pictures[self._later(places, times)]

    def styles_at(self, places: Tensor, times: Tensor) -> Tensor:
        """(batch, times, latent): the styles so many frames on, interpolated between frames."""
        before, after = (self.styles[self._later(places, times.long() + n)] for n in (0, 1))
        return before.lerp(after, times.frac()[..., None])

    def _later(self, places: Tensor, times: Tensor) -> Tensor:
        """(batch, times): the places so many frames on."""
        first, span = self.firsts[places, None], self.spans[places, None]
        return first + span - ((places[:, None] - first + times) % (2 * span) - span).abs()
