"""The names of files and folders: which are no data, and which stand for a label."""

import re
from collections.abc import Callable, Iterable

SHARD_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".parquet")
PACKED_SUFFIXES = (".zip", *SHARD_SUFFIXES)
_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini")  # and every name that starts with a dot


def is_clutter(part: str) -> bool:
    return (part.startswith(".") and part != "..") or part.lower() in _CLUTTER


def as_folder_name(label: str) -> str:
    return re.sub(r'^\.|[. ]$|[/\\:*?"<>|\x00-\x1f]', "_", label)


def folder_names(labels: Iterable[str], key: Callable[[str], str] = str.casefold) -> dict[str, str]:
    """One for each label, with distinct keys. By default every file system tells them apart."""
    names, taken = {}, set()
    for label in labels:
        name = as_folder_name(label)
        while key(name) in taken:
            name += "_"
        names[label] = name
        taken.add(key(name))
    return names
