"""Telling the user of files that were left out, in a few lines however many there are."""

from collections import defaultdict
from collections.abc import Mapping

from ganloom.base.warnings import warn

MOST_LINES, MOST_EXAMPLES = 10, 3


def summed_up(skipped: Mapping[str, str]) -> list[str]:
    """A few files are each named with their cause. Many are counted by cause, the commonest first."""
    if len(skipped) <= MOST_LINES:
        return [f"{file}: {cause}" for file, cause in skipped.items()]
    by_cause = defaultdict(list)
    for file, cause in skipped.items():
        by_cause[cause.replace(file, "…")].append(file)  # a cause may repeat the name
    groups = sorted(by_cause.items(), key=lambda group: -len(group[1]))
    lines = [f"{_counted(files)}: {cause}" for cause, files in groups[:MOST_LINES]]
    if rest := [file for _, files in groups[MOST_LINES:] for file in files]:
        lines.append(f"{_counted(rest)}: for other reasons")
    return lines


def warn_of_skipped(skipped: Mapping[str, str]) -> None:
    for line in summed_up(skipped):
        warn(f"Skipped {line}")


def warn_of_refused(messages: Mapping[str, str]) -> None:
    """For errors that name their files themselves."""
    if len(messages) > MOST_LINES:
        warn_of_skipped(messages)
    else:
        for message in messages.values():
            warn(f"Skipped: {message}")


def _counted(files: list[str]) -> str:
    examples = ", ".join(files[:MOST_EXAMPLES])
    return examples if len(files) <= MOST_EXAMPLES else f"{len(files):,} files, such as {examples}"
