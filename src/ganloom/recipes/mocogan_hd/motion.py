"""The motion network: a path of styles w, from its first point and a noise vector per step."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

FORGET_BIASES = (-1, 4)  # with feedback, the units' memories last from one step to about fifty
NOISE_GAIN = 0.2  # and the noise is this much fainter than the places that they see


class State(NamedTuple):
    """Where a batch of paths stands."""

    first: Tensor  # w₁
    offset: Tensor  # from w₁, along each direction of the basis
    hidden: Tensor
    cell: Tensor


class Motion(nn.Module):
    """With `feedback` the LSTM sees where it is and where it began, which the published one must work out.

    It then starts from a random state, which chrono initialisation keeps (Tallec and Ollivier, 2018).
    Without that it learns to steer by w₁ alone, and all clips from one start take the same course.
    """

    basis: Tensor  # V (directions, latent), unit rows
    deviations: Tensor  # s; zero until the basis is fitted, which gives still clips
    centre: Tensor

    def __init__(
        self, latent: int, directions: int, step_size: float, state: int, feedback: bool = False
    ) -> None:
        super().__init__()
        self.step_size, self.feedback = step_size, feedback  # λ
        self.encoder = nn.LSTMCell(latent, state)
        self.cell = nn.LSTMCell(latent + 2 * directions * feedback, state)
        self.to_step = nn.Linear(state + 2 * directions * feedback, directions)
        self.to_noise = nn.Sequential(nn.Linear(2 * state, latent), nn.ReLU(), nn.Linear(latent, latent))
        self.register_buffer("basis", torch.zeros(directions, latent))
        self.register_buffer("deviations", torch.zeros(directions))

        for name, values in self.named_parameters():
            if "bias" in name:
                nn.init.zeros_(values)
            else:
                for gate in values.data.chunk(1 if name.startswith("to_") else 4):
                    nn.init.orthogonal_(gate)
        nn.init.normal_(self.to_step.weight, std=0.02)
        if feedback:
            self.register_buffer("centre", torch.zeros(latent))
            self.to_step.weight.data[:, state:] = 0
            self.to_cell = nn.Linear(latent, state, bias=False)
            nn.init.normal_(self.to_cell.weight, std=latent**-0.5)
            entering, forgetting, *_ = self.cell.bias_ih.data.chunk(4)
            entering.sub_(forgetting.add_(torch.linspace(*FORGET_BIASES, state)))

    def forward(self, first: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """From w₁ (batch, latent) and ε (batch, steps, latent): every w, w₁ included, and ε as recovered."""
        later, recovered, _ = self.unroll(self.start(first, noise[:, 0]), noise)
        return torch.cat([first[:, None], later], dim=1), recovered

    @property
    def is_trained(self) -> bool:
        return bool(self.deviations.any())

    def path(self, first: Tensor, noise: Tensor) -> Tensor:
        return self(first, noise)[0]

    def start(self, first: Tensor, noise: Tensor) -> State:
        """`noise` is the first step's."""
        with torch.autocast(first.device.type, enabled=False):
            hidden, cell = self.encoder(first)
            cell = cell + self.to_cell(noise) if self.feedback else cell
        return State(first, torch.zeros_like(first[:, : len(self.basis)]), hidden, cell)

    def unroll(
        self, state: State, noise: Tensor, teacher: Tensor | None = None
    ) -> tuple[Tensor, Tensor, State]:
        """The w after each step, ε as recovered, and the state after the last.

        With `teacher` (batch, steps, latent), each step starts from that w instead (teacher forcing).
        """
        first, offset, hidden, cell = state
        with torch.autocast(first.device.type, enabled=False):  # steps are small beside w, and add up
            offsets, memories = [], []
            given = None if teacher is None else (teacher - first[:, None]) @ self.basis.T
            if self.feedback:
                unit = self.deviations.square().mean().sqrt().clamp(min=1e-6)
                began = (first - self.centre) @ self.basis.T / unit
            for step, inputs in enumerate(noise.unbind(1)):
                offset = offset if given is None else given[:, step]
                if self.feedback:
                    places = torch.cat([began, began + offset / unit], dim=1)
                    inputs = torch.cat([NOISE_GAIN * inputs, places], dim=1)
                hidden, cell = self.cell(inputs, (hidden, cell))
                shares = self.to_step(torch.cat([hidden, places], dim=1) if self.feedback else hidden).tanh()
                offsets.append(offset := offset + self.step_size * self.deviations * shares)
                memories.append(torch.cat([hidden, cell], dim=1))
            path = first[:, None] + torch.stack(offsets, dim=1) @ self.basis
            return path, self.to_noise(torch.stack(memories, dim=1)), State(first, offset, hidden, cell)

    def standardised_offsets(self, paths: Tensor) -> Tensor:
        """(batch, frames, directions): from each path's start along the basis, in standard deviations."""
        with torch.autocast(paths.device.type, enabled=False):
            return (paths - paths[:, :1]) @ self.basis.T / self.deviations.clamp(min=1e-6)

    def fit_basis(self, batches: Iterable[Tensor]) -> None:
        """Centred principal components of the styles in `batches`."""
        count, total, products = 0, torch.zeros(()), torch.zeros(())
        for batch in batches:
            styles = batch.cpu().double()
            count, total, products = count + len(styles), total + styles.sum(0), products + styles.T @ styles
        variances, vectors = torch.linalg.eigh((products - total.outer(total) / count) / (count - 1))
        rows = vectors.T.flip(0)[: len(self.basis)]
        largest = rows.gather(1, rows.abs().argmax(1, keepdim=True))
        self.basis.copy_(rows * largest.sign())  # eigh's choice of sign differs between machines
        self.deviations.copy_(variances.flip(0)[: len(rows)].clamp(min=0).sqrt())
        if self.feedback:
            self.centre.copy_(total / count)
