"""`ganloom cmcgan ...`: translating files with a trained CMCGAN."""

import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ganloom
from ganloom.cli.applications import add_applications, load_as
from ganloom.cli.parsing import Commands
from ganloom.cli.stylegan2 import add_label
from ganloom.errors import InputError, require_range
from ganloom.files import require_new

if TYPE_CHECKING:
    from ganloom.recipes.cmcgan.model import CMCGAN


def add_commands(commands: Commands) -> None:
    add = add_applications(commands, "cmcgan", "turn sounds into pictures, or pictures into sounds")
    to_images = add("to-image", to_image, "write a picture for each sound")
    to_sounds = add("to-sound", to_sound, "write a WAV for each picture")
    for parser, name in ((to_images, "SOUNDS"), (to_sounds, "IMAGES")):
        parser.add_argument("inputs", type=Path, metavar=name, help="a file or a folder")
        parser.add_argument(
            "--variations", "--count", type=int, metavar="N", help="results per input (default: 1)"
        )
        parser.add_argument(
            "--strict", action="store_true", help="refuse unreadable files instead of skipping"
        )
        add_label(parser)
    to_sounds.add_argument("--spectrogram", action="store_true", help="also write each sound's spectrogram")


def to_image(inputs: Path, out: Path, variations: int = 1, strict: bool = False, **options: Any) -> None:
    from ganloom.media.sounds import SILENCE, read_sound

    model = _load(options)
    form = model.spec.spectrogram

    def read(file: Path) -> Any:
        wave = read_sound(file, form.rate, form.samples)
        if wave.abs().max() < SILENCE:
            warnings.warn(f"{file} is silent.", stacklevel=1)
        return wave

    for wave, paths in _jobs(inputs, out, read, [".png"], variations, strict):
        for picture, (path,) in zip(
            model.to_image(wave, variations=variations, **options), paths, strict=True
        ):
            ganloom.save(picture, path)


def to_sound(
    inputs: Path,
    out: Path,
    variations: int = 1,
    strict: bool = False,
    spectrogram: bool = False,
    **options: Any,
) -> None:
    from ganloom.media.pictures import read_picture

    model, suffixes = _load(options), [".wav", ".spectrogram.png"][: 1 + spectrogram]
    for picture, paths in _jobs(inputs, out, read_picture, suffixes, variations, strict):
        sounds = model.to_spectrograms(picture, variations=variations, **options)
        for sound, (path, *picture_path) in zip(sounds, paths, strict=True):
            ganloom.save(model.spec.spectrogram.to_wave(sound), path, rate=model.sound_rate)
            if picture_path:
                ganloom.save(sound.flip(1), *picture_path)


def _jobs(
    inputs: Path, out: Path, read: Callable[[Path], Any], suffixes: list[str], variations: int, strict: bool
) -> Iterator[tuple[Any, list[list[Path]]]]:
    """Each readable input, with the paths of each variation. All are checked before the first is given."""
    from ganloom.data.pair_tables import SOUNDS
    from ganloom.data.sources import Source
    from ganloom.media.pictures import PICTURE_SUFFIXES

    require_range("variations", variations, 1)
    files = (
        {inputs / name: Path(name) for name in Source(inputs).names}
        if inputs.is_dir()
        else {inputs: Path(inputs.name)}
    )
    for file in list(files):
        try:
            read(file)
        except InputError as error:
            if strict or file == inputs:
                raise
            print(f"Skipped: {error}", file=sys.stderr)
            del files[file]
    if not files:
        raise InputError(f"{inputs} holds no file that can be used. Check the folder and the command.")
    if inputs in files and out.suffix.lower() in (*PICTURE_SUFFIXES, *SOUNDS) and not out.is_dir():
        if (suffixes[0] == ".wav") != (out.suffix.lower() == ".wav") or out.suffix.lower() in SOUNDS[1:]:
            raise InputError(f"Cannot write {out}: end its name with {suffixes[0]}, or give a folder.")
        suffixes = [out.suffix, *suffixes[1:]]
        files[inputs], out = Path(out.name), out.parent
    stems, paths = Counter(str(name.with_suffix("")).lower() for name in files.values()), {}
    for file, name in files.items():
        # a.wav and a.mp3 keep their suffixes, so that their results differ in name.
        stem = out / (name if stems[str(name.with_suffix("")).lower()] > 1 else name.with_suffix(""))
        numbers = [f"-{n + 1}" for n in range(variations)] if variations > 1 else [""]
        paths[file] = [[Path(f"{stem}{number}{suffix}") for suffix in suffixes] for number in numbers]
    written = [path for variants in paths.values() for variant in variants for path in variant]
    require_new(written)
    for file in files:
        yield read(file), paths[file]
    print(f"Wrote {written[0]}" if len(written) == 1 else f"Wrote {len(written)} files to {out}")


def _load(options: dict[str, Any]) -> "CMCGAN":
    from ganloom.recipes.cmcgan.model import CMCGAN

    return load_as(CMCGAN, options)
