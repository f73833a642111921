"""Which pictures go with which sounds, judged from the files in a folder."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ganloom.base.errors import InputError
from ganloom.data.sources import Source
from ganloom.data.tables import text_of
from ganloom.media.kinds import PICTURE_FORMATS, SOUND_FORMATS, VIDEO_FORMATS
from ganloom.recipes.cmcgan.data.tables import Row, read_csv, read_lists

TABLES = (".csv", ".tsv")
MEDIUM_FOLDERS = {
    word + plural
    for word in ("image", "img", "picture", "photo", "frame", "audio", "sound", "wav", "chunk", "recording")
    for plural in ("", "s")
}
TRAINING_FOLDERS, HELD_OUT_FOLDERS = {"train", "training"}, {"val", "valid", "validation", "test", "testing"}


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


def find_layout(path: Path, by_class: bool = False) -> Layout:
    """`by_class` ignores names that happen to match."""
    if path.is_file() and path.suffix.lower() in TABLES:
        return _table(*_around_table(path))
    source = Source(path, may_be_one_file=True)
    pictures, sounds, videos = source.names_of("picture"), source.names_of("sound"), source.names_of("video")
    tables = [name for name in source.names if name.lower().endswith(TABLES)]
    if len(videos) > min(len(pictures), len(sounds)):
        items, skipped = _items(videos), dict.fromkeys(sounds, "it has no video track")
        layout = Layout(source, "cut from videos", items, items, skipped, are_videos=True)
    elif not (pictures and sounds):
        raise InputError(
            f"{path} holds {len(pictures)} pictures, {len(sounds)} sounds and no video. "
            f"Give a folder with images/ ({PICTURE_FORMATS}) and audio/ ({SOUND_FORMATS}) in it, "
            f"or of videos with sound ({VIDEO_FORMATS}), or a CSV of image,audio."
        )
    elif rows := read_lists(source):
        return _listed(source, "listed as in Sub-URMP", rows, {}, in_chunks=True)
    elif listed := _one_table(source, tables):
        return listed
    else:
        layout = _named_alike(
            source, _items(_in_their_folders(pictures)), _items(_in_their_folders(sounds)), by_class
        )
    used = [*layout.pictures, *layout.sounds]
    for name in set(source.names) - {item.name for item in used}:
        layout.skipped.setdefault(name, "it has no part in a pair")
    if any(_folders(item.name) & TRAINING_FOLDERS for item in used):
        layout.held_out = {item.recording for item in used if _folders(item.name) & HELD_OUT_FOLDERS}
    return layout


def _around_table(path: Path) -> tuple[Source, str]:
    """The folder that holds a table and all that it reaches by "../", and the table's name in it."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (resolve would follow a link away from the files)
    climbs = re.findall(r"(?:\.\.[/\\])+", text_of(path.read_bytes()))
    root = path.parents[min(max(map(len, climbs), default=0) // 3, len(path.parents) - 1)]
    return Source(root), path.relative_to(root).as_posix()


def _table(source: Source, name: str) -> Layout:
    skipped: dict[str, str] = {}
    return _listed(source, f"listed in {name}", read_csv(source, name, skipped), skipped)


def _one_table(source: Source, names: list[str]) -> Layout | None:
    found = {}
    for name in names:
        with suppress(InputError):  # a table of something else
            found[name] = _table(source, name)
    if len(found) > 1:
        raise InputError(f"{source.path} has several tables of pairs ({', '.join(found)}). Give one as DATA.")
    return next(iter(found.values()), None)


def _listed(
    source: Source, kind: str, rows: list[Row], skipped: dict[str, str], in_chunks: bool = False
) -> Layout:
    layout, known, usable = Layout(source, kind, [], [], skipped), set(source.names), []
    for row in rows:
        missing = [name for name in (row.picture, row.sound) if name not in known]
        skipped |= dict.fromkeys(missing, f"it is listed, but is not in {source.path}")
        usable += [] if missing else [row]
    recordings = _recordings(usable, in_chunks)
    for row, recording in zip(usable, recordings, strict=True):
        layout.pictures.append(Item(row.picture, row.label, recording))
        layout.sounds.append(Item(row.sound, row.label, recording))
        if row.is_held_out:
            layout.held_out.add(recording)
    for name in known - {name for row in rows for name in (row.picture, row.sound)}:
        if source.medium(name) in ("picture", "sound"):
            skipped[name] = "it is not listed"
    return layout


def _recordings(rows: list[Row], in_chunks: bool) -> list[str]:
    """One for all rows that a shared picture or sound connects, or that are numbered chunks of one take."""
    own = [item.recording for item in _items([row.sound for row in rows])]
    own = [re.sub(r"_[0-9]+\.\w+$", "", name) for name in own] if in_chunks else own
    joined: dict[str, str] = {}
    first_of_picture: dict[str, str] = {}

    def root(name: str) -> str:
        while name in joined:
            name = joined[name]
        return name

    for row, name in zip(rows, own, strict=True):
        first, second = sorted((root(first_of_picture.setdefault(row.picture, name)), root(name)))
        if first != second:
            joined[second] = first
    return list(map(root, own))


def _named_alike(source: Source, pictures: list[Item], sounds: list[Item], by_class: bool) -> Layout:
    """By class if they share classes and most lack a namesake, and otherwise by name."""
    pairs = max((_namesakes(pictures, sounds, key) for key in (str, posixpath.basename)), key=len)
    labels = {item.label for item in pictures} & {item.label for item in sounds} - {None}
    if len(labels) > 1 and (by_class or 2 * len(pairs) <= max(len(pictures), len(sounds))):
        kept = ([item for item in items if item.label in labels] for items in (pictures, sounds))
        layout = Layout(source, "paired by class", next(kept), next(kept), {}, by_class=True)
        causes = "it is in no class that has sounds", "it is in no class that has pictures"
    elif pairs and not by_class:
        layout = Layout(source, "paired by name", [], [], {})
        for picture, sound in pairs:
            layout.pictures.append(Item(picture.name, picture.label or sound.label, sound.recording))
            layout.sounds.append(Item(sound.name, picture.label or sound.label, sound.recording))
        causes = "it has no sound of the same name to itself", "it has no picture of the same name to itself"
    else:
        raise InputError(
            f"In {source.path}, the likes of {pictures[0].name} and {sounds[0].name} share no "
            f"{'' if by_class else 'names or '}class folders. Sort both into like sub-folders, or add a CSV."
        )
    used = {item.name for item in (*layout.pictures, *layout.sounds)}
    for items, cause in zip((pictures, sounds), causes, strict=True):
        layout.skipped |= {item.name: cause for item in items if item.name not in used}
    return layout


def _namesakes(
    pictures: list[Item], sounds: list[Item], key: Callable[[str], str]
) -> list[tuple[Item, Item]]:
    sides: list[dict[str, list[Item]]] = [{}, {}]
    for side, items in zip(sides, (pictures, sounds), strict=True):
        for item in items:
            side.setdefault(key(posixpath.splitext(item.recording)[0]), []).append(item)
    shared = ((found, sides[1].get(name, [])) for name, found in sides[0].items())
    return [(first[0], second[0]) for first, second in shared if len(first) == len(second) == 1]


def _folders(name: str) -> set[str]:
    return set(name.lower().split("/")[:-1])


def _in_their_folders(names: list[str]) -> list[str]:
    """Where most lie in a folder such as images/, the rest are strays."""
    inside = [name for name in names if _folders(name) & MEDIUM_FOLDERS]
    return inside if 2 * len(inside) > len(names) else names


def _items(names: list[str]) -> list[Item]:
    """A recording is the path without the folders that only name the medium or hold nearly everything,
    so it is the same wherever the data lies. The label is its first folder that is no split."""
    paths = []
    for name in names:
        *folders, file = unicodedata.normalize("NFC", name).lower().split("/")
        paths.append([*(folder for folder in folders if folder not in MEDIUM_FOLDERS), file])
    while True:
        outer = [path for path in paths if len(path) > 1]
        if len({path[0] for path in outer}) != 1 or 2 * len(outer) <= len(paths):
            break
        for path in outer:
            del path[0]
    labels = (
        next((f for f in path[:-1] if f not in TRAINING_FOLDERS | HELD_OUT_FOLDERS), None) for path in paths
    )
    return list(map(Item, names, labels, map("/".join, paths)))
