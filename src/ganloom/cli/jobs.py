"""For commands that take a file or a folder, and write each file's result under its relative name."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ganloom.cli.parsing import Parser
from ganloom.errors import InputError, require_range
from ganloom.files import require_new


def add_strict(parser: Parser) -> None:
    parser.add_argument(
        "--strict", action="store_true", help="refuse a file that cannot be used, instead of skipping it"
    )


def add_variations(parser: Parser) -> None:
    parser.add_argument("--variations", type=int, metavar="N", help="results per input (default: 1)")


def usable_files(inputs: Path, read: Callable[[Path], Any], strict: bool) -> dict[Path, Path]:
    """Each file that `read` accepts, with its name within `inputs`. The others are named and skipped."""
    from ganloom.data.sources import Source

    names = Source(inputs).names if inputs.is_dir() else None
    files = {inputs: Path(inputs.name)} if names is None else {inputs / name: Path(name) for name in names}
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
    return files


def output_paths(
    inputs: Path,
    files: dict[Path, Path],
    out: Path,
    suffixes: Callable[[Path], Sequence[str]],
    variations: int = 1,
) -> dict[Path, list[Path]]:
    """A new path for each variation of each file. `suffixes` gives those allowed, the usual first.

    For a single file, `out` may be the result's own name.
    """
    from ganloom.data.sources import without_suffixes
    from ganloom.media import SUFFIXES

    require_range("variations", variations, 1)
    targets = {
        file: (out / stem, suffixes(file)[0])
        for file, stem in zip(files, without_suffixes(files.values()), strict=True)
    }
    if inputs in files and out.suffix.lower() in SUFFIXES and not out.is_dir():
        if out.suffix.lower() not in suffixes(inputs):
            raise InputError(
                f"Cannot write {out}: end its name with {' or '.join(suffixes(inputs))}, or give a folder."
            )
        targets[inputs] = out.with_suffix(""), out.suffix
    numbers = [f"-{n + 1}" for n in range(variations)] if variations > 1 else [""]
    paths = {file: [Path(f"{stem}{n}{suffix}") for n in numbers] for file, (stem, suffix) in targets.items()}
    require_new(path for own in paths.values() for path in own)
    return paths


def say_written(paths: Sequence[Path], out: Path) -> None:
    print(f"Wrote {paths[0]}" if len(paths) == 1 else f"Wrote {len(paths)} files to {out}")
