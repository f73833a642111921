"""The functions of CMCGAN's tools."""

import warnings
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from ganloom.errors import InputError
from ganloom.files import require_new
from ganloom.media import save
from ganloom.media.editing import CONTAINERS, is_video
from ganloom.media.kinds import medium_by_name
from ganloom.media.pictures import PICTURE_SUFFIXES, read_picture
from ganloom.media.sounds import SILENCE, read_sound
from ganloom.progress import ProgressSink
from ganloom.randomness import generator_for
from ganloom.recipes.cmcgan import films
from ganloom.recipes.cmcgan.model import CMCGAN
from ganloom.recipes.cmcgan.networks import Generator
from ganloom.recipes.cmcgan.tools import ToImage, ToSound, Translate
from ganloom.tools.declaring import Result
from ganloom.tools.outputs import output_paths, usable_files
from ganloom.tools.zips import taking_zips

LONG = 3  # windows. A picture of one of them leaves out most of such a sound.


@taking_zips("inputs")
def to_image(model: CMCGAN, request: ToImage, progress: ProgressSink) -> Result:
    form, variations, notes = model.spec.spectrogram, request.variations, []
    window, seconds = form.samples / form.rate, {}

    def check(file: Path) -> None:
        if read_sound(file, form.rate, form.samples).abs().max() < SILENCE:
            warnings.warn(f"{file} is silent.", stacklevel=1)
        seconds[file] = films.sound_seconds(file)

    files, suffixes = usable_files(request.inputs, check, request.strict), (*PICTURE_SUFFIXES, *CONTAINERS)
    jobs = output_paths(request.inputs, files, request.out, lambda _: suffixes, variations, request.format)
    results = [*chain(*jobs.values())]
    are_videos = results[0].suffix.lower() in CONTAINERS
    if "fps" in request.given() and not are_videos:
        raise InputError("--fps has an effect only on a video. Add --format mp4, or leave --fps out.")
    for file, paths in progress.track(jobs.items(), len(jobs), "translating", "file"):
        if are_videos:
            for index, path in enumerate(paths):
                translate = _steady(model, model.generators.to_picture, request, index)
                films.give_pictures(model.spec, translate, file, path, request.fps, progress)
            continue
        pictures = model.to_image(file, variations=variations, label=request.label, seed=request.seed)
        for picture, path in zip(pictures, paths, strict=True):
            save(picture, path)
    if not are_videos and (long := [file for file in files if seconds[file] > LONG * window]):
        notes.append(
            f"A picture shows only the loudest {window:.2g} s of a long sound, such as {long[0]}. "
            "--format mp4 makes a video of all of it."
        )
    return Result(files=results, notes=notes)


@taking_zips("inputs")
def to_sound(model: CMCGAN, request: ToSound, progress: ProgressSink) -> Result:
    videos, variations = set(), request.variations

    def check(file: Path) -> None:
        """An animation is a picture, unless the result is named as a video."""
        if request.out.suffix.lower() not in CONTAINERS or not is_video(file):
            try:
                read_picture(file)
                return
            except InputError:
                if not is_video(file) and medium_by_name(file.name) != "video":
                    raise
        films.video_facts(file)
        videos.add(file)

    def suffixes(file: Path) -> Sequence[str]:
        return [*CONTAINERS, ".wav"] if file in videos else [".wav"]

    files = usable_files(request.inputs, check, request.strict)
    if request.spectrogram and videos == files.keys():
        raise InputError(f"--spectrogram is for pictures, and {request.inputs} has only video. Leave it out.")
    jobs = output_paths(request.inputs, files, request.out, suffixes, variations)
    waves = [path for file, paths in jobs.items() if file not in videos for path in paths]
    pictures = {path: path.with_suffix(".spectrogram.png") for path in waves if request.spectrogram}
    require_new(pictures.values())
    for file, paths in progress.track(jobs.items(), len(jobs), "translating", "file"):
        if file in videos:
            for index, path in enumerate(paths):
                translate = _steady(model, model.generators.to_sound, request, index)
                films.give_sound(model.spec, translate, file, path, progress)
            continue
        sounds = model.to_spectrograms(file, variations=variations, label=request.label, seed=request.seed)
        for sound, path in zip(sounds, paths, strict=True):
            save(model.spec.spectrogram.to_wave(sound), path, rate=model.sound_rate)
            if pictures:
                save(sound.flip(1), pictures[path])
    return Result(files=[*chain(*jobs.values()), *pictures.values()])


def _steady(model: CMCGAN, generator: Generator, request: Translate, variation: int) -> films.Translator:
    """One z serves a whole video, so that its voice or its look changes only with the input."""
    return model.translator(generator, request.label, generator_for(request.seed, "film", variation))
