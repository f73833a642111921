"""Every name that a release had and that has since changed. They all keep working, through this file."""

from collections.abc import Callable, Container, Mapping
from typing import TYPE_CHECKING, Any

from ganloom.base.errors import InputError

EXPORTS = {"Vitals": "Diagnostics", "Remedies": "Advice"}
RECIPE_HOOKS = {"vitals": "diagnostics", "remedies": "advice"}
# Parts of dotted names: in flags, options, config files, models' specs and tensors' names.
KEYS = {"rate": "lr", "muon_rate": "muon_lr", "head_rate": "head_lr", "turns": "pose", "shape": "arch"}
ADJUSTABLE = ("rate", "*.rate", "*.muon_rate", "*.head_rate")  # as stored runs and users' recipes name them
METRICS = {"/rate": "/lr"}  # endings


def current_key(name: str, known: Container[str]) -> str:
    """An old name stands for the new one only where that alone is `known`: a user's own `rate` is theirs."""
    renamed = ".".join(KEYS.get(part, part) for part in name.split("."))
    return renamed if name not in known and renamed in known else name


def with_current_keys(values: Mapping[str, Any], known: Container[str]) -> dict[str, Any]:
    for name in values:
        if (current := current_key(name, known)) != name and current in values:
            raise InputError(f"{name} is an earlier name of {current}, and both are given. Keep {current}")
    return {current_key(name, known): value for name, value in values.items()}


def with_current_metrics(row: Mapping[str, Any]) -> dict[str, Any]:
    """A user's own loss term named lr stays, with the learning rate beside it under its earlier name."""
    current = {name: _respelled(name, METRICS) for name in row}
    return {
        current[name] if row.get(current[name], value) == value else name: value
        for name, value in row.items()
    }


def with_released_metrics(row: Mapping[str, Any]) -> dict[str, Any]:
    """Under both names, for the programs and dashboards that read them."""
    earlier = {new: old for old, new in METRICS.items()}
    return dict(row) | {
        old: value for name, value in row.items() if (old := _respelled(name, earlier)) not in row
    }


def _respelled(name: str, endings: Mapping[str, str]) -> str:
    head, slash, tail = name.rpartition("/")
    return head + endings.get(slash + tail, slash + tail)


class SectionAliases:
    if not TYPE_CHECKING:  # which would otherwise allow any attribute

        def __getattr__(self, name: str) -> Any:
            current = current_key(name, type(self).model_fields)
            return super().__getattr__(name) if current == name else getattr(self, current)


class BatchAliases:
    stash: Callable[..., None]
    stashed: Callable[..., Any]

    def leave(self, name: str, value: Any) -> None:
        self.stash(name, value)

    def take(self, name: str, otherwise: Any = None) -> Any:
        return self.stashed(name, otherwise)


class RecipeAliases:
    def __init_subclass__(cls) -> None:
        """A hook is overridden, and called, by either of its names."""
        super().__init_subclass__()
        for names in RECIPE_HOOKS.items():
            nearest = next(vars(base) for base in cls.__mro__ if vars(base).keys() & names)
            for name, other in (names, names[::-1]):
                if name not in nearest:
                    setattr(cls, name, nearest[other])
