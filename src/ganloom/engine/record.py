"""A run's config.toml: its settings, and the facts needed to continue it."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, Field, ValidationError

from ganloom.config.resolve import read_toml, without_record
from ganloom.engine.archive import require_known_format
from ganloom.engine.plan import StagePlan
from ganloom.engine.recovery import Rollback
from ganloom.errors import InputError
from ganloom.files import write_atomically
from ganloom.version import FORMAT_VERSION, VERSION


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "pillow")}
    return {"ganloom": VERSION, "python": platform.python_version(), **libraries}


class Record(BaseModel):
    settings: dict[str, Any]
    recipe: str
    data: str
    data_fingerprint: str
    extended_to: int = 0
    """The last stage goes on until the run has this many steps."""
    stages: list[StagePlan]
    rollbacks: list[Rollback] = []
    threads: list[tuple[int, int]] = []
    """Pairs (from this step on, other programs left room for this many). Rounding depends on them."""
    versions: dict[str, str] = Field(default_factory=_versions)

    def threads_at(self, step: int, most: int) -> int:
        return min(most, next((count for start, count in reversed(self.threads) if start <= step), most))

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
