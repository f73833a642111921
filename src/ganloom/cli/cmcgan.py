"""`ganloom cmcgan ...`: translating files with a trained CMCGAN."""

import warnings
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ganloom
from ganloom.cli.applications import add_applications, load_as
from ganloom.cli.jobs import add_format, add_strict, add_variations, output_paths, say_written, usable_files
from ganloom.cli.parsing import Commands, add_label
from ganloom.files import require_new

if TYPE_CHECKING:
    from ganloom.recipes.cmcgan.model import CMCGAN


def add_commands(commands: Commands) -> None:
    add = add_applications(commands, "cmcgan", "turn sounds into pictures, or pictures into sounds")
    to_images = add("to-image", to_image, "write a picture for each sound")
    to_sounds = add("to-sound", to_sound, "write a WAV for each picture")
    for parser, name in ((to_images, "SOUNDS"), (to_sounds, "IMAGES")):
        parser.add_argument("inputs", type=Path, metavar=name, help="a file or a folder")
        add_variations(parser)
        add_strict(parser)
        add_label(parser)
    add_format(to_images)
    to_sounds.add_argument("--spectrogram", action="store_true", help="also write each sound's spectrogram")


def to_image(
    inputs: Path,
    out: Path,
    variations: int = 1,
    strict: bool = False,
    file_format: str | None = None,
    **options: Any,
) -> None:
    from ganloom.media.pictures import PICTURE_SUFFIXES
    from ganloom.media.sounds import SILENCE, read_sound

    model = _load(options)
    form = model.spec.spectrogram

    def read(file: Path) -> Any:
        wave = read_sound(file, form.rate, form.samples)
        if wave.abs().max() < SILENCE:
            warnings.warn(f"{file} is silent.", stacklevel=1)
        return wave

    jobs = output_paths(
        inputs, usable_files(inputs, read, strict), out, lambda _: PICTURE_SUFFIXES, variations, file_format
    )
    for file, paths in jobs.items():
        pictures = model.to_image(read(file), variations=variations, **options)
        for picture, path in zip(pictures, paths, strict=True):
            ganloom.save(picture, path)
    say_written([*chain(*jobs.values())], out)


def to_sound(
    inputs: Path,
    out: Path,
    variations: int = 1,
    strict: bool = False,
    spectrogram: bool = False,
    **options: Any,
) -> None:
    from ganloom.media.pictures import read_picture

    model = _load(options)
    jobs = output_paths(
        inputs, usable_files(inputs, read_picture, strict), out, lambda _: [".wav"], variations
    )
    pictures = {path: path.with_suffix(".spectrogram.png") for path in chain(*jobs.values()) if spectrogram}
    require_new(pictures.values())
    for file, paths in jobs.items():
        sounds = model.to_spectrograms(read_picture(file), variations=variations, **options)
        for sound, path in zip(sounds, paths, strict=True):
            ganloom.save(model.spec.spectrogram.to_wave(sound), path, rate=model.sound_rate)
            if spectrogram:
                ganloom.save(sound.flip(1), pictures[path])
    say_written([*chain(*jobs.values()), *pictures.values()], out)


def _load(options: dict[str, Any]) -> "CMCGAN":
    from ganloom.recipes.cmcgan.model import CMCGAN

    return load_as(CMCGAN, options)
