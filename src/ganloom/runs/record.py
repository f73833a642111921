"""A run's config.toml: its settings, and the facts needed to continue it."""

import os
import platform
import re
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes

import tomli_w
from pydantic import Field, ValidationError

from ganloom.base.errors import InputError
from ganloom.base.files import write_atomically
from ganloom.base.version import FORMAT_VERSION, VERSION
from ganloom.config.files import read_config, without_record
from ganloom.engine.plan import Plan
from ganloom.storage.archive import require_known_format


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "pillow")}
    return {"ganloom": VERSION, "python": platform.python_version(), **libraries}


def _with_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


class Record(Plan):
    settings: dict[str, Any]
    recipe: str
    data: str
    data_fingerprint: str
    versions: dict[str, str] = Field(default_factory=_versions)

    def write(self, path: Path) -> None:
        """TOML cannot hold a file name that is not Unicode. It is percent-encoded, and listed as such."""
        encoded: list[str] = []

        def storable(text: str) -> str:
            if re.search("[\ud800-\udfff]", text):
                encoded.append(text := quote(os.fsencode(text)))
            return text

        facts = self.model_dump(mode="json", exclude={"settings"}, exclude_none=True)
        table = _with_text({"format_version": FORMAT_VERSION, **self.settings, "run": facts}, storable)
        if encoded:
            table["run"]["percent_encoded"] = encoded
        write_atomically(path, tomli_w.dumps(table).encode())

    @classmethod
    def read(cls, path: Path) -> "Record":
        table = read_config(path)
        try:
            require_known_format(table["format_version"], path)
            encoded = {
                text: os.fsdecode(unquote_to_bytes(text)) for text in table["run"].pop("percent_encoded", ())
            }
            table = _with_text(table, lambda text: encoded.get(text, text))
            return cls(settings=without_record(table), **table["run"])
        except (KeyError, TypeError, AttributeError, ValidationError):
            raise InputError(
                f"{path.parent} is not a ganloom run: its {path.name} has no valid [run] table. "
                "Give the folder that `ganloom train --out` made."
            ) from None
