"""A run's README.md: a model card in the form that huggingface.co shows."""

import json
import re
import zlib
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path, PurePath
from typing import Any

from ganloom.base.files import write_atomically
from ganloom.config.settings import Method
from ganloom.runs.record import Record


def model_card(
    record: Record,
    method: Method | None,
    used: Mapping[str, Any],
    summary: str,
    rows: Sequence[Mapping[str, Any]],
    warnings: Sequence[str],
) -> str:
    """`used` are the settings that take effect. A card is shared, so paths are cut to their names."""
    last = rows[-1] if rows else {"step": 0, "seconds": 0}
    facts = {
        "recipe": record.recipe,
        "data": f"{PurePath(record.data).name}: {summary}",
        "data fingerprint": record.data_fingerprint,
        "steps": last["step"],
        "training time": timedelta(seconds=round(last["seconds"])),
    }
    numbers = {name: f"{value:.4g}" for name, value in last.items() if "/" in name}
    settings = {name: _without_folders(value) for name, value in used.items()}
    parts = [
        f"---\nlibrary_name: ganloom\ntags: {json.dumps(['gan', record.recipe])}\n---",
        "# A ganloom model",
        "Open it with `ganloom.load`, or give it to a command as MODEL. What it makes is generated "
        "media. Before you share it, add the data's licence and credits, and the consent of anyone in it.",
        *([f"**Method: {method.name}.** {method.description()}"] if method else []),
        listing(facts | record.versions),
        "## Metrics at the last step",
        listing(numbers),
        *([f"The run gave {len(warnings)} warnings, which its report lists."] if warnings else []),
        "## Settings",
        listing(settings),
    ]
    return "\n\n".join(parts) + "\n"


def _without_folders(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_folders, value))
    return PurePath(value).name if isinstance(value, str) and PurePath(value).is_absolute() else value


def write_card(path: Path, card: str) -> None:
    """Its last line is a checksum, by which a card that the user has edited is known and left alone."""

    def with_checksum(text: bytes) -> bytes:
        return text + f"<!-- {zlib.crc32(text):08x} -->\n".encode()

    before = path.read_bytes() if path.exists() else with_checksum(b"")
    if before == with_checksum(before[: -len(with_checksum(b""))]):
        write_atomically(path, with_checksum(card.encode(errors="replace")))


def without_checksum(path: Path) -> str:
    return re.sub(r"<!-- [0-9a-f]{8} -->\n$", "", path.read_text("utf-8", errors="replace"))


def listing(values: Mapping[str, Any]) -> str:
    """In a code block that no value can close, so that users' text stays text."""
    text = "\n".join(f"{name}: {value}" for name, value in values.items())
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
