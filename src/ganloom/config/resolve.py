"""From a preset, a TOML file and flags to validated settings. Later layers win."""

import json
import os
import re
import tomllib
import warnings
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from ganloom.aliases import with_current_keys
from ganloom.base.errors import InputError, in_lines, printable, suggest
from ganloom.base.files import read_text
from ganloom.config.settings import LENGTH_OPTIONS, Section, Settings, files_in

SettingsT = TypeVar("SettingsT", bound=Settings)
SectionT = TypeVar("SectionT", bound=Section)

# What a run's config.toml holds beside its settings; ignored so that it can serve as --config.
RECORD_KEYS = ("format_version", "run")
BACKSLASH_HINT = (
    "Between double quotes, a backslash starts an escape. "
    "Put a path in single quotes, as in 'runs\\first', or write it with forward slashes."
)


def options_of(section: type[Section], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every option under its dotted name."""
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from options_of(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in nested.items():
        name = prefix + key.replace("-", "_")
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{name}."))
        elif isinstance(value, list | tuple) and any(isinstance(item, PathLike) for item in value):
            flat[name] = [fspath(item) if isinstance(item, PathLike) else item for item in value]
        else:
            flat[name] = fspath(value) if isinstance(value, PathLike) else value
    return flat


def _nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in flat.items():
        *sections, option = name.split(".")
        table = nested
        for section in sections:
            table = table.setdefault(section, {})
        table[option] = value
    return nested


def read_toml(path: Path) -> dict[str, Any]:
    # Text copied from a web page has no-break spaces. Those within a value are left alone.
    text = re.sub(
        r"(?m)^[\w. \t\xa0-]*=?[ \t\xa0]*", lambda key: key[0].replace("\xa0", " "), read_text(path)
    )
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:  # an endless number or nesting is no TOMLDecodeError
        at = re.search(r"at line ([0-9]+), column [0-9]+\)$", str(error))
        line = text.split("\n")[int(at[1]) - 1] if at else text.rstrip().rpartition("\n")[2]
        place = f"the line '{printable(line[:80])}'" if at else "the file"
        hint = f" {BACKSLASH_HINT}" * ("\\" in line.partition('"')[2])
        raise InputError(f"{path} is not valid TOML: {error}. Correct {place}.{hint}") from None


def _check_escapes(values: Mapping[str, Any], config: Path | None, paths: Iterable[str]) -> None:
    """TOML reads "runs\\first" without complaint, with a form feed in it. `paths` are patterns of options."""
    for name, value in values.items():
        for text in files_in(value):
            code = re.search(r"[\b\t\n\f\r]", text) if isinstance(text, str) else None
            if code and config and not os.path.lexists(text):
                escape = json.dumps(code[0])[1:-1]
                message = f"In {config}, the {escape} in {name} is read as a control code. {BACKSLASH_HINT}"
                if any(fnmatchcase(name, pattern) for pattern in paths):
                    raise InputError(message)
                if escape in read_text(config):  # in a recipe's own text, it may be meant
                    warnings.warn(message, stacklevel=1)


def without_record(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in RECORD_KEYS}


def shared_settings(options: Mapping[str, Any], config: Path | None, names: Iterable[str]) -> Settings:
    """Just the named options, for those that decide which preset the others are checked against."""
    given = flatten(options)
    values = flatten(read_toml(config) if config else {}) | given
    values = {name: values[name] for name in names if name in values}
    _check_escapes({name: values[name] for name in values.keys() - given}, config, ["init_from"])
    return validate(Settings, values, {})


def resolve(
    settings_cls: type[SettingsT],
    options: Mapping[str, Any],
    config: Path | None,
    default_preset: str,
    matched: Mapping[str, Any] | None = None,
) -> SettingsT:
    """`matched` is what --init-from implies. It ranks between the preset and the file."""
    table, values = read_toml(config) if config else {}, flatten(settings_cls().model_dump())
    given, from_file = (
        with_current_keys(flatten(layer), values) for layer in (options, without_record(table))
    )
    for layer, origin in ((from_file, f" in {config}"), (given, "")):
        for name in layer:
            if name not in values:
                hint = suggest(name, values) or " `ganloom train RECIPE --help` lists the options."
                if origin and isinstance(record := table.get("run"), dict) and "recipe" in record:
                    hint = f" That file is for {record['recipe']}."
                raise InputError(f"Unknown option {name}{origin}.{hint}")
    used = {name: value for name, value in from_file.items() if name not in given}
    _check_escapes(used, config, ["init_from", "*_weights", *settings_cls.model_options])

    preset = next(
        name
        for name in (given.pop("preset", None), from_file.pop("preset", None), default_preset)
        if name is not None
    )
    if not isinstance(preset, str) or preset not in settings_cls.presets:
        raise InputError(f"Unknown preset {preset}. Choose one of: {', '.join(settings_cls.presets)}.")
    from_preset = flatten(settings_cls.preset_values(preset, flatten(matched or {}) | from_file | given))
    if "run" in table:  # it has a microbatch even if none was asked for
        from_preset = {}  # what it leaves out was None, or is an option that its release did not have
        if from_file.get("train.microbatch") == from_file.get("train.batch"):
            from_file.pop("train.microbatch", None)
    for layer in (from_preset, flatten(matched or {}), from_file, given):
        if any(layer.get(name) is not None for name in LENGTH_OPTIONS):
            values.update(dict.fromkeys(LENGTH_OPTIONS))  # --minutes replaces a file's steps
        values.update(layer)
    values["preset"] = preset
    settings = validate(settings_cls, _nest(values), dict.fromkeys(from_file.keys() - given.keys(), config))
    for name in given:
        for pattern, condition in settings.idle_options().items():
            if fnmatchcase(name, pattern):
                raise InputError(f"Option {name} has an effect only {condition}. Leave it out.")
    return settings


def validate(settings_cls: type[SectionT], values: Mapping[str, Any], origins: Mapping[str, Any]) -> SectionT:
    """`origins` gives the file that each option came from, for the message."""
    try:
        return settings_cls.model_validate(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            name = ".".join(map(str, problem["loc"]))
            if problem["type"] == "value_error":
                problems.append(f"Impossible settings: {problem['ctx']['error']}.")
            elif problem["type"] == "missing":
                problems.append(f"Option {name} is needed. Give it.")
            else:
                origin = f" in {origins[name]}" if name in origins else ""
                problems.append(f"Option {name}{origin} cannot be {problem['input']!r}. {problem['msg']}.")
        raise InputError(in_lines(problems)) from None
