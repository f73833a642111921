"""How a declared field is typed. The command line reads words by this, and the studio writes them."""

from typing import Annotated, Any, get_args, get_origin

from pydantic.fields import FieldInfo

from ganloom.tools.declaring import Flag


def flag_of(field: FieldInfo) -> Flag:
    return next((part for part in field.metadata if isinstance(part, Flag)), Flag())


def dashed(word: str) -> str:
    """Flags may be spelled with underscores, as in config files."""
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if word.startswith("--") else word


def spelling(name: str, field: FieldInfo) -> str:
    """Of a request's field. A switch that is on by default has a flag that turns it off."""
    return flag_of(field).name or dashed(f"--{'no-' * (field.default is True)}{name}")


def kinds_of(annotation: Any) -> list[Any]:
    """The plain types and the literal values that it allows."""
    parts = get_args(annotation)[: 1 if get_origin(annotation) is Annotated else None]
    is_plain = not parts or get_origin(annotation) in (tuple, list)
    return [annotation] if is_plain else [kind for part in parts for kind in kinds_of(part)]


def choices_of(field: FieldInfo) -> list[str]:
    return [str(kind) for kind in kinds_of(field.annotation) if isinstance(kind, str | int)]
