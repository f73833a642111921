"""`ganloom faces align`, `ganloom simswap swap`, and `ganloom vec2face render` and `dataset`."""

import sys
from itertools import chain
from pathlib import Path
from typing import Any, get_args

import ganloom
from ganloom.cli.applications import add_applications, load_as
from ganloom.cli.jobs import add_strict, add_variations, output_paths, say_written, usable_files
from ganloom.cli.parsing import Commands, Parser, add_command, add_options
from ganloom.errors import InputError
from ganloom.faces.settings import Template
from ganloom.recipes.vec2face.request import Request


def add_commands(commands: Commands) -> None:
    tools = commands.add_parser("faces", help="prepare photos for the face methods")
    parser = add_command(
        tools.add_subparsers(required=True, metavar="TOOL"),
        "align",
        align,
        "crop and align each photo's face",
    )
    parser.add_argument("photos", metavar="PHOTOS", help="a photo, a folder or a zip; sub-folders are kept")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder")
    _add_finding(parser)
    parser.add_argument("--size", type=int, metavar="PX", help="the crops' side (default: 112)")
    parser.add_argument(
        "--template", choices=get_args(Template), help="where the landmarks go (default: arcface)"
    )
    parser.add_argument("--smallest-face", type=int, metavar="PX", help="(default: a twentieth of the photo)")
    parser.add_argument("--device", metavar="D", help="auto, cpu, cuda, cuda:N or mps")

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
    _add_finding(parser)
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

    add = add_applications(commands, "vec2face", "draw faces from identity vectors, or invent a data set")
    parser = add("render", render, "draw the face of each aligned picture or vector")
    parser.add_argument(
        "inputs", type=Path, metavar="IMAGES", help="a picture, a folder, or an .npy of vectors"
    )
    add_variations(parser)
    parser.add_argument("--noise", type=float, metavar="X", help="1 varies as one person's photos do")
    add_strict(parser)
    parser = add("dataset", dataset, "write a folder for each of many invented people", seeded=False)
    add_options(parser, Request)
    parser.add_argument(
        "--processes", type=int, metavar="N", help="one per core or GPU; the files are the same"
    )


def _add_finding(parser: Parser) -> None:
    parser.add_argument("--detector", metavar="DIR", help="MTCNN's weights (default: $GANLOOM_DETECTOR)")
    parser.add_argument("--all-faces", action="store_true", help="every face, and not only the main one")
    add_strict(parser)


def align(**options: Any) -> None:
    result = ganloom.align_faces(**options)
    for file, cause in result["skipped"].items():
        print(f"Skipped {file}: {cause}", file=sys.stderr)
    say_written(result["written"], options["out"])


def swap(target: Path, out: Path, strict: bool = False, **options: Any) -> None:
    from ganloom.media.editing import CONTAINERS, is_video
    from ganloom.media.pictures import PICTURE_SUFFIXES, read_picture
    from ganloom.recipes.simswap.model import SimSwap
    from ganloom.recipes.simswap.swapping import NoFace, Swapper

    swapper, written = Swapper(load_as(SimSwap, options), **options), []
    files = usable_files(target, lambda file: is_video(file) or read_picture(file), strict)
    videos = set(filter(is_video, files))
    jobs = output_paths(
        target, files, out, lambda file: list(CONTAINERS) if file in videos else PICTURE_SUFFIXES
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


def render(inputs: Path, out: Path, variations: int = 1, strict: bool = False, **options: Any) -> None:
    from ganloom.media.pictures import PICTURE_SUFFIXES, read_picture
    from ganloom.recipes.vec2face.model import Vec2Face

    model = load_as(Vec2Face, options)
    sources: dict[Path, Any]
    if inputs.suffix.lower() == ".npy":
        sources = {Path(f"{n:06d}"): row for n, row in enumerate(model.read_vectors(inputs))}
        files = {name: name for name in sources}
    else:
        files = usable_files(inputs, read_picture, strict)
        sources = {file: file for file in files}
    jobs = output_paths(inputs, files, out, lambda _: PICTURE_SUFFIXES, variations)
    for file, paths in jobs.items():
        for face, path in zip(
            model.render(sources[file], variations=variations, **options), paths, strict=True
        ):
            ganloom.save(face, path)
    say_written([*chain(*jobs.values())], out)


def dataset(**options: Any) -> None:
    from ganloom.recipes.vec2face.model import Vec2Face

    totals = load_as(Vec2Face, options).dataset(**options)
    print(
        f"{options['out']} holds {totals['pictures']:,} pictures of {totals['people']:,} people. "
        f"{totals['rejected']:,} more were rejected as too like a training person."
    )
