"""The functions of CMCGAN's tools."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.base.files import is_done, require_new
from ganloom.base.progress import ProgressSink
from ganloom.base.warnings import warn
from ganloom.media import save
from ganloom.media.editing import CONTAINERS, is_video
from ganloom.media.kinds import PICTURE_OR_VIDEO, SOUND_FORMATS, medium_by_name
from ganloom.media.pictures import PICTURE_SUFFIXES, read_picture
from ganloom.media.sounds import SILENCE, read_sound
from ganloom.recipes.cmcgan.model import CMCGAN
from ganloom.recipes.cmcgan.networks import Generator
from ganloom.recipes.cmcgan.tools import FPS_WITHOUT_VIDEO, ToImage, ToSound, Translate
from ganloom.recipes.cmcgan.videos import (
    Translator,
    sound_seconds,
    translate_sound,
    translate_video,
    video_facts,
)
from ganloom.tools.declaring import Result
from ganloom.tools.outputs import each_result, output_paths, usable_files
from ganloom.tools.paths import Paths, joined
from ganloom.tools.zips import taking_zips

LONG = 3  # windows. A picture of one of them leaves out most of such a sound.


@taking_zips("inputs")
def to_image(model: CMCGAN, request: ToImage, progress: ProgressSink) -> Result:
    model.label_index(request.label)  # refuses a wrong label before a file is read
    form, variations, notes = model.spec.spectrogram, request.variations, []
    window, seconds = form.samples / form.rate, {}

    def check(file: Path) -> None:
        if read_sound(file, form.rate, form.samples).abs().max() < SILENCE:
            warn(f"{file} is silent.")
        seconds[file] = sound_seconds(file)

    files, suffixes = (
        usable_files(request.inputs, check, request.strict, SOUND_FORMATS),
        (*PICTURE_SUFFIXES, *CONTAINERS),
    )
    jobs = output_paths(request.inputs, files, request.out, lambda _: suffixes, variations, request.format)
    results = joined(jobs.values())
    are_videos = results[0].suffix.lower() in CONTAINERS
    if "fps" in request.given() and not are_videos:
        raise InputError(FPS_WITHOUT_VIDEO)
    for file, paths in progress.track(jobs.items(), len(jobs), "translating", "file"):
        if are_videos:
            for index, path in _left_to_do(file, paths):
                translate = _fixed_z_translator(model, model.generators.to_picture, request, index)
                translate_sound(model.spec, translate, file, path, request.fps, progress)
            continue
        for path, picture in each_result(
            paths, model.stream_images(file, variations, request.label, request.seed)
        ):
            if not is_done(path, file):
                save(picture, path)
    if not are_videos and (long := [file for file in files if seconds[file] > LONG * window]):
        notes.append(
            f"A picture shows only the loudest {window:.2g} s of a long sound, such as {long[0]}. "
            "--format mp4 makes a video of all of it."
        )
    return Result(files=results, notes=notes)


@taking_zips("inputs")
def to_sound(model: CMCGAN, request: ToSound, progress: ProgressSink) -> Result:
    model.label_index(request.label)  # refuses a wrong label before a file is read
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
        video_facts(file)
        videos.add(file)

    def suffixes(file: Path) -> Sequence[str]:
        return [*CONTAINERS, ".wav"] if file in videos else [".wav"]

    files = usable_files(request.inputs, check, request.strict, PICTURE_OR_VIDEO)
    if request.spectrogram and videos == files.keys():
        raise InputError(f"--spectrogram is for pictures, and {request.inputs} has only video. Leave it out.")
    jobs = output_paths(request.inputs, files, request.out, suffixes, variations)
    waves = joined(paths for file, paths in jobs.items() if file not in videos)
    pictures = Paths(len(waves) if request.spectrogram else 0, lambda index: _spectrogram_of(waves[index]))
    require_new(pictures)
    for file, paths in progress.track(jobs.items(), len(jobs), "translating", "file"):
        if file in videos:
            for index, path in _left_to_do(file, paths):
                translate = _fixed_z_translator(model, model.generators.to_sound, request, index)
                translate_video(model.spec, translate, file, path, progress)
            continue
        sounds = model.stream_spectrograms(file, variations, request.label, request.seed)
        for path, sound in each_result(paths, sounds):
            if not is_done(path, file):
                save(model.spec.spectrogram.to_wave(sound), path, rate=model.sound_rate)
            if pictures:
                save(sound.flip(1), _spectrogram_of(path))
    return Result(files=joined([*jobs.values(), pictures]))


def _spectrogram_of(wave: Path) -> Path:
    return wave.with_suffix(".spectrogram.png")


def _left_to_do(file: Path, paths: Sequence[Path]) -> Iterator[tuple[int, Path]]:
    return ((index, path) for index, path in enumerate(paths) if not is_done(path, file))


def _fixed_z_translator(
    model: CMCGAN, generator: Generator, request: Translate, variation: int
) -> Translator:
    """One z serves a whole video, so that its voice or its look changes only with the input."""
    return model.translator(generator, request.label, generator_for(request.seed, "film", variation))
