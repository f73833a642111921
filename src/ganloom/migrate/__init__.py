"""Turns what format 1 stored into the present format, as it is read. No other code knows of format 1.

Two releases wrote format 1. The earlier had fewer options, and other names for some. This imports no torch.
"""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ganloom.base.errors import InputError, converting
from ganloom.base.nested import flatten, nest
from ganloom.base.version import FORMAT_VERSION
from ganloom.migrate import arcface, cmcgan, mocogan_hd, simswap, singan, stylegan2, vec2face
from ganloom.migrate.migration import Migration, Table, renamed, without

T = TypeVar("T")

# ArcFace is last, since the other face recipes have its options too.
MIGRATIONS = {
    "singan": singan.MIGRATION,
    "stylegan2": stylegan2.MIGRATION,
    "mocogan-hd": mocogan_hd.MIGRATION,
    "cmcgan": cmcgan.MIGRATION,
    "simswap": simswap.MIGRATION,
    "vec2face": vec2face.MIGRATION,
    "arcface": arcface.MIGRATION,
}
USERS_OWN = Migration(options=set(), spec_keys=set())
EARLIER_OPTIONS = {
    **{f"{section}.rate": f"{section}.lr" for section in ("optim", "image.optim", "trace", "recogniser")},
    **{f"{section}.muon_rate": f"{section}.muon_lr" for section in ("optim", "image.optim", "recogniser")},
    **{f"{section}.head_rate": f"{section}.head_lr" for section in ("critic", "image.critic")},
    "model.turns": "model.pose",
}


def is_outdated(table: Mapping[str, Any]) -> bool:
    """Of a run's config.toml."""
    return table.get("format_version") == 1


def config(table: Table, path: Path) -> Table:
    """A run's config.toml. Any other table is returned as it is."""
    if not is_outdated(table):
        return table
    record = {name: table[name] for name in table.keys() & {"run"}} | {"format_version": FORMAT_VERSION}
    with converting(path, "a run's settings", "Undo the edits to it."):
        return record | _settings(without(table, *record), table.get("run", {}).get("recipe"))


def written_options(options: Mapping[str, Any], known: Container[str]) -> Table:
    """Those of a config file that somebody wrote, which states no format. By dotted name."""
    names = {old: new for old, new in EARLIER_OPTIONS.items() if old not in known and new not in options}
    return renamed(options, {old: new for old, new in names.items() if new in known})


def checksummed(version: int, facts: Sequence[str]) -> Sequence[str]:
    """Which of a tensor's name, type and sides a file's checksum covers.

    Format 1 has only the name, so its types and shapes are vouched for by the network that they must fit.
    """
    return facts[:1] if version == 1 else facts


def archive(
    version: int, header: Table, tensors: dict[str, T], source: Path | str
) -> tuple[Table, dict[str, T]]:
    """A model's or a checkpoint's."""
    if version != 1:
        return header, tensors
    with converting(source, "a ganloom model or checkpoint", "Use another copy."):
        keys = flatten(header["spec"]).keys()
        migration = next((one for one in MIGRATIONS.values() if one.spec_keys <= keys), USERS_OWN)
        header = header | {"spec": migration.spec(header["spec"])}
        if "settings" in header:
            header["settings"] = _settings(header["settings"], header["recipe"])
        if training := header.get("training"):
            unlogged = _metrics(training["unlogged"], migration)
            header["training"] = {"is_step_open": False, **training, "unlogged": unlogged}
        for name, tensor in tensors.items():
            if name.startswith("optimizer.") and str(getattr(tensor, "dtype", "")).endswith("int32"):
                raise InputError(f"its tensor {name} should hold floats")  # no network checks these
    for pattern, replacement in migration.tensors.items():
        tensors = {re.sub(pattern, replacement, name): tensor for name, tensor in tensors.items()}
    return header, tensors


def metrics(table: Table) -> Callable[[Table], Table]:
    """For the rows of metrics.jsonl beside this config.toml. Rows that are up to date pass unchanged."""
    if not is_outdated(table):
        return dict
    migration = _migration_of(flatten(table))
    return lambda row: _metrics(row, migration)


def _migration_of(options: Mapping[str, Any]) -> Migration:
    return next((one for one in MIGRATIONS.values() if one.options <= options.keys()), USERS_OWN)


def _settings(settings: Table, recipe: str | None) -> Table:
    options = flatten(settings := settings | {"scales_by_type": True})
    is_on_gpu = options.get("device", "auto") != "cpu" and options.get("preset") in ("gpu", "paper")
    if options.get("precision") == "auto" and not (is_on_gpu or "cuda" in options.get("device", "")):
        options["precision"] = "float32"  # which is what it meant on any CPU
    if (migration := _migration_of(options)) is USERS_OWN:  # whose values may be tables, with any keys
        return settings | {name: options[name] for name in settings.keys() & {"precision"}}
    is_subclass = recipe is not None and MIGRATIONS.get(recipe) is not migration
    convert = (is_subclass and migration.subclass_settings) or migration.settings
    return nest(convert(renamed(options, EARLIER_OPTIONS | {"method": "own_method"})))  # a subclass's


def _metrics(row: Table, migration: Migration) -> Table:
    """The learning rate was PHASE/rate, at last with PHASE/lr beside it. A loss term of either name stays."""
    current = {name: re.sub("/rate$", "/lr", name) for name in row}
    row = {
        current[name] if row.get(current[name], value) == value else name: value
        for name, value in row.items()
    }
    return renamed(row, migration.metrics)
