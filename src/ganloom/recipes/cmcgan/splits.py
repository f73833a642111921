"""What a run holds out, and how its model file records that without naming anybody."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from ganloom.recipes.cmcgan.data.pairs import PairSet, Split
from ganloom.recipes.cmcgan.spec import Spec

HASHED_BYTES = 1 << 20


def ends_of_videos(data: PairSet, share: float) -> Split:
    """The last `share` of each video's pieces. It is empty if that gives fewer than two."""
    times = defaultdict(list)
    for item in data.layout.sounds:
        if item.start is not None:
            times[item.recording].append(item.start)
    ends, total = {}, 0
    for recording, own in times.items():
        count = math.floor(share * len(own) + 1e-9)
        if count and len(own) - count > 2:  # one is left between the parts, and training takes two
            ends[recording], total = sorted(own)[-count], total + count
    return Split(ends=ends if total > 1 else {})


def split_for_spec(data: PairSet) -> dict[str, Any]:
    """The fields of a `Spec` from which `split_from_spec` finds the data's split again."""
    split = data.split
    keys = _keys(data, split.whole | split.ends.keys())
    return {
        "held_out": sorted(keys[name] for name in split.whole),
        "held_out_ends": dict(sorted((keys[name], seconds) for name, seconds in split.ends.items())),
    }


def split_from_spec(spec: Spec, data: PairSet) -> Split | None:
    """What the model's run held out of this data. None if that was nothing, or some of it is missing."""
    wanted = {*spec.held_out, *spec.held_out_ends}
    if not wanted:
        return None
    recordings = {item.recording for item in (*data.layout.sounds, *data.layout.pictures)}
    is_named = wanted <= recordings  # a stored model may have the names themselves
    keys = {name: name for name in wanted} if is_named else _keys(data, recordings)
    names = {key: name for name, key in keys.items()}
    if wanted - names.keys():
        return None
    return Split(
        {names[key] for key in spec.held_out},
        {names[key]: seconds for key, seconds in spec.held_out_ends.items()},
    )


def _keys(data: PairSet, recordings: Collection[str]) -> dict[str, str]:
    """Digests of name and content: one of the name alone would confirm a guess at it."""
    layout, keys = data.layout, {}
    for items in (layout.sounds, layout.pictures):
        for item in sorted(items, key=lambda item: item.name):
            if item.recording in recordings and item.recording not in keys:
                with layout.source.reading_again(item.name), layout.source.open(item.name) as file:
                    content = item.recording.encode(errors="replace") + file.read(HASHED_BYTES)
                keys[item.recording] = hashlib.blake2b(content, digest_size=8).hexdigest()
    return keys
