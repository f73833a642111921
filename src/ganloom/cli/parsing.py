"""Shared pieces of argument parsing."""

import argparse
import json
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, Literal, NoReturn, TypeAlias, get_args, get_origin

from ganloom.config.resolve import options_of
from ganloom.config.settings import Section, Settings
from ganloom.errors import InputError, suggest

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"


class Parser(argparse.ArgumentParser):
    """Flags that were not given stay absent, so the Python functions' defaults are the only ones."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **options)
        self.switches: set[str] = set()  # flags that take a next word only if it is true or false

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = [
            f"{word}=true" if word in self.switches and following.lower() not in ("true", "false") else word
            for word, following in pairwise([*args, ""])
        ]
        parsed, unknown = super().parse_known_args(words, namespace)
        if unknown:
            flag = next((word for word in unknown if word.startswith("-")), unknown[0]).partition("=")[0]
            if flag.startswith("-"):
                self.error(f"Unknown option {flag}.{suggest(flag, self._option_string_actions)}")
            self.error(f"Unexpected argument {flag}")
        return parsed, unknown

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}{'' if message[-1] in '.?' else '.'} See `{self.prog} --help`.")


def dashed(word: str) -> str:
    """Flags may be spelled with underscores, as in config files."""
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if word.startswith("--") else word


def add_command(commands: Commands, name: str, handler: Callable[..., None], summary: str) -> Parser:
    parser = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
    parser.set_defaults(handler=handler)
    return parser


def add_model(parser: Parser, seeded: bool = True) -> None:
    parser.add_argument("model", metavar="MODEL", help="a run, a checkpoint, a model file or hf://owner/name")
    parser.add_argument("--device", metavar="D", help="auto, cpu, cuda, cuda:N or mps")
    if seeded:
        parser.add_argument(
            "--seed", type=int, metavar="S", help="the same seed gives the same result (default: 0)"
        )


def add_recipe_again(parser: Parser) -> None:
    parser.add_argument(
        "--recipe", metavar="FILE.py:Class", help="needed if it was trained with your own recipe"
    )


def add_backbone(parser: Parser) -> None:
    parser.add_argument("--backbone", metavar="NAME", help="the timm model that gives features")
    parser.add_argument("--backbone-weights", metavar="FILE", help="its weights, instead of downloading them")


def add_full_size(parser: Any) -> None:
    parser.add_argument("--full-size", action="store_true", help="at the photo's own resolution")
    add_photo(parser)


def add_photo(parser: Any) -> None:
    parser.add_argument("--photo", metavar="FILE", help="the full-size photo (default: the run's own)")


def add_truncation(parser: Any) -> None:
    parser.add_argument("--truncation", type=float, metavar="X", help="below 1 trades variety for quality")


def add_label(parser: Any) -> None:
    parser.add_argument("--label", metavar="NAME", help="one class, by its folder's name")


def add_options(parser: Parser, kind: type[Section]) -> None:
    """A flag for every setting. Values stay text here; the settings convert and check them."""
    groups: dict[str, Any] = {}
    for name, field in options_of(kind):
        section = name.rpartition(".")[0]
        if section not in groups:
            groups[section] = parser.add_argument_group(section or "settings")
        choices = (
            kind.presets
            if name == "preset" and issubclass(kind, Settings)
            else get_args(field.annotation)
            if get_origin(field.annotation) is Literal
            else ()
        )
        has_default = (
            not field.is_required()
            and field.default is not None
            and field.annotation is not bool
            and name != "preset"
        )
        note = " ({} unless a preset says otherwise)" if issubclass(kind, Settings) else " (default: {})"
        text = (field.description or "") + note.format(field.default) * has_default
        form: dict[str, Any] = {"metavar": "|".join(map(str, choices)) or "VALUE", "type": _value}
        if field.annotation is bool:
            form = {"nargs": "?", "metavar": "true|false"}
            parser.switches.add(dashed(f"--{name}"))
        elif get_origin(field.annotation) in (tuple, list):
            form["type"] = list_in_brackets
        groups[section].add_argument(
            dashed(f"--{name}"), dest=name, required=field.is_required(), help=text.replace("%", "%%"), **form
        )


def _value(text: str) -> Any:
    return None if text == "none" else text


def list_in_brackets(text: str) -> Any:
    """argparse puts this name in its message."""
    return json.loads(text)


def pick(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Move the named options, where given, out of `options`."""
    return {name: options.pop(name) for name in names if name in options}


def print_result(result: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result))
        return
    width = max(map(len, result))
    for name, value in result.items():
        print(
            f"{name.replace('_', ' '):{width}}  {format(value, '.4g') if isinstance(value, float) else value}"
        )
