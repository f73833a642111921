"""A run's README.md: a model card in the form that huggingface.co shows."""

import json
import re
import zlib
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from ganloom.base.files import write_atomically
from ganloom.base.nested import flatten
from ganloom.recipes import BUILT_IN
from ganloom.report.repeating import repeating_commands
from ganloom.runs.callbacks import Run
from ganloom.storage.sharing import public_recipe_name, public_settings

# The scores that are ganloom's own words. Other text, and other groups, may name the user's files.
WORDED_SCORES = {
    "backbone",
    "encoder",
    "judge",
    "real_checksum",
    "resize",
    "scored_against",
    "scored_on",
    "utility_tested_on",
    "window",
}


def model_card(run: Run) -> str:
    """A card is shared, so it has only what cannot name the user's files."""
    record, settings, method = run.record, run.recipe.settings, run.method
    last = run.outline[-1] if run.outline else {"step": 0, "seconds": 0}
    facts = {
        "recipe": (recipe := public_recipe_name(record.recipe)),
        # A user's recipe words its own summary.
        **({"data": run.recipe.data.summary} if recipe in BUILT_IN else {}),
        "data fingerprint": record.data_fingerprint,
        "steps": last["step"],
        "training time": timedelta(seconds=round(last["seconds"])),
    }
    numbers = {name: f"{value:.4g}" for name, value in last.items() if "/" in name}
    public = flatten(public_settings(record.settings, settings))
    parts = [
        f"---\nlibrary_name: ganloom\ntags: {json.dumps(['gan', recipe])}\n---",
        "# A ganloom model",
        "Open it with `ganloom.load`, or give it to a command as MODEL. What it makes is generated "
        "media. Before you share it, add the data's licence and credits, and the consent of anyone in it.",
        run.recipe.model.held_data(),
        run.conclusion,
        f"It is the model of step {run.kept_step}, as chosen on held-out data." if run.kept_step else None,
        f"**Method: {method.name}.** {method.description()}" if method else None,
        listing(facts | record.versions),
        "## To train it again",
        code_block("\n".join(repeating_commands(record, run.recipe)), "sh"),
        "Replace the words in capitals. The data is the same if the new card shows the same fingerprint.",
        *(["## To cite", code_block("\n\n".join(settings.papers), "bibtex")] if settings.papers else []),
        "## Metrics at the last step",
        listing(numbers),
        f"The run gave {len(run.warnings)} warnings, which its report lists." if run.warnings else None,
        "## Settings",
        listing({name: value for name, value in public.items() if not settings.unused_unless(name)}),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def public_scores(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Of `evaluate`'s: the numbers, also of each class that the model has learned, and how they were made."""
    public: dict[str, Any] = {
        name: value
        for name, value in scores.items()
        if isinstance(value, int | float | None) or (name in WORDED_SCORES and isinstance(value, str))
    }
    if isinstance(classes := scores.get("classes"), Mapping):
        public["classes"] = {n: public_scores(own) for n, own in classes.items() if isinstance(own, Mapping)}
    return public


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
    return code_block("\n".join(f"{name}: {value}" for name, value in values.items()), "text")


def code_block(text: str, language: str) -> str:
    """One that the text cannot close, so that users' text stays text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
