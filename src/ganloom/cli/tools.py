"""The commands that are made from tools' declarations."""

import errno
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from os.path import commonpath
from typing import Any

import ganloom
from ganloom.base.errors import RunFailed, in_lines, is_out_of_memory, printable
from ganloom.base.skipped import summed_up
from ganloom.cli.parsing import Commands, Parser, add_command, add_field, add_json, add_model, print_result
from ganloom.recipes import toolboxes
from ganloom.tools.declaring import Result, Tool
from ganloom.tools.flags import dashed

# The options that memory grows with, in some tool.
AMOUNTS: tuple[str, ...] = (
    "size",
    "width",
    "height",
    "factor",
    "left",
    "right",
    "top",
    "bottom",
    "rows",
    "columns",
)
AMOUNTS += ("count", "frames", "identities", "per_identity", "processes")


def add_toolboxes(commands: Commands) -> None:
    for name, box in toolboxes().items():
        summary = f"{box.summary}: {', '.join(tool.name for tool in box.tools)}".replace("%", "%%")
        own = commands.add_parser(name, help=summary).add_subparsers(required=True, metavar="TOOL")
        for tool in box.tools:
            add_tool(own, tool, by_name(f"{name} {tool.name}"))


def add_tool(commands: Commands, tool: Tool, run: Callable[..., Result]) -> Parser:
    parser = add_command(commands, tool.name, partial(_run_and_show, run), tool.summary)
    if tool.needs_model:
        add_model(parser)
        add_json(parser)
    if tool.makes:
        parser.add_argument(
            "--out", required=True, metavar="PATH", help="A folder, or the result's new name."
        )
    for name, field in tool.request.model_fields.items():
        add_field(parser, name, field)
    return parser


def by_name(command: str) -> Callable[..., Result]:
    return lambda **options: ganloom.run_tool(command, **options)


@contextmanager
def with_remedies(options: Mapping[str, Any]) -> Iterator[None]:
    """For a command that is no training, and so has no run to resume and none of training's options."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise RunFailed(
            "The disk is full. What was saved before is whole. "
            "Free some space, and repeat this command to complete it."
        ) from None
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RunFailed) or not is_out_of_memory(error):
            raise
        given = " or ".join(dashed(f"--{name}") for name in AMOUNTS if name in options)
        remedy = f"Lower {given}" if given else "Use smaller inputs"
        raise RunFailed(f"Out of memory. {remedy}, or close other programs.") from None


def _run_and_show(run: Callable[..., Result], /, as_json: bool = False, **options: Any) -> None:
    with with_remedies(options):
        result = run(**options)
    files = result.files
    if as_json:
        print_result(result.scores | ({"files": list(map(str, files))} if files else {}), as_json)
    elif result.summary:
        print(in_lines(result.summary.split("\n")))
    else:
        if files:
            print(
                printable(
                    f"Wrote {' and '.join(map(str, files))}"
                    if len(files) < 3
                    else f"Wrote {len(files)} files to {commonpath(list({file.parent for file in files}))}"
                )
            )
        print_result(result.scores, as_json)
    for line in (*(f"Skipped {files}" for files in summed_up(result.skipped)), *result.notes):
        print(printable(line), file=sys.stderr)
