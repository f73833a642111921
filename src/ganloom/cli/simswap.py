"""`ganloom simswap swap`."""

import sys
from pathlib import Path
from typing import Any

import ganloom
from ganloom.cli.applications import add_applications, load_as
from ganloom.cli.faces import add_finding
from ganloom.cli.jobs import add_format, output_paths, say_written, usable_files
from ganloom.cli.parsing import Commands
from ganloom.errors import InputError


def add_commands(commands: Commands) -> None:
    add = add_applications(commands, "simswap", "swap faces, with the consent of the people shown")
    parser = add("swap", swap, "give the faces in photos or videos the identity of a source", seeded=False)
    parser.add_argument(
        "--source", required=True, action="append", metavar="FILE", help="a photo of the identity"
    )
    parser.add_argument(
        "--target", required=True, type=Path, metavar="FILE|DIR", help="photos or videos to change"
    )
    parser.add_argument(
        "--aligned", action="store_true", help="all are face crops already, so no detector is needed"
    )
    add_finding(parser)
    add_format(parser, "mp4", "mov", "mkv")
    parser.add_argument(
        "--person",
        action="append",
        metavar="FILE",
        help="swap only whom this shows; repeat it, each with a --source",
    )
    parser.add_argument("--match", type=float, metavar="COS", help="how like that photo a face must be")
    parser.add_argument(
        "--no-label", dest="visible_label", action="store_false", help="leave out the visible notice"
    )


def swap(
    target: Path, out: Path, strict: bool = False, file_format: str | None = None, **options: Any
) -> None:
    from ganloom.media.editing import CONTAINERS, is_video
    from ganloom.media.pictures import PICTURE_SUFFIXES, read_picture
    from ganloom.recipes.simswap.model import SimSwap
    from ganloom.recipes.simswap.swapping import NoFace, Swapper

    swapper, written = Swapper(load_as(SimSwap, options), **options), []
    files = usable_files(target, lambda file: is_video(file) or read_picture(file), strict)
    videos = set(filter(is_video, files))
    jobs = output_paths(
        target,
        files,
        out,
        lambda file: list(CONTAINERS) if file in videos else PICTURE_SUFFIXES,
        1,
        file_format,
    )
    for file, (path,) in jobs.items():
        try:
            if file in videos:
                swapper.video(file, path)
            else:
                ganloom.save(swapper.photo(file), path, edited=True)
            written.append(path)
        except NoFace as error:
            if strict or file == target:
                for earlier in written:  # a refusal leaves nothing
                    earlier.unlink()
                raise
            print(f"Skipped: {error}", file=sys.stderr)
    if not written:
        raise InputError(f"No file in {target} has a face to swap, so nothing was written.")
    say_written(written, out)
