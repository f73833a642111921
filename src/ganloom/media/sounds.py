"""Sound files to mono waves (samples,) in −1..1, and back."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, groupby
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ganloom.base.errors import InputError, cause_of
from ganloom.media import limits
from ganloom.media.containers import UnreadableMedia, open_container, packets, refuse_endless, require_hours
from ganloom.media.marking import source_type

if TYPE_CHECKING:
    from av import AudioFrame

SILENCE = 1e-4  # a peak below this, 80 dB under full scale, is not heard


def inspect_sound(file: IO[bytes]) -> tuple[int, float]:
    """The sample rate and the length in seconds."""
    refuse_endless(file, "audio")
    rate, seconds = 0, 0.0
    for frame in _decoded(file):
        rate, seconds = frame.sample_rate, seconds + frame.samples / frame.sample_rate
    if not seconds:
        raise UnreadableMedia("it holds no samples")
    next(decode_sound(file, rate), None)  # some layouts decode but cannot be resampled
    return rate, seconds


def _decoded(file: IO[bytes]) -> "Iterator[AudioFrame]":
    """Like a player, this passes over damaged packets, and takes a cut-off recording as far as it goes."""
    import av

    seconds, lowest, highest = 0.0, limits.LOWEST_SAMPLE_RATE, limits.HIGHEST_SAMPLE_RATE
    with open_container(file, "audio") as container:
        for packet in packets(container, container.streams.audio[0]):
            with suppress(av.FFmpegError):
                for frame in packet.decode():
                    if not lowest <= frame.sample_rate <= highest:
                        raise UnreadableMedia(
                            f"its sample rate of {frame.sample_rate:,} Hz is not from {lowest} to {highest:,}"
                        )
                    require_hours(seconds := seconds + frame.samples / frame.sample_rate)
                    yield frame


def decode_sound(file: IO[bytes], rate: int) -> Iterator[tuple[float, Tensor]]:
    """The mean of the channels at `rate`, in short parts, each with its time stamp in seconds."""
    import av

    # Joined files may change their format midway, and a resampler takes only one.
    for _, frames in groupby(_decoded(file), lambda f: (f.format.name, f.layout.name, f.sample_rate)):
        resampler = av.AudioResampler("flt", rate=rate)
        for frame in chain(frames, [None]):
            try:
                parts = resampler.resample(frame)
            except av.FFmpegError as error:
                raise UnreadableMedia(f"its channels cannot be resampled ({error.strerror})") from None
            yield from map(_mono, parts)


def _mono(frame: "AudioFrame") -> tuple[float, Tensor]:
    channels = np.nan_to_num(frame.to_ndarray(), posinf=0, neginf=0).reshape(frame.samples, -1)
    # Some programs write floats on the scale of 16 bits. More is damage, and would overflow a spectrogram.
    return frame.time or 0.0, torch.from_numpy(channels.clip(-32768, 32768).mean(1))


def loudest_part(file: IO[bytes], rate: int, samples: int) -> Tensor:
    """Its `samples` in a row that hold most energy, or all of a shorter sound. Memory stays bounded."""
    best, pending, count = torch.zeros(0), [], 0
    for _, part in decode_sound(file, rate):
        pending.append(part)
        count += len(part)
        if count > 20 * samples:
            wave = torch.cat(pending)
            best = max(best, loudest(wave, samples), key=lambda wave: float(wave.square().sum()))
            pending, count = [wave[-samples:]], samples
    if not pending:
        raise UnreadableMedia("it holds no samples")
    return max(loudest(torch.cat(pending), samples), best, key=lambda wave: float(wave.square().sum()))


def loudest(wave: Tensor, samples: int) -> Tensor:
    if len(wave) <= samples:
        return wave
    energy = torch.cat([torch.zeros(1), wave.double().square().cumsum(0)])
    return wave.narrow(0, int((energy[samples:] - energy[:-samples]).argmax()), samples)


def read_sound(path: Path, rate: int, samples: int) -> Tensor:
    try:
        with path.open("rb") as file:
            refuse_endless(file, "audio")
            return loudest_part(file, rate, samples)
    except (OSError, UnreadableMedia) as error:
        raise InputError(
            f"Cannot read the sound {path}: {cause_of(error)}. Give a WAV, FLAC, MP3, OGG or M4A."
        ) from None


def encode_sound(wave: Tensor, rate: int) -> bytes:
    """A 16-bit WAV."""
    import av

    file, values = io.BytesIO(), (wave.detach().cpu().clamp(-1, 1) * 32767).round().short().numpy()
    with av.open(file, "w", format="wav") as container:
        container.metadata["comment"] = source_type()
        stream = container.add_stream("pcm_s16le", rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(values[None], "s16", "mono")
        frame.sample_rate = rate
        container.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()
