"""Translating whole videos and long sounds, a window at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.base.progress import ProgressSink
from ganloom.media.containers import UnreadableMedia
from ganloom.media.pictures import cover, opaque
from ganloom.media.sounds import decode_sound, inspect_sound
from ganloom.media.video import VideoFacts, frames_at, inspect_video
from ganloom.recipes.cmcgan.dubbing import dub, illustrate
from ganloom.recipes.cmcgan.spec import Spec
from ganloom.recipes.cmcgan.windows import overlap_add, windows_of

OVERLAP = 1 / 8  # of a window, over which it fades into the next
EDGE = 3 / 16  # of a window: as far as a cut's spectral leakage reaches, with the usual --sound.jitter

Translator = Callable[[Tensor], Tensor]


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except UnreadableMedia as error:
        raise InputError(f"Cannot translate {file}: {error}. Give a playable one.") from None


def video_facts(video: Path) -> VideoFacts:
    with _reading(video), video.open("rb") as file:
        return inspect_video(file)


def sound_seconds(sound: Path) -> float:
    with _reading(sound), sound.open("rb") as file:
        return inspect_sound(file)[1]


def translate_video(
    spec: Spec, translate: Translator, video: Path, out: Path, progress: ProgressSink
) -> None:
    """Each window of the sound comes from the frame at its middle, as in training."""
    form, (channels, height, width), facts = spec.spectrogram, spec.picture, video_facts(video)
    overlap, length = math.ceil(OVERLAP * form.samples), math.ceil(facts.seconds * form.rate)
    times = [(start + form.samples / 2) / form.rate for start in range(0, length, form.samples - overlap)]
    with _reading(video), video.open("rb") as file:
        frames = frames_at(file, facts, times, max(height, width))
        waves = (
            form.to_wave(_without_edge_clicks(translate(cover(opaque(frame, channels), (height, width)))))
            for frame in progress.track(frames, len(times), video.name, "window")
        )
        dub(video, facts, out, overlap_add(waves, overlap, length), form.rate)


def _without_edge_clicks(spectrogram: Tensor) -> Tensor:
    """A piece that is cut out of a sound has a click at each end, which the generator learns to draw.

    So no band may be louder at an edge than just inside it. A sound that fades in or out keeps its shape.
    """
    steps = spectrogram.shape[2]
    edge = round(EDGE * steps)
    return spectrogram.minimum(spectrogram[:, :, torch.arange(steps).clamp(edge, steps - 1 - edge)])


def translate_sound(
    spec: Spec, translate: Translator, sound: Path, out: Path, fps: float, progress: ProgressSink
) -> None:
    """Each frame comes from the window of sound around it."""
    form, count = spec.spectrogram, max(1, math.ceil(sound_seconds(sound) * fps - 1e-6))
    centres = (round((index + 0.5) / fps * form.rate) for index in range(count))
    with _reading(sound), sound.open("rb") as file:
        windows = windows_of((part for _, part in decode_sound(file, form.rate)), centres, form.samples)
        pictures = (translate(form.of(wave)) for wave in progress.track(windows, count, sound.name, "frame"))
        illustrate(sound, out, pictures, fps)
