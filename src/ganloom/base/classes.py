"""A set's classes, in one line for people."""

from collections.abc import Mapping

MOST_NAMED = 20


def line_on_classes(counts: Mapping[str, int]) -> str:
    parts = [f"{name} ({count:,})" for name, count in counts.items()]
    if len(parts) > MOST_NAMED + 1:
        rest = list(counts.values())[MOST_NAMED:]
        each = f"{min(rest):,}" if min(rest) == max(rest) else f"{min(rest):,} to {max(rest):,}"
        parts[MOST_NAMED:] = [f"and {len(rest):,} more ({each} each). `check --json` names them all."]
    return f"Classes in training: {', '.join(parts)}"
