"""Every name that a release had and that has since changed. They all keep working, through this file."""

from collections.abc import Callable, Container, Mapping
from typing import Any

from ganloom.errors import InputError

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
    return _respelled(row, METRICS)


def with_released_metrics(row: Mapping[str, Any]) -> dict[str, Any]:
    """Under both names, for the programs and dashboards that read them."""
    return dict(row) | _respelled(row, {new: old for old, new in METRICS.items()})


def _respelled(row: Mapping[str, Any], endings: Mapping[str, str]) -> dict[str, Any]:
    parts = ((*name.rpartition("/"), value) for name, value in row.items())
    return {head + endings.get(slash + tail, slash + tail): value for head, slash, tail, value in parts}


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
