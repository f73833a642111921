"""Tar and parquet shards, presented as the folder tree that they stand for: SPLIT/CLASS/FILE."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from ganloom.base.errors import InputError
from ganloom.base.progress import current_sink
from ganloom.data.names import SHARD_SUFFIXES, folder_names
from ganloom.data.shards.entries import Entry, Span, Spool
from ganloom.data.shards.parquet import read_parquet
from ganloom.data.shards.tars import read_tar

_SPLIT = re.compile(r"(?<![a-z])(train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)(?![a-z])")


class Unpacked(dict[str, Span | str]):
    """Each file's content, or why it has none."""


_in_use: WeakValueDictionary[object, Unpacked] = WeakValueDictionary()  # a command opens its data twice


def is_shard(name: str) -> bool:
    return name.lower().endswith(SHARD_SUFFIXES) and not name.endswith((".pt.tar", ".pth.tar"))


def unpack(folder: Path, names: list[str]) -> Unpacked:
    """The files of the shards of these names."""
    try:
        stats = [(folder / name).stat() for name in names]
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Restore it.") from None
    key = folder.absolute(), *names, *((stat.st_size, stat.st_mtime_ns) for stat in stats)
    if (files := _in_use.get(key)) is None:
        files = _in_use[key] = _as_tree(_read(folder.absolute(), names))
    return files


def _read(folder: Path, names: list[str]) -> dict[str, list[Entry]]:
    # img2dataset writes a table of addresses and captions beside each tar.
    beside_tars = {f"{name[:-4]}.parquet" for name in names if name.endswith(".tar")}
    names = [name for name in names if name not in beside_tars]
    spool, shards, texts = Spool(), {}, dict[str, dict[str, str]]()
    for name in current_sink().track(names, len(names), "opening", "shard"):
        if name.lower().endswith(".parquet"):
            shards[name] = read_parquet(folder / name, spool)
        else:
            shards[name], texts[name] = read_tar(folder / name, spool)
    counts = Counter(text for own in texts.values() for text in own.values())
    if 2 * len(counts) <= counts.total():  # texts that seldom recur are captions
        for name, own in texts.items():
            shards[name] = [replace(e, label=own.get(e.name, e.label)) for e in shards[name]]
    return shards


def _as_tree(shards: dict[str, list[Entry]]) -> Unpacked:
    """Files keep their names unless those recur. Then each begins with the number of its shard."""
    labels = {entry.label for entries in shards.values() for entry in entries if entry.label}
    classes, splits = folder_names(sorted(labels), key=str), _splits(shards)
    placed = [
        (number, _place(entry, posixpath.dirname(shard), splits.get(shard), classes), entry.content)
        for number, (shard, entries) in enumerate(shards.items())
        for entry in entries
    ]
    files = Unpacked((name, content) for _, name, content in placed)
    if len(files) < len(placed):
        files.clear()
        for number, name, content in placed:
            folder, file = posixpath.split(name)
            files[posixpath.join(folder, f"{number:05d}-{file}")] = content
    return files


def _splits(shards: Iterable[str]) -> dict[str, str]:
    """By the last word in each shard's path that names one. Empty unless that divides them."""
    splits = {shard: (_SPLIT.findall(shard.lower()) or ["train"])[-1] for shard in shards}
    return splits if len({split.startswith("train") for split in splits.values()}) == 2 else {}


def _place(entry: Entry, shard_folder: str, split: str | None, classes: dict[str, str]) -> str:
    """A label takes the place of all folders but a split's. Those within the shard join the file's name."""
    *inner, file = entry.name.split("/")
    outer = shard_folder.split("/")
    named = next((folder for folder in (*outer, *inner[:1]) if _SPLIT.fullmatch(folder.lower())), None)
    if entry.label:
        return posixpath.join(named or split or "", classes[entry.label], "_".join([*inner, file]))
    return posixpath.join("" if named else split or "", shard_folder, entry.name)
