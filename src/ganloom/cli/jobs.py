"""For commands that take a file or a folder, and write each file's result under its relative name."""

import sys
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ganloom.cli.parsing import Parser
from ganloom.errors import InputError, require_range
from ganloom.files import numbered, require_new


def add_strict(parser: Parser) -> None:
    parser.add_argument(
        "--strict", action="store_true", help="refuse a file that cannot be used, instead of skipping it"
    )


def add_variations(parser: Parser) -> None:
    parser.add_argument("--variations", type=int, metavar="N", help="results per input (default: 1)")


def add_format(parser: Parser, *for_clips: str) -> None:
    usual = "png" + (f", or {for_clips[0]}" if for_clips else "")
    parser.add_argument(
        "--format", dest="file_format", choices=("png", "jpg", "webp", *for_clips), help=f"(default: {usual})"
    )


def require_format(file: Path, file_format: str | None) -> None:
    if file_format and file.suffix.lower().replace("jpeg", "jpg") != f".{file_format}":
        raise InputError(f"{file} does not end in .{file_format}. Rename it, or leave --format out.")


def usable_files(inputs: Path, read: Callable[[Path], Any], strict: bool) -> dict[Path, Path]:
    """Each file that `read` accepts, with its name within `inputs`. The others are named and skipped."""
    from ganloom.data.sources import Source

    names = Source(inputs).names if inputs.is_dir() else None
    files = {inputs: Path(inputs.name)} if names is None else {inputs / name: Path(name) for name in names}
    for file in list(files):
        try:
            read(file)
        except InputError as error:
            if file == inputs and zipfile.is_zipfile(file):
                raise InputError(f"{file} is a zip file. Unpack it, and give the folder.") from None
            if strict or file == inputs:
                raise
            print(f"Skipped: {error}", file=sys.stderr)
            del files[file]
    if not files:
        raise InputError(f"{inputs} holds no file that can be used. Check the folder and the command.")
    return files


def output_paths(
    inputs: Path,
    files: dict[Path, Path],
    out: Path,
    suffixes: Callable[[Path], Sequence[str]],
    variations: int = 1,
    file_format: str | None = None,
) -> dict[Path, list[Path]]:
    """A new path for each variation of each file. `suffixes` gives those allowed, the usual first.

    `file_format` applies wherever it is allowed. For a single file, `out` may be the result's own name.
    """
    from ganloom.data.sources import without_suffixes
    from ganloom.media import SUFFIXES

    require_range("variations", variations, 1)
    asked = f".{file_format}"
    if file_format and not any(asked in suffixes(file) for file in files):
        raise InputError(f"No result of {inputs} can be written as {file_format}. Leave --format out.")
    targets = {
        file: (out / stem, asked if asked in suffixes(file) else suffixes(file)[0])
        for file, stem in zip(files, without_suffixes(files.values()), strict=True)
    }
    if inputs in files and out.suffix.lower() in SUFFIXES and not out.is_dir():
        if out.suffix.lower() not in suffixes(inputs):
            raise InputError(
                f"Cannot write {out}: end its name with {' or '.join(suffixes(inputs))}, or give a folder."
            )
        require_format(out, file_format)
        targets[inputs] = out.with_suffix(""), out.suffix
    paths = {
        file: [Path(f"{numbered(stem, n) if variations > 1 else stem}{suffix}") for n in range(variations)]
        for file, (stem, suffix) in targets.items()
    }
    require_new(path for own in paths.values() for path in own)
    return paths


def say_written(paths: Sequence[Path], out: Path) -> None:
    print(f"Wrote {paths[0]}" if len(paths) == 1 else f"Wrote {len(paths)} files to {out}")
