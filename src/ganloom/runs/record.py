"""A run's config.toml: its settings, and the facts needed to continue it."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import Field, ValidationError

from ganloom.config.resolve import read_toml, without_record
from ganloom.engine.plan import Plan
from ganloom.errors import InputError
from ganloom.files import write_atomically
from ganloom.storage.archive import require_known_format
from ganloom.version import FORMAT_VERSION, VERSION


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "pillow")}
    return {"ganloom": VERSION, "python": platform.python_version(), **libraries}


class Record(Plan):
    settings: dict[str, Any]
    recipe: str
    data: str
    data_fingerprint: str
    versions: dict[str, str] = Field(default_factory=_versions)

    def write(self, path: Path) -> None:
        facts = self.model_dump(mode="json", exclude={"settings"})
        text = tomli_w.dumps({"format_version": FORMAT_VERSION, **self.settings, "run": facts})
        write_atomically(path, text.encode(errors="replace"))

    @classmethod
    def read(cls, path: Path) -> "Record":
        table = read_toml(path)
        try:
            require_known_format(table["format_version"], path)
            return cls(settings=without_record(table), **table["run"])
        except (KeyError, TypeError, ValidationError):
            raise InputError(
                f"{path.parent} is not a ganloom run: its {path.name} has no valid [run] table. "
                "Give the folder that `ganloom train --out` made."
            ) from None
