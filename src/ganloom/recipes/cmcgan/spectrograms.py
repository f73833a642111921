"""Waves to mel spectrograms that a network can draw, and back by Griffin-Lim."""

import math
from functools import lru_cache

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from ganloom.config.settings import Section

QUIETEST_RAISED = 0.01  # a lower peak is amplified no more than this one, so that hiss stays quiet
PLAYED_PEAK = 0.7
PHASE_ROUNDS = 48


class Spectrogram(Section):
    """A spectrogram is (1, bands, bands) in −1..1: frequency rising with the row, and time along it."""

    rate: PositiveInt
    samples: PositiveInt
    bands: PositiveInt
    range_db: PositiveFloat
    """−1 lies this far below 1, which is the level of a low full-scale tone."""

    @property
    def hop(self) -> int:
        return math.ceil(self.samples / (self.bands - 1))

    @property
    def window(self) -> int:
        return 1 << (max(16 * self.bands, 2 * self.hop) - 1).bit_length()

    @property
    def top_db(self) -> float:
        return 10 * math.log10((self.window / 4) ** 2 * float(self._filters().max()))

    def of(self, wave: Tensor) -> Tensor:
        """A wave of at most `samples` is centred in that length, and its peak raised to full scale."""
        spare, length = self.samples - len(wave), (self.bands - 1) * self.hop
        wave = F.pad(
            wave / wave.abs().max().clamp(min=QUIETEST_RAISED), (spare // 2, length - len(wave) - spare // 2)
        )
        return self.from_decibels(10 * (self._filters() @ self._stft(wave).abs().square() + 1e-20).log10())[
            None
        ]

    def from_decibels(self, levels: Tensor) -> Tensor:
        return (1 + 2 * (levels - self.top_db) / self.range_db).clamp(-1, 1)

    def to_wave(self, spectrogram: Tensor) -> Tensor:
        levels = (spectrogram[0].cpu().float().clamp(-1, 1) - 1) * self.range_db / 2
        # The floor stands for silence.
        mel = 10 ** (self.top_db / 10) * (10 ** (levels / 10) - 10 ** (-self.range_db / 10)).clamp(min=0)
        filters = self._filters()
        power = filters.T @ mel
        for _ in range(30):  # multiplicative updates, which keep the power non-negative
            power *= filters.T @ (mel / (filters @ power + 1e-20)) / (filters.sum(0)[:, None] + 1e-20)

        # Griffin-Lim with momentum (Perraudin et al., 2013)
        magnitudes, rng = power.sqrt(), torch.Generator().manual_seed(0)
        guess = before = torch.randn(power.shape, dtype=torch.complex64, generator=rng)
        for _ in range(PHASE_ROUNDS):
            consistent = self._stft(self._wave(magnitudes * guess.sgn()))
            guess, before = consistent + 0.99 * (consistent - before), consistent
        wave = self._wave(magnitudes * guess.sgn())[: self.samples]
        return wave * (PLAYED_PEAK / wave.abs().max().clamp(min=1))

    def _stft(self, wave: Tensor) -> Tensor:
        taper = torch.hann_window(self.window)
        return torch.stft(wave, self.window, self.hop, window=taper, pad_mode="constant", return_complex=True)

    def _wave(self, spectrum: Tensor) -> Tensor:
        return torch.istft(spectrum, self.window, self.hop, window=torch.hann_window(self.window))

    def _filters(self) -> Tensor:
        return mel_filters(self.rate, self.window, self.bands)


@lru_cache
def mel_filters(rate: int, window: int, bands: int) -> Tensor:
    """Triangles (bands, bins) of equal area on Slaney's scale: linear up to 1 kHz, logarithmic above."""
    step, top = math.log(6.4) / 27, rate / 2
    mels = torch.linspace(0, 15 + math.log(top / 1000) / step if top > 1000 else 0.015 * top, bands + 2)
    edges = torch.where(mels < 15, mels / 0.015, 1000 * ((mels - 15) * step).exp())[:, None]  # Hz
    low, centre, high, bins = edges[:-2], edges[1:-1], edges[2:], torch.linspace(0, top, window // 2 + 1)
    return (
        torch.minimum((bins - low) / (centre - low), (high - bins) / (high - centre)).clamp(min=0)
        * 2
        / (high - low)
    )
