"""The command line's messages, in the words of the page. This imports no Gradio."""

import re
from collections.abc import Sequence

from ganloom.studio.forms import Entry

_COMMAND_OR_FLAG = re.compile(r"`[^`]*`|ganloom [a-z].*|(?<![^\s(])--([a-z][a-z0-9.-]*[a-z0-9])(?![\w/-])")


def for_page(message: str, entries: Sequence[Entry] = ()) -> str:
    """A flag becomes the label of its field. Commands for a terminal stay as they are."""
    labels = {entry.spelling: entry.label for entry in entries}

    def label(found: re.Match[str]) -> str:
        return f"“{labels.get(found[0], found[1].replace('-', ' '))}”" if found[1] else found[0]

    return _COMMAND_OR_FLAG.sub(label, re.sub(r" See `ganloom [^`]*--help`\.", "", message))
