"""The commands that are made from tools' declarations."""

import sys
from collections.abc import Callable
from functools import partial
from os.path import commonpath
from typing import Any

import ganloom
from ganloom.cli.parsing import Commands, Parser, add_command, add_field, add_json, add_model, print_result
from ganloom.recipes import toolboxes
from ganloom.tools.declaring import Result, Tool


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


def _run_and_show(run: Callable[..., Result], as_json: bool = False, **options: Any) -> None:
    result = run(**options)
    files = list(map(str, result.files))
    if as_json:
        print_result(result.scores | ({"files": files} if files else {}), as_json)
    elif result.summary:
        print(result.summary)
    else:
        if files:
            print(
                f"Wrote {' and '.join(files)}"
                if len(files) < 3
                else f"Wrote {len(files)} files to {commonpath(files)}"
            )
        print_result(result.scores, as_json)
    for line in (*(f"Skipped {file}: {cause}" for file, cause in result.skipped.items()), *result.notes):
        print(line, file=sys.stderr)
