"""The beats and the loudness of a piece of music, for each frame of a film."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ganloom.base.errors import InputError, cause_of
from ganloom.base.progress import current_sink
from ganloom.media.containers import UnreadableMedia
from ganloom.media.sounds import decode_sound

RATE, HOP, WINDOW = 11_025, 128, 512  # Hz, and samples
LONGEST_MINUTES = 30  # finding beats takes about 0.1 GB a minute
RELEASE = 0.15  # seconds in which a sound's push fades to 1/e


class Rhythm(NamedTuple):
    loudness: NDArray  # in 0..1
    beats: NDArray  # the strength of the beat that is nearest to this frame, and 0 between beats


def rhythm_of(path: Path, fps: float) -> Rhythm:
    """For as many frames as cover the whole piece."""
    try:
        from librosa.beat import beat_track
        from librosa.onset import onset_strength
    except ImportError:
        raise InputError("--music needs a beat finder. Run `pip install 'ganloom[music]'`.") from None
    wave = _read(path)
    frames = math.ceil(len(wave) / RATE * fps)
    with current_sink().task(2, "finding beats, which is slow the first time", "part") as tick:
        onsets = onset_strength(y=wave, sr=RATE, hop_length=HOP, n_fft=WINDOW, n_mels=48)
        tick()
        _, found = beat_track(onset_envelope=onsets, sr=RATE, hop_length=HOP, trim=False)
        tick()
    loudness, beats = _loudness(wave, fps, frames), np.zeros(frames)
    places = np.minimum((np.asarray(found) * HOP / RATE * fps).round().astype(int), frames - 1)
    beats[places] = 1e-6 + np.maximum(loudness, np.roll(loudness, -1))[places]
    return Rhythm(loudness, beats)


def _loudness(wave: NDArray, fps: float, frames: int) -> NDArray:
    """The root mean square around each frame. It rises at once and falls slowly, as a meter's needle does."""
    edges = ((np.arange(frames + 1) - 0.5) / fps * RATE).round().astype(int).clip(0, len(wave))
    energy = np.pad(np.square(wave, dtype=np.float64).cumsum(), (1, 0))
    levels, kept = np.sqrt(np.diff(energy[edges]) / np.diff(edges).clip(1)), math.exp(-1 / (RELEASE * fps))
    for frame in range(1, frames):
        levels[frame] = max(levels[frame], kept * levels[frame - 1])
    return levels / max(levels.max(), 1e-9)


def _read(path: Path) -> NDArray:
    parts, length = [], 0
    try:
        with path.open("rb") as file:
            for _, part in decode_sound(file, RATE):
                parts.append(part)
                if (length := length + len(part)) > LONGEST_MINUTES * 60 * RATE:
                    raise InputError(f"{path} lasts over {LONGEST_MINUTES} minutes. Cut it into parts.")
        if length < RATE:
            raise UnreadableMedia("it lasts less than a second")
    except (OSError, UnreadableMedia) as error:
        raise InputError(
            f"Cannot use the music {path}: {cause_of(error)}. Give a WAV, FLAC, MP3, OGG or M4A."
        ) from None
    return torch.cat(parts).numpy()
