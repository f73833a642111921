"""What one recipe's files need to go from format 1 to format 2."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Table = dict[str, Any]

SCALED_BY_TYPE = {"value_scale": {"by_type": True}}  # for a spec: no set had a scale of its own


@dataclass(frozen=True, kw_only=True)
class Migration:
    """A subclass's files carry the subclass's name, so a recipe's are recognised by their keys."""

    options: set[str]
    """Dotted names that all of its settings have, and no other recipe's."""
    spec_keys: set[str]
    """Likewise, of its models' specs."""
    settings: Callable[[Table], Table] = dict
    """By dotted name. It adds `method`, and keeps names that it does not know, which are a subclass's."""
    subclass_settings: Callable[[Table], Table] | None = None
    """Instead, where the run is a subclass's and that makes a difference."""
    spec: Callable[[Table], Table] = dict
    tensors: Mapping[str, str] = field(default_factory=dict)
    """Regular expressions in tensors' names, with their replacements."""
    metrics: Mapping[str, str] = field(default_factory=dict)


def renamed(table: Mapping[str, Any], names: Mapping[str, str]) -> Table:
    return {names.get(name, name): value for name, value in table.items()}


def without(table: Mapping[str, Any], *names: str) -> Table:
    """A name may be that of a section."""
    sections = tuple(f"{name}." for name in names)
    return {name: value for name, value in table.items() if not f"{name}.".startswith(sections)}
