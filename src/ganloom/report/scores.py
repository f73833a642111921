"""Scores as people read them."""

from collections.abc import Mapping
from typing import Any

from ganloom.base.errors import printable


def shown_scores(scores: Mapping[str, Any], with_files: bool = True) -> dict[str, str]:
    """A score has its spread beside it, and a group, such as the classes, a line for each member."""
    lines = {}
    for name, value in scores.items():
        if isinstance(value, Mapping) and all(isinstance(member, Mapping) for member in value.values()):
            for member, own in value.items():
                lines[f"{name}: {member}"] = ", ".join(
                    f"{key} {text}" for key, text in shown_scores(own).items()
                )
        elif not name.endswith("_spread") and (with_files or name != "closest_pairs"):
            spread = scores.get(f"{name}_spread")
            text = format(value, ".4g") if isinstance(value, float) else str(value)
            lines[name.replace("_", " ")] = text if spread is None else f"{text} ± {float(f'{spread:.2g}'):g}"
    return {printable(name): printable(text) for name, text in lines.items()}
