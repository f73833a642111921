"""`sample`, `evaluate`, `export` and `import`: the commands that work on any recipe's model."""

from collections import defaultdict
from functools import cache
from typing import Any

from pydantic.fields import FieldInfo

import ganloom
from ganloom.base.errors import printable
from ganloom.cli.parsing import Commands, Parser, add_command, add_field, add_json, add_model
from ganloom.cli.tools import add_tool, by_name, with_remedies
from ganloom.recipes import installed
from ganloom.tools.declaring import COMPARE, SHARED, Request


def add_commands(commands: Commands) -> None:
    for tool in SHARED:
        _add_recipes_options(add_tool(commands, tool, by_name(tool.name)), tool.name, tool.request)

    add_json(add_tool(commands, COMPARE, by_name(COMPARE.name)))

    parser = add_command(commands, "export", export, "Write a model for ONNX or torch.export, and check it.")
    add_model(parser, has_device=False)
    parser.add_argument(
        "--out", required=True, metavar="FILE.onnx|FILE.pt2", help="A new file, or a folder for model.onnx."
    )

    parser = add_command(
        commands, "import", import_model, "Convert weights from a method's original repository."
    )
    parser.add_argument("recipe", metavar="RECIPE", help=", ".join(installed()))
    parser.add_argument("path", metavar="PATH", help="The original's folder or file.")
    parser.add_argument(
        "--out", required=True, metavar="MODEL", help="A new FILE.safetensors, or a folder for it."
    )
    _add_recipes_options(parser, "imports", Request)


def _add_recipes_options(parser: Parser, purpose: str, shared: type[Request]) -> None:
    """The model is not known yet, so every recipe's are offered, grouped by who takes them."""
    takers: dict[str, dict[str, FieldInfo]] = defaultdict(dict)
    for recipe, info in installed().items():
        for name, field in info.request(purpose).model_fields.items():
            if name not in shared.model_fields:
                takers[name][recipe] = field
    group = cache(parser.add_argument_group)
    for name, fields in takers.items():
        first, *others = fields.values()
        add_field(
            group(", ".join(fields)), name, first, all(other.default == first.default for other in others)
        )


def export(**options: Any) -> None:
    with with_remedies(options):
        result = ganloom.export(**options)
    for side in ("inputs", "outputs"):
        for name, shape in result[side].items():
            print(f"{side[:-1]} {name}: {shape}")
    file = printable(str(result["file"]))
    print(f"Wrote {file}. It differs from PyTorch by at most {result['largest_difference']:.1g}.")


def import_model(**options: Any) -> None:
    with with_remedies(options):
        ganloom.import_model(**options)
    print(printable(f"Wrote the model to {options['out']}"))
