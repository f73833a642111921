"""The motion network: a path of styles w, from its first point and a noise vector per step."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Motion(nn.Module):
    basis: Tensor  # V (directions, latent), unit rows
    deviations: Tensor  # s; zero until the basis is fitted, which gives still clips

    def __init__(self, latent: int, directions: int, step_size: float, state: int) -> None:
        super().__init__()
        self.step_size = step_size  # λ
        self.encoder, self.cell = nn.LSTMCell(latent, state), nn.LSTMCell(latent, state)
        self.to_step = nn.Linear(state, directions)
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

    def forward(self, first: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """From w₁ (batch, latent) and ε (batch, steps, latent): every w, w₁ included, and ε as recovered."""
        with torch.autocast(first.device.type, enabled=False):  # steps are small beside w, and add up
            state, states = self.encoder(first), []
            for step_noise in noise.unbind(1):
                state = self.cell(step_noise, state)
                states.append(torch.cat(state, dim=1))
            both = torch.stack(states, dim=1)
            shares = self.to_step(both[..., : self.cell.hidden_size]).tanh()
            steps = (self.step_size * self.deviations * shares) @ self.basis
            return torch.cat([first[:, None], steps], dim=1).cumsum(1), self.to_noise(both)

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
