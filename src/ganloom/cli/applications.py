"""What the methods' own subcommands share: each takes a MODEL and writes one file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import ganloom
from ganloom.cli.parsing import Commands, Parser, add_command, add_model, add_recipe_again, pick
from ganloom.errors import InputError
from ganloom.files import require_new

ModelT = TypeVar("ModelT")


def add_applications(commands: Commands, method: str, summary: str) -> Callable[..., Parser]:
    """Returns a function that adds one application from its name, handler and summary."""
    applications = commands.add_parser(method, help=summary).add_subparsers(
        required=True, metavar="APPLICATION"
    )

    def add(name: str, handler: Any, summary: str, seeded: bool = True) -> Parser:
        parser = add_command(applications, name, handler, summary)
        add_model(parser, seeded)
        add_recipe_again(parser)
        parser.add_argument(
            "--out", required=True, type=Path, metavar="PATH", help="a folder, or a single result's new name"
        )
        return parser

    return add


def load_as(kind: type[ModelT], options: dict[str, Any]) -> ModelT:
    path = options["model"]
    model = ganloom.load(**pick(options, "model", "device", "recipe"))
    if not isinstance(model, kind):
        raise InputError(f"{path} is a {type(model).__name__} model. This command needs a {kind.__name__}.")
    return model


def output_path(out: Path, name: str, is_clip: bool) -> Path:
    from ganloom.media import require_suffix

    path = out / (name + (".mp4" if is_clip else ".png")) if out.is_dir() or not out.suffix else out
    require_suffix(path, is_clip)
    require_new([path])
    return path
