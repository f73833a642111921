"""Augmentation of spectrograms (batch, 1, bands, time) in −1..1."""

import math

import torch
from torch import Tensor

from ganloom.augment.draws import Draws
from ganloom.backend.kernels import grid_sample

RIPPLES = 4  # cosines over the bands, of which a random equaliser's curve is made


def shift_pitch_and_tempo(sounds: Tensor, draws: Draws, pitch: float, speed: float) -> Tensor:
    """Moved up or down by up to the share `pitch` of the bands, and up to 1 + `speed` times as fast or slow.

    The mel scale is mostly logarithmic, so a move along it is a change of pitch.
    """
    rise, tempo = (2 * draws.rand(2, 1, 1) - 1).unbind(1)
    bands, steps = (
        (2 * torch.arange(side, device=sounds.device) + 1) / side - 1 for side in sounds.shape[2:]
    )
    sources = steps * (1 + speed) ** tempo, bands[:, None] + 2 * pitch * rise
    grid = torch.stack(torch.broadcast_tensors(*sources), dim=3)
    return grid_sample(sounds, grid, "border")


def random_equaliser(sounds: Tensor, draws: Draws, decibels: float, range_db: float) -> Tensor:
    """As through another microphone: each band is louder or softer by about `decibels`, smoothly."""
    gains = 2 * decibels / range_db * _smooth_gains(sounds, draws)
    return (sounds + gains * (4 * (sounds + 1)).clamp(max=1)).clamp(-1, 1)  # silence stays silent


def add_noise(sounds: Tensor, draws: Draws, level: float, range_db: float) -> Tensor:
    """With background noise that reaches up to the share `level` of the way from silence to full scale."""
    nepers = range_db / 2 * math.log(10) / 10  # of power, per unit of a spectrogram
    grain = draws.randn(*sounds.shape[1:]) * 0.5 + _smooth_gains(sounds, draws)  # in nepers
    floor = 2 * level * (2 * draws.rand(1, 1, 1) - 1) - 1
    return (torch.logaddexp(nepers * sounds, nepers * floor + grain) / nepers).clamp(-1, 1)


def _smooth_gains(sounds: Tensor, draws: Draws) -> Tensor:
    """(batch, 1, bands, 1), smooth, with a variance of about 1."""
    bands = torch.linspace(0, math.pi, sounds.shape[2], device=sounds.device)
    ripples = (torch.arange(RIPPLES, device=sounds.device)[:, None] * bands).cos()
    return (draws.randn(RIPPLES, 1) * ripples).sum(1)[:, None, :, None] * math.sqrt(2 / (RIPPLES + 1))
