"""Checking a model method's keyword arguments as a command checks its flags."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from pydantic import create_model

from ganloom.base.errors import InputError, suggest
from ganloom.config.resolve import validate
from ganloom.config.settings import Section

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def validated(function: FunctionT) -> FunctionT:
    """Raises InputError for a keyword-only argument that is unknown, or does not fit its annotation."""
    parameters = inspect.signature(function).parameters
    fields: dict[str, Any] = {
        name: (parameter.annotation, parameter.default)
        for name, parameter in parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    section = create_model(function.__name__, __base__=Section, **fields)

    @wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        for name in sorted(options.keys() - parameters.keys()):
            remedy = suggest(name, parameters) or " Leave it out."
            raise InputError(f"{name} does not apply to {function.__name__}.{remedy}")
        values = validate(section, {name: options[name] for name in options.keys() & fields.keys()}, {})
        return function(*arguments, **options | dict(values))

    return cast(FunctionT, checked)
