"""The functions of CMCGAN's tools."""

import warnings
from itertools import chain
from pathlib import Path

from torch import Tensor

from ganloom.files import require_new
from ganloom.media import save
from ganloom.media.pictures import PICTURE_SUFFIXES, read_picture
from ganloom.media.sounds import SILENCE, read_sound
from ganloom.progress import ProgressSink
from ganloom.recipes.cmcgan.model import CMCGAN
from ganloom.recipes.cmcgan.tools import ToImage, ToSound
from ganloom.tools.declaring import Result
from ganloom.tools.outputs import output_paths, usable_files


def to_image(model: CMCGAN, request: ToImage, progress: ProgressSink) -> Result:
    form, variations = model.spec.spectrogram, request.variations

    def read(file: Path) -> Tensor:
        wave = read_sound(file, form.rate, form.samples)
        if wave.abs().max() < SILENCE:
            warnings.warn(f"{file} is silent.", stacklevel=1)
        return wave

    files = usable_files(request.inputs, read, request.strict)
    jobs = output_paths(
        request.inputs, files, request.out, lambda _: PICTURE_SUFFIXES, variations, request.format
    )
    for file, paths in progress.track(jobs.items(), len(jobs), "translating", "file"):
        pictures = model.to_image(read(file), variations=variations, label=request.label, seed=request.seed)
        for picture, path in zip(pictures, paths, strict=True):
            save(picture, path)
    return Result(files=[*chain(*jobs.values())])


def to_sound(model: CMCGAN, request: ToSound, progress: ProgressSink) -> Result:
    files, variations = usable_files(request.inputs, read_picture, request.strict), request.variations
    jobs = output_paths(request.inputs, files, request.out, lambda _: [".wav"], variations)
    waves = [*chain(*jobs.values())]
    pictures = {path: path.with_suffix(".spectrogram.png") for path in waves if request.spectrogram}
    require_new(pictures.values())
    for file, paths in progress.track(jobs.items(), len(jobs), "translating", "file"):
        sounds = model.to_spectrograms(file, variations=variations, label=request.label, seed=request.seed)
        for sound, path in zip(sounds, paths, strict=True):
            save(model.spec.spectrogram.to_wave(sound), path, rate=model.sound_rate)
            if pictures:
                save(sound.flip(1), pictures[path])
    return Result(files=[*waves, *pictures.values()])
