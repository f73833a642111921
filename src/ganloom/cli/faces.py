"""`ganloom faces align`."""

import sys
from typing import Any, get_args

import ganloom
from ganloom.cli.jobs import add_strict, say_written
from ganloom.cli.parsing import Commands, Parser, add_command
from ganloom.faces.settings import Template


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
    add_finding(parser)
    parser.add_argument("--size", type=int, metavar="PX", help="the crops' side (default: 112)")
    parser.add_argument(
        "--template", choices=get_args(Template), help="where the landmarks go (default: arcface)"
    )
    parser.add_argument("--device", metavar="D", help="auto, cpu, cuda, cuda:N or mps")


def add_finding(parser: Parser) -> None:
    parser.add_argument("--detector", metavar="DIR", help="MTCNN's weights (default: $GANLOOM_DETECTOR)")
    parser.add_argument("--all-faces", action="store_true", help="every face, and not only the main one")
    parser.add_argument("--smallest-face", type=int, metavar="PX", help="(default: a twentieth of the photo)")
    add_strict(parser)


def align(**options: Any) -> None:
    result = ganloom.align_faces(**options)
    for file, cause in result["skipped"].items():
        print(f"Skipped {file}: {cause}", file=sys.stderr)
    say_written(result["written"], options["out"])
