"""`ganloom vec2face render` and `dataset`."""

from itertools import chain
from pathlib import Path
from typing import Any

import ganloom
from ganloom.cli.applications import add_applications, load_as
from ganloom.cli.jobs import add_format, add_strict, add_variations, output_paths, say_written, usable_files
from ganloom.cli.parsing import Commands, add_options
from ganloom.recipes.vec2face.request import Request


def add_commands(commands: Commands) -> None:
    add = add_applications(commands, "vec2face", "draw faces from identity vectors, or invent a data set")
    parser = add("render", render, "draw the face of each aligned picture or vector")
    parser.add_argument(
        "inputs", type=Path, metavar="IMAGES", help="a picture, a folder, or an .npy of vectors"
    )
    add_variations(parser)
    parser.add_argument(
        "--noise",
        type=float,
        metavar="X",
        help="1 varies as one person's photos do (default with --variations)",
    )
    add_format(parser)
    add_strict(parser)
    parser = add("dataset", dataset, "write a folder for each of many invented people", seeded=False)
    add_options(parser, Request)
    parser.add_argument(
        "--processes", type=int, metavar="N", help="one per core or GPU; the files are the same"
    )


def render(
    inputs: Path,
    out: Path,
    variations: int = 1,
    strict: bool = False,
    file_format: str | None = None,
    **options: Any,
) -> None:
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
    jobs = output_paths(inputs, files, out, lambda _: PICTURE_SUFFIXES, variations, file_format)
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
