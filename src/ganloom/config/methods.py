"""Which of a recipe's methods trains, and the settings and presets that it then has."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import create_model
from pydantic.fields import FieldInfo

from ganloom.base.errors import InputError
from ganloom.base.nested import flatten
from ganloom.config.settings import PUBLISHED, Method, Settings, options_of


class OtherMethod(InputError):
    """The options ask for something that another method does. With `options` instead, they would work."""

    def __init__(self, cause: str, method: Method, options: Mapping[str, Any]) -> None:
        super().__init__(f"{cause} Give --method {method.name}.")
        self.cause = cause
        self.options = {"method": method.name} | {n: v for n, v in options.items() if n != "method"}


def methods_of(recipe_settings: type[Settings]) -> list[Method | None]:
    """None stands for the only way to train a recipe that declares no methods."""
    return [*recipe_settings.methods] or [None]


def choose_method(
    recipe_settings: type[Settings],
    given: Mapping[str, Any],
    from_file: Mapping[str, Any],
    config: Path | None,
    subclass: str | None,
) -> Method | None:
    """The one that is named, or else the default, having checked that it takes the other options."""
    if not recipe_settings.methods:
        return None
    options = {**from_file, **given}
    usable = [method for method in recipe_settings.methods if method.calls_hooks or not subclass]
    is_paper = str(options.get("preset")).partition("-")[0] == "paper"  # or such as paper-512
    method = recipe_settings.method_named(
        options.get("method") or (PUBLISHED if is_paper else usable[0].name)
    )
    assert method
    if method not in usable:
        raise OtherMethod(f"The method {method.name} would bypass the code of {subclass}.", usable[0], given)

    switches = {name for name, value in options.items() if any(m.replaces(name, value) for m in usable)}

    def serves(other: Method) -> bool:
        return all(
            other.replaces(name, value) if name in switches else _takes(recipe_settings, other, name, value)
            for name, value in options.items()
        )

    def corrected(other: Method) -> dict[str, Any]:
        kept = {name: value for name, value in given.items() if not other.replaces(name, value)}
        return {name: value for name, value in kept.items() if _takes(recipe_settings, other, name, value)}

    # Several methods may replace one switch. Offer one that fits the rest, the chosen one if it does.
    offers = sorted(usable, key=lambda other: (not serves(other), other is not method))
    for name, value in options.items():
        option = (
            f"{name} = {value} in {config}" if name in from_file else f"--{name.replace('_', '-')} {value}"
        )
        if other := next((other for other in offers if other.replaces(name, value)), None):
            if name in from_file:
                raise InputError(f'{option} describes a method. Write method = "{other.name}" instead.')
            lacked = " or ".join(sorted(given.keys() - corrected(other).keys() - switches))
            remark = f", which does not take your {lacked}" if lacked else ""
            raise OtherMethod(f"{option} describes the method {other.name}{remark}.", other, corrected(other))
        if not _takes(recipe_settings, method, name, value):
            owners = [other for other in usable if _takes(recipe_settings, other, name, value)]
            if not owners and name == "preset":
                continue  # which is refused with the list of presets
            if not owners:
                raise InputError(f"{option} is not an option of the method {method.name}. Leave it out.")
            cause = (
                f"{option} belongs to the method {' or '.join(o.name for o in owners)}, not to {method.name}."
            )
            if options.get("method"):
                cause += f" Leave it out to train {method.name}."
            for other in filter(serves, owners):
                raise OtherMethod(cause, other, corrected(other))
            raise InputError(f"{cause} No method takes all of these options, so leave some out.")
    return method


def _takes(recipe_settings: type[Settings], method: Method, name: str, value: Any) -> bool:
    if name == "preset" and isinstance(value, str):
        return value in presets_of(recipe_settings, method)
    return name in _option_names(recipe_settings, method)


@cache
def _option_names(recipe_settings: type[Settings], method: Method) -> frozenset[str]:
    """Cached, since building the parser asks for every option of every method."""
    return frozenset(name for name, _ in options_of(settings_of(recipe_settings, method)))


@cache
def settings_of(recipe_settings: type[Settings], method: Method | None) -> type[Settings]:
    """The method's own class or, where a user has extended the recipe's settings, one that has both."""
    if method is None or issubclass(recipe_settings, method.settings):
        return recipe_settings
    if issubclass(method.settings, recipe_settings):
        return method.settings
    users = [cls for cls in recipe_settings.__mro__ if cls not in method.settings.__mro__]
    declared = {name for cls in users for name in vars(cls).get("__annotations__", ())}
    if "method" in declared:
        raise InputError(
            f"{recipe_settings.__name__} has an option method, which ganloom uses. Call it own_method."
        )
    # Otherwise pydantic would take the first base's inherited fields over those that the method changes.
    fields: dict[str, Any] = {
        name: (field.annotation, field)
        for name, field in method.settings.model_fields.items()
        if name not in declared
    }
    return create_model(recipe_settings.__name__, __base__=(recipe_settings, method.settings), **fields)


def presets_of(recipe_settings: type[Settings], method: Method | None) -> dict[str, dict[str, Any]]:
    """By dotted name: the method's values, and over them those that the recipe has for all its methods."""
    own, shared = method.settings.presets if method else {}, recipe_settings.presets
    return {name: flatten(own.get(name, {})) | flatten(shared.get(name, {})) for name in {**shared, **own}}


def every_option(recipe_settings: type[Settings]) -> dict[str, FieldInfo]:
    """Of all its methods. One that several have is described as the first has it."""
    options: dict[str, FieldInfo] = {}
    for method in methods_of(recipe_settings):
        for name, field in options_of(settings_of(recipe_settings, method)):
            options.setdefault(name, field)
    if (
        not recipe_settings.methods
        and options["method"].description == Settings.model_fields["method"].description
    ):
        del options["method"]
    return options


def owners_of(recipe_settings: type[Settings], option: str) -> list[str]:
    """The methods that have the option; empty if all do."""
    methods = recipe_settings.methods
    owners = [method.name for method in methods if _takes(recipe_settings, method, option, None)]
    return [] if len(owners) == len(methods) else owners


def preset_names(recipe_settings: type[Settings]) -> list[str]:
    methods = methods_of(recipe_settings)
    return list({name: None for method in methods for name in presets_of(recipe_settings, method)})
