"""From a method, a preset, a TOML file and flags to validated settings. Later layers win."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from ganloom import migrate
from ganloom.base.errors import InputError, in_lines, suggest
from ganloom.base.nested import flatten, nest
from ganloom.config.files import check_escapes, read_config, without_record
from ganloom.config.methods import choose_method, every_option, methods_of, presets_of, settings_of
from ganloom.config.settings import LENGTH_OPTIONS, Section, Settings, is_pinned, options_of

SectionT = TypeVar("SectionT", bound=Section)
REMEDIES = {  # by pydantic's type of error
    **dict.fromkeys(("int_parsing", "int_from_float", "int_type"), "Give a whole number"),
    **dict.fromkeys(("float_parsing", "float_type", "finite_number"), "Give a number, such as 2 or 0.5"),
    "bool_parsing": "Give true or false",
    "literal_error": "Give {expected}",
    "greater_than": "Give more than {gt}",
    "greater_than_equal": "Give at least {ge}",
    "less_than": "Give less than {lt}",
    "less_than_equal": "Give at most {le}",
}


def shared_settings(options: Mapping[str, Any], config: Path | None, names: Iterable[str]) -> Settings:
    """Just the named options, for those that decide which preset the others are checked against."""
    given = flatten(options)
    values = flatten(read_config(config) if config else {}) | given
    values = {name: values[name] for name in names if name in values}
    check_escapes({name: values[name] for name in values.keys() - given}, config, ["init_from"])
    return validate(Settings, values, {})


def resolve(
    recipe_settings: type[Settings],
    options: Mapping[str, Any],
    config: Path | None,
    default_preset: str,
    *,
    implied: Mapping[str, Any] | None = None,
    subclass: str | None = None,
    is_draft: bool = False,
) -> Any:
    """The settings of the method that the options name.

    `implied` ranks between the preset and the file, as far as the method has those options. `subclass` names
    the user's class, if that is what trains. A draft is for `defaults_here`, which may yet put an idle option
    to use.
    """
    table = read_config(config) if config else {}
    given, from_file = flatten(options), _file_options(recipe_settings, table)
    _require_known(recipe_settings, given, "")
    _require_known(recipe_settings, from_file, f" in {config}", table.get("run"))
    used = {name: value for name, value in from_file.items() if name not in given}
    check_escapes(used, config, ["init_from", *recipe_settings.model_options])

    suggested = {name: value for name, value in (implied or {}).items() if name == "method"}
    method = choose_method(recipe_settings, suggested | given, used, config, subclass)
    settings_cls, presets = settings_of(recipe_settings, method), presets_of(recipe_settings, method)
    preset = (from_file | {n: v for n, v in given.items() if v is not None}).get("preset", default_preset)
    if not isinstance(preset, str) or preset not in presets:
        raise InputError(f"Unknown preset {preset}. Choose one of: {', '.join(presets)}.")
    known = dict(options_of(settings_cls))
    defaults = [presets[preset], {n: v for n, v in flatten(implied or {}).items() if n in known}]
    if "run" in table:  # it is complete: what it leaves out was None
        defaults[0] = {}
        if from_file.get("train.microbatch") == from_file.get("train.batch"):  # which nobody asked for
            from_file.pop("train.microbatch", None)

    values = settings_cls.defaults()
    for layer in (*defaults, from_file, given):
        if any(layer.get(name) is not None for name in LENGTH_OPTIONS):
            values.update(dict.fromkeys(LENGTH_OPTIONS))  # --minutes replaces a file's steps
        values.update(layer)
    values |= {"preset": preset} | ({"method": method.name} if method else {})
    settings = validate(settings_cls, nest(values), dict.fromkeys(used, config))
    if is_draft:
        settings._given = frozenset(from_file | given)
        return settings
    for name in given:
        if condition := settings.unused_unless(name):
            raise InputError(f"Option {name} has an effect only {condition}. Leave it out.")
    return settings


def _file_options(recipe_settings: type[Settings], table: Mapping[str, Any]) -> dict[str, Any]:
    options = migrate.written_options(flatten(without_record(table)), every_option(recipe_settings))
    classes = [settings_of(recipe_settings, method) for method in methods_of(recipe_settings)]
    pinned = {name for cls in classes for name, field in options_of(cls, pinned=True) if is_pinned(field)}
    return {
        name: value for name, value in options.items() if name not in pinned or "format_version" not in table
    }


def _require_known(
    recipe_settings: type[Settings], options: Iterable[str], origin: str, record: object = None
) -> None:
    known = every_option(recipe_settings)
    allowed = {*known, *(name for method in recipe_settings.methods for name in method.instead_of)}
    for name in options:
        if name not in allowed:
            hint = suggest(name, known) or " `ganloom train RECIPE --help` lists the options."
            if isinstance(record, dict) and "recipe" in record:
                hint = f" That file is for {record['recipe']}."
            raise InputError(f"Unknown option {name}{origin}.{hint}")


def stored_settings(
    recipe_settings: type[Settings], values: Mapping[str, Any], origins: Mapping[str, Any]
) -> Any:
    """From all the values of a run that exists."""
    return validate(
        settings_of(recipe_settings, recipe_settings.method_named(values.get("method"))), values, origins
    )


def _remedy(problem: Mapping[str, Any]) -> str:
    plain = REMEDIES.get(problem["type"])
    return plain.format(**problem.get("ctx", {})) if plain else problem["msg"]


def validate(section: type[SectionT], values: Mapping[str, Any], origins: Mapping[str, Any]) -> SectionT:
    """`origins` gives the file that each option came from, for the message."""
    try:
        return section.model_validate(values)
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
                problems.append(f"Option {name}{origin} cannot be {problem['input']!r}. {_remedy(problem)}.")
        raise InputError(in_lines(problems)) from None
