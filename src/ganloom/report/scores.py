"""Scores as people read them."""

from collections.abc import Mapping
from typing import Any

from ganloom.base.errors import printable


def shown_scores(scores: Mapping[str, Any], with_files: bool = True) -> dict[str, str]:
    """A score has its spread or interval beside it, and a group, such as the classes, a line for each."""
    lines, attached = {}, {f"{name}_{end}" for name in scores for end in ("spread", "low", "high")}
    for name, value in scores.items():
        if isinstance(value, Mapping) and all(isinstance(member, Mapping) for member in value.values()):
            for member, own in value.items():
                lines[f"{name}: {member}"] = ", ".join(
                    f"{key} {text}" for key, text in shown_scores(own).items()
                )
        elif name not in attached and (with_files or name != "closest_pairs"):
            spread = scores.get(f"{name}_spread")
            text = format(value, ".4g") if isinstance(value, float) else str(value)
            if f"{name}_low" in scores and f"{name}_high" in scores:
                text = f"{value:.2f} ({scores[f'{name}_low']:.2f} to {scores[f'{name}_high']:.2f})"
            lines[name.replace("_", " ")] = text if spread is None else f"{text} ± {float(f'{spread:.2g}'):g}"
    return {printable(name): printable(text) for name, text in lines.items()}
