"""Which pictures go with which sounds, judged from the files in a folder."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ganloom.base.errors import InputError
from ganloom.data.sources import Source
from ganloom.data.splits import names_held_out, places_of
from ganloom.data.tables import is_file_name, table_in
from ganloom.media.kinds import PICTURE_FORMATS, SOUND_FORMATS, VIDEO_FORMATS, medium_by_name
from ganloom.recipes.cmcgan.data.listed_files import locate
from ganloom.recipes.cmcgan.data.tables import HEADERS, NoPairs, Pair, pairs_in, read_csv, read_lists

TABLES = (".csv", ".tsv", ".jsonl")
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


def find_layout(path: Path, by_class: bool = False, literal: bool = False) -> Layout:
    """`by_class` ignores names that happen to match.

    With `literal`, a table that is not understood is passed over, and only folders' exact names are splits.
    """
    if path.is_file() and path.suffix.lower() in TABLES:
        return _given_table(path, literal)
    source = Source(path, may_be_one_file=True)
    if not literal and (listed := _by_tables(source, literal)):
        return listed
    pictures, sounds, videos = source.names_of("picture"), source.names_of("sound"), source.names_of("video")
    if len(videos) > min(len(pictures), len(sounds)):
        items, skipped = _items(videos, literal), dict.fromkeys(sounds, "it has no video track")
        layout = Layout(source, "cut from videos", items, items, skipped, are_videos=True)
    elif not (pictures and sounds):
        raise InputError(
            f"{path} holds {len(pictures)} pictures, {len(sounds)} sounds and no video. "
            f"Give a folder with images/ ({PICTURE_FORMATS}) and audio/ ({SOUND_FORMATS}) in it, "
            f"or of videos with sound ({VIDEO_FORMATS}), or a CSV of image,audio."
        )
    elif literal and (listed := _by_tables(source, literal)):
        return listed
    else:
        sides = (_items(_in_their_folders(names), literal) for names in (pictures, sounds))
        layout = _named_alike(source, next(sides), next(sides), by_class)
    used = [*layout.pictures, *layout.sounds]
    for name in set(source.names) - {item.name for item in used}:
        layout.skipped.setdefault(name, "it has no part in a pair")
    if not literal:
        layout.held_out = _in_held_out_folders(layout.pictures) | _in_held_out_folders(layout.sounds)
    elif any(_folders(item.name) & TRAINING_FOLDERS for item in used):
        layout.held_out = {item.recording for item in used if _folders(item.name) & HELD_OUT_FOLDERS}
    return layout


def _given_table(path: Path, literal: bool) -> Layout:
    """Its source holds only the files that it lists."""
    folder = Path(os.path.abspath(path.parent))  # noqa: PTH100 (resolve would follow a link away from the files)
    table = table_in(
        Source(path.parent, only=[path.name]),
        path.name,
        headers=HEADERS,
        names_file=lambda cell: is_file_name(cell) or os.path.isfile(folder / cell),  # noqa: PTH113
        strict=not literal,
    )
    files = locate((cell for row in table.rows for cell in row.cells), folder, literal)
    root = Path(os.path.commonpath([folder, *files.values()]))
    names = {cell: file.relative_to(root).as_posix() for cell, file in files.items()}
    source, skipped = Source(root, only=names.values()), dict[str, str]()
    pairs = pairs_in(table, source, lambda cell: names.get(cell, cell), skipped, literal)
    return _listed(source, "listed in a table", pairs, skipped, literal)


def _by_tables(source: Source, literal: bool) -> Layout | None:
    """Lists, or one table, or one for each split. None if the folder has no such thing."""
    names = [name for name in source.names if name.lower().endswith(TABLES[:2] if literal else TABLES)]
    if pairs := read_lists(source, literal):
        unused = dict.fromkeys(names, "the lists give the pairs")
        return _listed(source, "listed as in Sub-URMP", pairs, unused, literal, in_chunks=True)
    found, skipped, refusals = {}, dict[str, str](), []
    for name in names:
        try:
            found[name] = read_csv(source, name, skipped, literal)
        except InputError as error:
            if not (literal or isinstance(error, NoPairs)):
                raise
            refusals.append(error)
            skipped[name] = "it names no picture with a sound"
    if not found:
        if refusals and not literal:
            raise refusals[0]
        return None
    splits = {name: names_held_out(Path(name).stem) for name in found}
    if len(found) > 1 and None in splits.values():
        raise InputError(f"{source.path} has several tables of pairs ({', '.join(found)}). Give one as DATA.")
    is_divided = len(set(splits.values())) > 1
    pairs = [
        pair._replace(is_held_out=True) if is_divided and splits[name] else pair
        for name, own in found.items()
        for pair in own
    ]
    return _listed(source, "listed in a table", pairs, skipped, literal)


def _listed(
    source: Source,
    kind: str,
    rows: list[Pair],
    skipped: dict[str, str],
    literal: bool,
    in_chunks: bool = False,
) -> Layout:
    layout, known, usable = Layout(source, kind, [], [], skipped), set(source.names), []
    for row in rows:
        missing = [name for name in (row.picture, row.sound) if name not in known]
        skipped |= dict.fromkeys(missing, "it is listed, but there is no such file")
        usable += [] if missing else [row]
    recordings = _recordings(usable, in_chunks)
    for row, recording in zip(usable, recordings, strict=True):
        layout.pictures.append(Item(row.picture, row.label, recording))
        layout.sounds.append(Item(row.sound, row.label, recording))
        if row.is_held_out:
            layout.held_out.add(recording)
    if not (layout.held_out or literal):
        layout.held_out = _in_held_out_folders(layout.sounds)
    listed = {name for row in rows for name in (row.picture, row.sound)}
    skipped |= {name: "it is not listed" for name in known - listed if medium_by_name(name)}
    return layout


def _in_held_out_folders(items: list[Item]) -> set[str]:
    places = places_of(item.recording for item in items)
    return {recording for recording, place in places.items() if place.is_held_out}


def _recordings(rows: list[Pair], in_chunks: bool) -> list[str]:
    """One for all rows that a shared picture or sound connects, or that are numbered chunks of one take."""
    own = _recordings_of([row.sound for row in rows])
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


def _items(names: list[str], literal: bool) -> list[Item]:
    """The label is the recording's first folder that is no split."""
    recordings = _recordings_of(names)
    places, no_classes = (
        places_of(recordings),
        TRAINING_FOLDERS | HELD_OUT_FOLDERS if literal else MEDIUM_FOLDERS,
    )

    def label(recording: str) -> str | None:
        *folders, _ = (recording if literal else places[recording].name).split("/")
        return next((folder for folder in folders if folder not in no_classes), None)

    return list(map(Item, names, map(label, recordings), recordings))


def _recordings_of(names: list[str]) -> list[str]:
    """Each path without the folders that only name the medium or hold nearly everything, so that it is the
    same wherever the data lies."""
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
    return list(map("/".join, paths))
