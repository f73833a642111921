"""Shared pieces of argument parsing."""

import argparse
import json
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, NoReturn, TypeAlias, get_origin

from pydantic.fields import FieldInfo

from ganloom.aliases import current_key
from ganloom.base.errors import InputError, suggest
from ganloom.config.resolve import options_of
from ganloom.config.settings import Settings
from ganloom.report.scores import shown_scores
from ganloom.tools.flags import choices_of, dashed, flag_of, kinds_of, spelling

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"


class Parser(argparse.ArgumentParser):
    """Flags that were not given stay absent, so the Python functions' defaults are the only ones."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **options)
        self.switches: set[str] = set()  # flags that take a next word only if it is true or false

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        known = {flag[2:].replace("-", "_") for flag in self._option_string_actions}
        args = [_respelled(word, known) for word in args]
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


def _respelled(word: str, known: set[str]) -> str:
    name, equals, value = word[2:].partition("=")
    return (
        dashed("--" + current_key(name.replace("-", "_"), known) + equals + value)
        if word[:2] == "--"
        else word
    )


def add_command(commands: Commands, name: str, handler: Callable[..., object], summary: str) -> Parser:
    """`summary` is a sentence."""
    short = (summary[0].lower() + summary[1:]).removesuffix(".").replace("%", "%%")
    parser = commands.add_parser(name, help=short, description=summary)
    parser.set_defaults(handler=handler)
    return parser


def add_model(parser: Parser, has_device: bool = True) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="A run, a checkpoint, a model file or hf://owner/name."
    )
    if has_device:
        parser.add_argument("--device", metavar="D", help="auto, cpu, cuda, cuda:N or mps.")
    add_recipe_again(parser)


def add_recipe_again(parser: Parser) -> None:
    parser.add_argument(
        "--recipe", metavar="FILE.py:Class", help="Needed if it was trained with your own recipe."
    )


def add_json(parser: Parser) -> None:
    parser.add_argument("--json", dest="as_json", action="store_true", help="Print JSON.")


def add_settings(parser: Parser, kind: type[Settings]) -> None:
    """A flag for every setting. Values stay text here; the settings convert and check them."""
    groups: dict[str, Any] = {}
    for name, field in options_of(kind):
        section = name.rpartition(".")[0]
        if section not in groups:
            groups[section] = parser.add_argument_group(section or "settings")
        form: dict[str, Any] = {
            "metavar": "|".join(kind.presets) if name == "preset" else _metavar(field),
            "type": _value,
        }
        if field.annotation is bool:
            form = {"nargs": "?", "metavar": "true|false"}
            parser.switches.add(dashed(f"--{name}"))
        elif get_origin(field.annotation) in (tuple, list):
            form["type"] = list_in_brackets
        elif name in kind.model_options and tuple[str, ...] in kinds_of(field.annotation):
            form |= {"action": "append", "metavar": "PATH"}
        note = "" if name == "preset" else " ({} unless a preset says otherwise)"
        groups[section].add_argument(dashed(f"--{name}"), dest=name, help=_help(field, note), **form)


def add_field(parser: Any, name: str, field: FieldInfo, shows_default: bool = True) -> None:
    """A request's field as an argument. Its value stays text, too."""
    flag = flag_of(field)
    form: dict[str, Any] = {"help": _help(field, " Default: {}." * shows_default)}
    if field.annotation is bool:
        form["action"] = "store_false" if field.default else "store_true"
    else:
        form |= {"metavar": flag.metavar or _metavar(field), "action": "append" if flag.repeats else "store"}
        if {int, float} & {*kinds_of(field.annotation)} and str not in kinds_of(field.annotation):
            form["type"] = _value
        if flag.positional and flag.repeats:
            form |= {"action": "store", "nargs": "+"}
        elif flag.bare is not None or (flag.positional and not field.is_required()):
            form |= {"nargs": "?", "const": flag.bare}
    if flag.positional:
        parser.add_argument(name, **form)
    elif not flag.python_only:
        parser.add_argument(
            spelling(name, field), dest=name, required=field.is_required() or flag.required, **form
        )


def _help(field: FieldInfo, note: str) -> str:
    has_default = isinstance(field.default, int | float | str | tuple) and not isinstance(field.default, bool)
    return (
        (field.description or "") + note.format(field.default) * (has_default and field.default != ())
    ).replace("%", "%%")


def _metavar(field: FieldInfo) -> str:
    kinds = kinds_of(field.annotation)
    return "|".join(choices_of(field)) or ("N" if int in kinds else "X" if float in kinds else "VALUE")


def _value(text: str) -> Any:
    return None if text == "none" else text


def list_in_brackets(text: str) -> Any:
    """argparse puts this name in its message."""
    return json.loads(text)


def print_result(result: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result))
        return
    lines = shown_scores(result)
    for name, text in lines.items():
        print(f"{name:{max(map(len, lines))}}  {text}")
