"""Which recordings of a set of pairs are kept from training."""

import zlib
from collections import defaultdict
from collections.abc import Collection
from fnmatch import fnmatchcase

from ganloom.base.errors import InputError, composed
from ganloom.recipes.cmcgan.data.layouts import Item
from ganloom.recipes.cmcgan.data.pairs import PairSet


def choose_held_out(data: PairSet, share: float, pattern: str | None) -> set[str]:
    """Recordings to set aside: the data's own split, or those that match `pattern`, or `share` of each class.

    The choice depends on the names alone. It is empty if it would be too small, or leave a class empty.
    """
    layout = data.layout
    items = (*layout.pictures, *layout.sounds)
    matching = {i.recording for i in items if pattern and fnmatchcase(i.name, pattern)}
    if pattern and not matching:  # an exact match wins over one with other encodings of accents
        matching = {i.recording for i in items if fnmatchcase(composed(i.name), composed(pattern))}
    if pattern and not matching:
        raise InputError(
            f"No file matches the hold-out pattern {pattern}. Names look like {layout.sounds[0].name}."
        )
    chosen = set(matching or layout.held_out if share or pattern else ())
    sides = [_recordings_by_class(items, data.classes) for items in (layout.pictures, layout.sounds)]
    for side in sides:
        if not any(chosen & recordings for recordings in side):
            for recordings in side:
                ordered = sorted(
                    recordings, key=lambda name: (zlib.crc32(name.encode(errors="replace")), name)
                )
                chosen.update(ordered[: int((share or (0.1 if pattern else 0)) * len(ordered) + 1e-9)])
    if (
        any(len(recordings - chosen) < (1 if data.classes else 2) for side in sides for recordings in side)
        and chosen
    ):
        if pattern:
            raise InputError(f"The hold-out pattern {pattern} leaves a class nothing to train on. Narrow it.")
        return set()
    counts = (sum(item.recording in chosen for item in items) for items in (layout.pictures, layout.sounds))
    return chosen if min(counts) > 1 else set()


def _recordings_by_class(items: list[Item], classes: Collection[str]) -> list[set[str]]:
    found = defaultdict(set)
    for item in items:
        found[item.label if classes else None].add(item.recording)
    return list(found.values())
