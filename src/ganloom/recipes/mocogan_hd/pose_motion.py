"""Motion that changes only the pose code of a layered generator's style, so the subject stays as it is."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ganloom.nets.stylegan2.flow import Flow
from ganloom.nets.stylegan2.layers import normalise

HISTORY = 4  # poses that the next one depends on


class PoseMotion(nn.Module):
    """A flow draws each pose given the last few. It has no other state, so frame 1,000 is like frame 5.

    A history is (batch, HISTORY, pose), latest first, with zeros from before the clip began.
    """

    def __init__(self, pose: int, width: int, steps: int) -> None:
        super().__init__()
        self.pose, self.flow = pose, Flow(pose, HISTORY * pose, width, steps)

    @property
    def is_trained(self) -> bool:
        return bool(self.flow.last.weight.any())

    def path(self, first: Tensor, noise: Tensor) -> Tensor:
        """From w₁ (batch, latent) and ε (batch, steps, latent): every w, w₁ included."""
        return torch.stack(list(self._styles(first, iter(noise.unbind(1)))), dim=1)

    def walk(self, first: Tensor, rng: torch.Generator) -> Iterator[Tensor]:
        """Endless, one w (latent,) at a time."""
        noise = iter(lambda: torch.randn(1, len(first), generator=rng).to(first.device), None)
        return (style[0] for style in self._styles(first[None], noise))

    def _styles(self, first: Tensor, noises: Iterator[Tensor]) -> Iterator[Tensor]:
        yield first
        content, pose = first[:, : -self.pose], first[:, -self.pose :]
        history = torch.zeros_like(pose).repeat(1, HISTORY)
        for noise in noises:
            history = torch.cat([pose, history[:, : -self.pose]], dim=1)
            pose = normalise(self.flow(noise[:, -self.pose :], history))
            yield torch.cat([content, pose], dim=1)
