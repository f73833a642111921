"""What every table of files needs: its text, and the files that its cells name."""

import posixpath
import unicodedata
from collections.abc import Callable

from ganloom.data.sources import Source


def text_of(content: bytes) -> str:
    from charset_normalizer import from_bytes

    text = from_bytes(content, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"]).best()
    return str(text or "").removeprefix("\ufeff")


def plain(text: str) -> str:
    """So that spellings which look the same are the same."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def file_finder(source: Source, table: str) -> Callable[[str], str]:
    """From a path as a table has it to the file's name in `source`; unchanged if there is no such file.

    Paths from another machine are matched by their longest tail, and bare names anywhere if unique.
    """

    def key(path: str) -> str:
        return plain(posixpath.normpath(path.replace("\\", "/"))).lower()

    exact, known = set(source.names), {key(name): name for name in source.names}
    by_base: dict[str, list[str]] = {}
    for name in source.names:
        by_base.setdefault(posixpath.basename(key(name)), []).append(name)

    def find(path: str) -> str:
        if (beside := posixpath.join(posixpath.dirname(table), path)) in exact:
            return beside
        parts = key(path).split("/")
        tails = (key(beside), *("/".join(parts[n:]) for n in range(len(parts))))
        alike = by_base.get(parts[0], []) if len(parts) == 1 else []
        return next((known[tail] for tail in tails if tail in known), alike[0] if len(alike) == 1 else path)

    return find
