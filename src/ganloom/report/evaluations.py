"""Keeping what `evaluate` found, in the run's folder, its report and its model card."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ganloom.base.files import write_atomically
from ganloom.base.version import FORMAT_VERSION
from ganloom.report.card import listing, public_scores, without_checksum, write_card
from ganloom.report.rendering import embedded_file, template
from ganloom.report.scores import shown_scores
from ganloom.runs.folder import RunFolder
from ganloom.storage.loading import model_step

SECTION = re.compile(r"(<!-- evaluation -->.*<!-- /evaluation -->\s*)?(?=<h2>Settings</h2>)", re.DOTALL)
CARD_SECTION = re.compile(r"(^## Evaluation\n.*?)?(?=^## Settings$)", re.DOTALL | re.MULTILINE)


def keep_evaluation(folder: RunFolder, name: Path, scores: Mapping[str, Any]) -> None:
    if "closest_pairs" in scores and (sheet := Path(scores["closest_pairs"])).parent != name.parent:
        write_atomically(kept := name.with_suffix(sheet.suffix), sheet.read_bytes())
        scores = {**scores, "closest_pairs": str(kept)}
    entry = {"format_version": FORMAT_VERSION, "step": model_step(folder), "scores": scores}
    write_atomically(name.with_suffix(".json"), json.dumps(entry, indent=1, default=str).encode())
    if folder.report.exists():
        page = with_evaluation(folder.report.read_text("utf-8", errors="replace"), folder)
        write_atomically(folder.report, page.encode(errors="replace"))
    if folder.card.exists():
        write_card(folder.card, card_with_evaluation(without_checksum(folder.card), folder))


def with_evaluation(page: str, folder: RunFolder) -> str:
    """The newest one. The rest of the page needs the run's data, and so stays as it is."""
    if not (entries := folder.read_evaluations()):
        return page
    step, scores = entries[-1]["step"], entries[-1]["scores"]
    sheet = folder.evaluations / Path(str(scores.get("closest_pairs"))).name
    shown = embedded_file(sheet) if sheet.is_file() else None
    section = template("evaluation").render(step=step, scores=shown_scores(scores, False), sheet=shown)
    return SECTION.sub(lambda _: section, page, count=1)


def card_with_evaluation(card: str, folder: RunFolder) -> str:
    if not (entries := folder.read_evaluations()):
        return card
    facts = {"step": entries[-1]["step"]} | shown_scores(public_scores(entries[-1]["scores"]))
    return CARD_SECTION.sub(lambda _: f"## Evaluation\n\n{listing(facts)}\n\n", card, count=1)
