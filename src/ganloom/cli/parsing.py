"""Shared pieces of argument parsing."""

import argparse
import json
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, NoReturn, TypeAlias, get_origin

from pydantic.fields import FieldInfo

from ganloom.base.errors import InputError, suggest
from ganloom.config.defaults import shown_defaults
from ganloom.config.methods import every_option, owners_of
from ganloom.config.settings import Settings
from ganloom.report.scores import shown_scores
from ganloom.tools.flags import choices_for, choices_of, dashed, flag_of, kinds_of, spelling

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


def add_settings(parser: Parser, recipe_settings: type[Settings]) -> None:
    """A flag for each setting of each method. Values stay text here; the settings convert and check them."""
    groups: dict[str, Any] = {}
    options = every_option(recipe_settings)
    for name, field in options.items():
        section, flag = name.rpartition(".")[0], dashed(f"--{name}")
        if section not in groups:
            groups[section] = parser.add_argument_group(section or "settings")
        form: dict[str, Any] = {
            "metavar": "|".join(choices_for(recipe_settings, name)) or _metavar(field),
            "type": _value,
        }
        if field.annotation is bool:
            form = {"nargs": "?", "metavar": "true|false"}
            parser.switches.add(flag)
        elif get_origin(field.annotation) in (tuple, list):
            form["type"] = list_in_brackets
        elif name in recipe_settings.model_options and tuple[str, ...] in kinds_of(field.annotation):
            form |= {"action": "append", "metavar": "PATH"}
        groups[section].add_argument(
            flag, dest=name, help=_setting_help(recipe_settings, name, field), **form
        )
    # So that these reach the settings, which answer with the command that works.
    for name in {name for method in recipe_settings.methods for name in method.instead_of} - options.keys():
        parser.add_argument(dashed(f"--{name}"), dest=name, nargs="?", const="true", help=argparse.SUPPRESS)


def _setting_help(recipe_settings: type[Settings], name: str, field: FieldInfo) -> str:
    if name == "method" and (methods := recipe_settings.methods):
        text = " ".join(f"{method.name}: {method.summary}" for method in methods)
        return f"{text} Default: {methods[0].name}.".replace("%", "%%")
    notes = [field.description or ""]
    if owners := owners_of(recipe_settings, name):
        notes.append(f"For {', '.join(owners)}.")
    if name != "preset" and (defaults := shown_defaults(recipe_settings, name)):
        notes.append(f"[{defaults}]")
    return " ".join(notes).replace("%", "%%")


def add_field(parser: Any, name: str, field: FieldInfo, shows_default: bool = True) -> None:
    """A request's field as an argument. Its value stays text, too."""
    flag = flag_of(field)
    form: dict[str, Any] = {"help": _help(field, " Default: {}." if shows_default else "")}
    if field.annotation is bool:
        form["action"] = "store_false" if field.default else "store_true"
    else:
        form |= {"metavar": flag.metavar or _metavar(field), "action": "append" if flag.repeats else "store"}
        if {int, float} & {*kinds_of(field.annotation)} and str not in kinds_of(field.annotation):
            form["type"] = _value
        if flag.positional and flag.repeats:
            form |= {"action": "store", "nargs": "+"}
        elif flag.takes_several:
            form |= {"action": "extend", "nargs": "+"}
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
    default = note.format(field.default) if has_default and field.default != () else ""
    return f"{field.description or ''}{default}".replace("%", "%%")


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
