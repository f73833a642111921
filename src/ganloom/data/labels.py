"""Each picture's class, from a table, its folder or its name, and whether the set holds it out."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from ganloom.base.errors import InputError, composed, folded
from ganloom.data.label_tables import WITHOUT_TABLES, Listing, literal_labels, read_listing, standard_tables
from ganloom.data.sources import Source
from ganloom.data.splits import Place, names_held_out, places_of

CAMERA_PREFIXES = ("img", "image", "dsc", "dscf", "dscn", "pxl", "dji", "photo", "screenshot", "frame")


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """How classes are read."""

    labels_from: Literal["auto", "table", "folders", "names"] = "auto"
    """`auto` takes the first of the others that gives classes."""
    label_column: str | None = None
    merge_labels: bool = True
    """Make one class of a name's spellings. Folders that differ in case were made so, and stay apart."""
    literal_layout: bool = False
    """Know no splits and no classes in names, and read only standard tables, unchecked."""


@dataclass
class Arrangement:
    names: list[str]
    """The pictures to use."""
    held_out: set[str]
    labels: dict[str, str] = field(default_factory=dict)
    tables: list[str] = field(default_factory=list)
    """Those that list the pictures."""
    skipped: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def arrange(source: Source, names: list[str], labelled: bool | None, how: Labelling) -> Arrangement:
    """With `labelled` None, classes are used if there are any."""
    if labelled is None:
        try:
            return arrange(source, names, True, how)
        except InputError as error:
            found = arrange(source, names, False, how)
            found.warnings.append(f"No classes are used. {error}")
            return found
    from_tables = labelled and how.labels_from in ("auto", "table")
    if how.literal_layout:
        places = {name: Place(False, name) for name in names}
        listing = Listing(literal_labels(source) if from_tables else {})
    else:
        places, listing = places_of(names), read_listing(source, names, from_tables, how.label_column)
    held_out = {name for name, place in places.items() if place.is_held_out or name in listing.held_out}
    if len(held_out) == len(names):  # then the user has chosen to learn from these
        held_out = set()
    found = Arrangement(names, held_out, tables=listing.tables, skipped=listing.skipped)
    if not labelled:
        return found
    if listing.labels:
        labels = _merged({name: listing.labels[name] for name in names if name in listing.labels}, found, how)
    elif how.labels_from == "table" or how.label_column:
        raise InputError(
            f"{source.path} has no table of classes. Add a metadata.csv with file_name and label."
        )
    else:
        labels = _from_paths(source, places, found, how)
    _keep_labelled(source, found, labels, how)
    return found


def _merged(labels: dict[str, str], found: Arrangement, how: Labelling) -> dict[str, str]:
    usual = (
        usual_spellings(labels.values(), "--pictures.merge-labels", found.warnings)
        if how.merge_labels
        else {}
    )
    return {name: usual.get(label, label) for name, label in labels.items()}


def _from_paths(
    source: Source, places: dict[str, Place], found: Arrangement, how: Labelling
) -> dict[str, str]:
    training = [name for name in places if name not in found.held_out]
    folders = {} if how.labels_from == "names" else _from_folders(source, places, training, how)
    if folders or how.labels_from == "folders" or how.literal_layout:
        return {name: composed(folder) if how.merge_labels else folder for name, folder in folders.items()}
    labels = {name: label for name in places if (label := label_in_name(name))}
    is_meant = how.labels_from == "names" or _look_like_classes([labels.get(name, "") for name in training])
    return _merged(labels, found, how) if is_meant else {}


def _from_folders(
    source: Source, places: dict[str, Place], training: list[str], how: Labelling
) -> dict[str, str]:
    """The topmost folders that divide the training pictures."""
    root = posixpath.commonpath([posixpath.dirname(places[name].name) for name in training])
    depth = root.count("/") + 1 if root else 0
    paths = {name: place.name.split("/") for name, place in places.items()}
    folders = {name: parts[depth] for name, parts in paths.items() if depth < len(parts) - 1}
    stray = [name for name in training if name not in folders]
    if len(stray) == len(training):
        return {}
    is_numbered = all(re.fullmatch(r"\d{5}", folders.get(name, "")) for name in training)
    if is_numbered and how.labels_from == "auto" and standard_tables(source):
        return {}  # NVIDIA's layout, whose folders only store the files
    if stray:
        raise InputError(
            f"{source.path / stray[0]} is not in a class's folder. For labels, put every picture in one of "
            "at least two sub-folders, or give --pictures.labels-from names."
        )
    return folders


def label_in_name(name: str) -> str:
    """The words before the number: cat for cat_001.png, cat.1.jpg, cat (2).png, cat3.png and cat_tom.png."""
    stem = posixpath.splitext(posixpath.basename(name))[0]
    if numbered := re.search(r"[\s._(-][^\s._(\d-]*\d", stem):  # a later word with a digit
        return stem[: numbered.start()].rstrip(" ._-")
    last_word = max(map(stem.rfind, " ._-"))
    return stem[:last_word].rstrip(" ._-") if last_word > 0 else stem.rstrip("0123456789")


def _look_like_classes(labels: list[str]) -> bool:
    """Words that recur, and that neither a camera nor a split has given."""
    kinds = set(labels)
    return 2 <= len(kinds) <= len(labels) / 2 and all(
        any(map(str.isalpha, kind)) and kind.lower() not in CAMERA_PREFIXES and not names_held_out(kind)
        for kind in kinds
    )


def _keep_labelled(source: Source, found: Arrangement, labels: dict[str, str], how: Labelling) -> None:
    """Pictures without a class that can be learned move to `found.skipped`."""
    training = [name for name in found.names if name not in found.held_out]
    if not (classes := {labels[name] for name in training if name in labels}):
        raise InputError(
            f"{source.path} has no classes. For labels, put every picture in one of at least two "
            "sub-folders, list their classes in a metadata.csv, or name them so, as in cat_001.png."
        )
    lacking = [name for name in training if name not in labels]
    if 2 * len(lacking) > len(training) and not how.literal_layout:
        raise InputError(
            f"{len(lacking):,} of {len(training):,} pictures in {source.path} have no class, such as "
            f"{lacking[0]}. Give each a row in the table, or move them away. {WITHOUT_TABLES}"
        )
    found.labels = {name: label for name, label in labels.items() if label in classes}
    for name in (name for name in found.names if name not in found.labels):
        if name in labels:
            found.skipped[name] = f"it is held out, and no training picture has its class, {labels[name]}"
        elif name in found.held_out:
            found.skipped[name] = "it is held out, and has no class"
        else:
            origin = "its name" if how.labels_from == "names" else "the table of labels"
            found.skipped[name] = f"{origin} gives it no class"
    found.names = [name for name in found.names if name in found.labels]


def usual_spellings(labels: Iterable[str], flag: str, warnings: list[str]) -> dict[str, str]:
    """For each label as it was typed, the commonest of those that differ from it only in case or encoding."""
    counts = Counter(labels)
    plain = {label: composed(label.replace("\xa0", " ")).strip() or label for label in counts}
    # Single letters keep their case, since A and a are different classes in an alphabet.
    keys = {label: folded(name) if len(name) > 1 else name for label, name in plain.items()}
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for label in sorted(counts):
        groups[keys[label]][plain[label]] += counts[label]
    usual = {key: group.most_common(1)[0][0] for key, group in groups.items()}
    if merged := [
        f"{name} as {usual[key]} ({count:,})"
        for key, group in groups.items()
        for name, count in group.items()
        if name != usual[key]
    ]:
        warnings.append(
            f"Labels that differ only in case are one class: {', '.join(merged[:10])}. "
            f"To keep them apart, give {flag} false."
        )
    return {label: usual[key] for label, key in keys.items()}
