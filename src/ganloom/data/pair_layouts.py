"""Which pictures go with which sounds, judged from the names in a folder."""

import posixpath
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ganloom.data.pair_tables import Row, read_csv, read_lists
from ganloom.data.sources import Source
from ganloom.errors import InputError
from ganloom.media.pictures import is_still_picture

TABLES = (".csv", ".tsv")
VIDEOS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv")
SOUNDS = (
    ".wav",
    ".flac",
    ".mp3",
    ".ogg",
    ".oga",
    ".opus",
    ".m4a",
    ".aac",
    ".aif",
    ".aiff",
    ".wma",
    ".caf",
    ".au",
)


@dataclass(frozen=True)
class Item:
    name: str
    label: str | None
    recording: str
    """Items of one recording are alike, so they are held out together and are never a mismatch."""
    start: float | None = None
    """Seconds into a video."""


@dataclass
class Layout:
    """Picture i goes with sound i, unless `by_class`: then with any sound of its label."""

    source: Source
    kind: str
    pictures: list[Item]
    sounds: list[Item]
    skipped: dict[str, str]
    by_class: bool = False
    are_videos: bool = False
    held_out: set[str] = field(default_factory=set)
    """The recordings that the data itself sets aside."""


def find_layout(path: Path) -> Layout:
    skipped: dict[str, str] = {}
    if path.is_file() and path.suffix.lower() in TABLES:
        source = Source(path.parent)
        return _listed(source, "listed in a table", read_csv(source, path.name, skipped), skipped)
    source = Source(path, may_be_one_file=True)
    pictures = list(filter(is_still_picture, source.names))
    sounds, videos, tables = (
        [n for n in source.names if n.lower().endswith(kind)] for kind in (SOUNDS, VIDEOS, TABLES)
    )
    if pictures and sounds:
        if rows := read_lists(source):
            return _listed(source, "listed as in Sub-URMP", rows, skipped, in_chunks=True)
        if layout := _one_table(source, tables):
            return layout
    used = {*pictures, *sounds} if pictures and sounds else set(videos)
    skipped |= {name: "it has no part in a pair" for name in source.names if name not in used}
    if pictures and sounds:
        return _named_alike(source, pictures, sounds, skipped)
    if videos:
        items = _items(videos)
        return Layout(source, "cut from videos", items, items, skipped, are_videos=True)
    raise InputError(
        f"{path} holds {len(pictures)} pictures, {len(sounds)} sounds and no video. "
        "Give a folder with images/ and audio/ in it, or of videos with sound, or a CSV of image,audio."
    )


def _one_table(source: Source, names: list[str]) -> Layout | None:
    found = {}
    for name in names:
        skipped: dict[str, str] = {}
        try:
            rows = read_csv(source, name, skipped)
        except InputError:
            continue  # a table of something else
        if any(row.sound.lower().endswith(SOUNDS) for row in rows):
            found[name] = _listed(source, f"listed in {name}", rows, skipped)
    if len(found) > 1:
        raise InputError(f"{source.path} has several tables of pairs ({', '.join(found)}). Give one as DATA.")
    return next(iter(found.values()), None)


def _listed(
    source: Source, kind: str, rows: list[Row], skipped: dict[str, str], in_chunks: bool = False
) -> Layout:
    layout, known = Layout(source, kind, [], [], skipped), set(source.names)
    for row in rows:
        if missing := [name for name in (row.picture, row.sound) if name not in known]:
            skipped |= dict.fromkeys(missing, f"it is listed, but is not in {source.path}")
            continue
        recording = re.sub(r"_[0-9]+\.\w+$", "", row.sound) if in_chunks else row.sound
        layout.pictures.append(Item(row.picture, row.label, recording))
        layout.sounds.append(Item(row.sound, row.label, recording))
        if row.is_held_out:
            layout.held_out.add(recording)
    listed = {name for row in rows for name in (row.picture, row.sound)}
    for name in source.names:
        if name not in listed and (is_still_picture(name) or name.lower().endswith(SOUNDS)):
            skipped[name] = "it is not listed"
    return layout


def _named_alike(source: Source, pictures: list[str], sounds: list[str], skipped: dict[str, str]) -> Layout:
    """By name if most of the smaller side have a partner, and otherwise by class if they share classes."""
    picture_items, sound_items = _items(pictures), _items(sounds)
    by_key = [_by_stem(items) for items in (picture_items, sound_items)]
    keys = [key for key in by_key[0] if key in by_key[1]]
    labels = {item.label for item in picture_items} & {item.label for item in sound_items} - {None}
    if len(labels) > 1 and 2 * len(keys) <= min(len(pictures), len(sounds)):
        kept = ([item for item in items if item.label in labels] for items in (picture_items, sound_items))
        layout = Layout(source, "paired by class", next(kept), next(kept), skipped, by_class=True)
        causes = "it is in no class that has sounds", "it is in no class that has pictures"
    elif keys:
        layout = Layout(source, "paired by name", [], [], skipped)
        for picture, sound in ((by_key[0][key], by_key[1][key]) for key in keys):
            layout.pictures.append(Item(picture.name, picture.label or sound.label, sound.name))
            layout.sounds.append(Item(sound.name, picture.label or sound.label, sound.name))
        causes = "it has no sound of the same name to itself", "it has no picture of the same name to itself"
    else:
        raise InputError(
            f"In {source.path}, pictures such as {pictures[0]} and sounds such as {sounds[0]} share neither "
            "names nor class folders. Name partners alike, sort both into the same sub-folders, or add a CSV."
        )
    used = {item.name for item in (*layout.pictures, *layout.sounds)}
    for names, cause in zip((pictures, sounds), causes, strict=True):
        skipped |= {name: cause for name in names if name not in used}
    return layout


def _items(names: list[str]) -> list[Item]:
    """A label is the first folder below the one that holds nearly all, such as images/."""
    root = ""
    while True:
        folders = Counter(_folder_below(root, name) for name in names)
        folder, count = folders.most_common(1)[0]
        is_outer = len(folders.keys() - {None}) == 1 and 2 * count > len(names)
        if folder is None or not is_outer:
            return [Item(name, _folder_below(root, name), name) for name in names]
        root += f"{folder}/"


def _folder_below(root: str, name: str) -> str | None:
    folder, slash, _ = name.removeprefix(root).partition("/")
    return folder if slash and name.startswith(root) else None


def _by_stem(items: list[Item]) -> dict[str, Item]:
    """Under their paths from the label's folder on, without the suffix."""
    found: dict[str, Item] = {}
    for item in items:
        tail = (
            item.name[f"/{item.name}".index(f"/{item.label}/") :]
            if item.label
            else posixpath.basename(item.name)
        )
        found.setdefault(posixpath.splitext(tail)[0].lower(), item)
    return found
