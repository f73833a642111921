"""Pictures with sounds, as examples of one size."""

import hashlib
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median_low

import torch
from torch import Tensor

from ganloom.base.errors import InputError, cause_of
from ganloom.data.base import Data
from ganloom.data.changes import conversion_summary, conversion_warnings, crop_summary, deep_names
from ganloom.data.labels import usual_spellings
from ganloom.data.pictures import inspect_pictures, usual_size
from ganloom.data.scales import scale_of, scale_summary, scale_warnings
from ganloom.data.variety import require_different
from ganloom.media.containers import UnreadableMedia
from ganloom.media.pictures import cover, decode_picture, opaque, to_bytes, to_levels
from ganloom.media.scales import Scale
from ganloom.media.sounds import SILENCE, decode_sound, inspect_sound, loudest_part
from ganloom.media.video import VideoFacts, frames_at, inspect_video
from ganloom.recipes.cmcgan.data.layouts import TABLES, Item, Layout, find_layout
from ganloom.recipes.cmcgan.spectrograms import Spectrogram

CHUNK_SECONDS, LONGEST_SECONDS = 0.5, 2.0  # by default: of a video's pieces, and of any sound


@dataclass(frozen=True)
class Split:
    """What is kept from training."""

    whole: set[str] = field(default_factory=set)
    """Recordings."""
    ends: dict[str, float] = field(default_factory=dict)
    """For videos that are cut by time: the `start` of the first piece that is held out."""

    def __bool__(self) -> bool:
        return bool(self.whole or self.ends)

    def holds(self, item: Item, margin: float = 0) -> bool:
        """`margin` is in seconds before a held-out end."""
        is_late = (item.start or 0) + margin >= self.ends.get(item.recording, math.inf)
        return is_late or item.recording in self.whole


@dataclass(kw_only=True)
class PairSet(Data):
    """Pictures and sounds are bytes (channels, height, width); a sound is its spectrogram.

    If any picture has more than 8 bits, the pictures are floats in 0..255 instead.
    """

    layout: Layout
    shape: tuple[int, int, int]
    spectrogram: Spectrogram
    sounds: list[Tensor]
    classes: list[str]
    videos: dict[str, VideoFacts]
    cache: dict[int, Tensor] | None
    split: Split = field(default_factory=Split)
    is_deep: bool = False
    value_scale: Scale | None = None
    is_silent: bool = False

    def class_counts(self) -> dict[str, int]:
        counts = Counter(self.layout.sounds[n].label for n in self.part(held_out=False).sounds)
        return {name: counts[name] for name in self.classes}

    def require_variety(self, name: object) -> None:
        if self.is_silent:
            raise InputError(f"All sounds of {name} are silent. Give recordings in which something is heard.")
        training = self.part(held_out=False)
        require_different(name, map(self.picture, training.pictures))
        require_different(name, (self.sounds[n] for n in training.sounds), "sound")

    def picture(self, index: int) -> Tensor:
        if self.cache is not None and index in self.cache:
            return self.cache[index]
        item, source, (channels, *size) = self.layout.pictures[index], self.layout.source, self.shape
        with source.reading_again(item.name):
            if item.start is None:
                picture, _ = decode_picture(source.read(item.name), max(size), self.value_scale)
            else:
                with source.open(item.name) as file:
                    (picture,) = frames_at(file, self.videos[item.name], [item.start], max(size))
        picture = to_levels(cover(opaque(picture, channels), (size[0], size[1])), self.is_deep)
        if self.cache is not None:
            self.cache[index] = picture
        return picture

    def part(self, held_out: bool) -> "Pairs":
        return Pairs(self, held_out)


class Pairs:
    """Item i is sound i of a part with a picture that matches, and a picture and a sound that do not.

    Its "kind" is equal for pairs that match each other: the class, or without classes the recording.
    """

    def __init__(self, data: PairSet, held_out: bool) -> None:
        self.data, layout = data, data.layout
        # The piece before a held-out end is nearly the same as the first in it, so it is in neither part.
        margin = 0 if held_out else 1.5 * data.spectrogram.samples / data.spectrogram.rate
        self.pictures, self.sounds = (
            [n for n, item in enumerate(items) if data.split.holds(item, margin) == held_out]
            for items in (layout.pictures, layout.sounds)
        )
        kinds = data.classes or sorted({layout.sounds[n].recording for n in self.sounds})
        self.numbers = {kind: number for number, kind in enumerate(kinds)}
        self.pictures_of, self.sounds_of = defaultdict(list), defaultdict(list)
        for n in self.pictures:
            self.pictures_of[self.kind(layout.pictures[n])].append(n)
        for n in self.sounds:
            self.sounds_of[self.kind(layout.sounds[n])].append(n)
        self.kinds = sorted(self.sounds_of)

    def kind(self, item: Item) -> int:
        return self.numbers[item.label if self.data.classes and item.label else item.recording]

    def __len__(self) -> int:
        return len(self.sounds)

    def __getitem__(self, index: int) -> dict[str, Tensor | int]:
        return self.in_epoch(index, 0)

    def in_epoch(self, index: int, epoch: int) -> dict[str, Tensor | int]:
        data, sound, rng = self.data, self.sounds[index], random.Random(f"{index} {epoch}")
        kind = self.kind(data.layout.sounds[sound])
        picture = rng.choice(self.pictures_of[kind]) if data.layout.by_class else sound
        wrong_picture, wrong_sound = (
            self._mismatch(of, sound, kind, rng) for of in (self.pictures_of, self.sounds_of)
        )
        return {
            "picture": data.picture(picture),
            "sound": data.sounds[sound],
            "wrong_picture": data.picture(wrong_picture),
            "wrong_sound": data.sounds[wrong_sound],
            "kind": kind,
        }

    def matched(self, index: int) -> tuple[Tensor, Tensor, int]:
        """Picture, sound and kind alone. A held-out sound's class may have only training pictures."""
        data, sound = self.data, self.sounds[index]
        kind = self.kind(data.layout.sounds[sound])
        if not data.layout.by_class:
            return data.picture(sound), data.sounds[sound], kind
        pictures = self.pictures_of[kind] or data.part(held_out=False).pictures_of[kind]
        return data.picture(pictures[index % len(pictures)]), data.sounds[sound], kind

    def _mismatch(self, by_kind: dict[int, list[int]], own: int, kind: int, rng: random.Random) -> int:
        if len(self.kinds) == 1:  # a single recording: another moment of it
            return rng.choice([n for n in by_kind[kind] if n != own] or [own])
        other = rng.choice(self.kinds[:-1])
        return rng.choice(by_kind[self.kinds[-1] if other == kind else other])


def read_pairs(
    path: Path,
    size: int | tuple[int, int],
    *,
    bands: int,
    range_db: float,
    rate: int | None = None,
    seconds: float | None = None,
    aspect: float | None = None,
    channels: int | None = None,
    by_class: bool = False,
    merge_labels: bool = True,
    literal_layout: bool | None = None,
    cache_bytes: int = 1 << 30,
    value_scale: Scale | None = None,
) -> PairSet:
    """`size` is the longer side, or both. What is None follows the data."""
    layout, digest = find_layout(path, by_class, bool(literal_layout)), hashlib.sha256()
    source, skipped = layout.source, layout.skipped
    sounds, videos, warnings = {}, {}, list[str]()
    if merge_labels:
        _merge_labels(layout, warnings)
    for name in dict.fromkeys(item.name for item in layout.sounds):
        try:
            with source.open(name) as file:
                facts = inspect_sound(file)
                if layout.are_videos:
                    videos[name] = inspect_video(file)
                file.seek(0)
                while part := file.read(1 << 20):
                    digest.update(part)
            sounds[name] = facts
        except (OSError, UnreadableMedia) as error:
            skipped[name] = cause_of(error)
    names = [] if layout.are_videos else list(dict.fromkeys(item.name for item in layout.pictures))
    pictures = dict(inspect_pictures(source, names, skipped))
    _keep(layout, {*sounds, *pictures}, path)

    lengths = sorted(length for _, length in sounds.values())
    usual_seconds = (
        CHUNK_SECONDS if layout.are_videos else min(lengths[len(lengths) * 9 // 10], LONGEST_SECONDS)
    )
    # Few bands cannot resolve a wide range of frequencies.
    rate = rate or min(median_low(own for own, _ in sounds.values()), 44_100, max(16_000, 375 * bands))
    samples = max(bands, round((seconds or usual_seconds) * rate))
    spectrogram = Spectrogram(rate=rate, samples=samples, bands=bands, range_db=range_db)
    spectrograms, silent = [], []
    for item, wave in _waves(layout, spectrogram, videos):
        spectrograms.append((item, to_bytes(spectrogram.of(wave))))
        if wave.abs().max() < SILENCE:
            silent.append(item.name)
    if layout.are_videos:
        layout.pictures = layout.sounds = [item for item, _ in spectrograms]
    if len(layout.sounds) < 2:
        raise InputError(f"{path} gives only one pair, and a mismatch takes two. Give more.")

    sizes = Counter([(f.height, f.width) for f in pictures.values()] + [f.size for f in videos.values()])
    is_grey = not videos and all(facts.channels < 3 for facts in pictures.values())
    size = usual_size(sizes, size, aspect) if isinstance(size, int) else size
    shape = (channels or (1 if is_grey else 3), *size)
    labels = {item.label for item in layout.sounds}
    classes = sorted(filter(None, labels), key=lambda name: (len(name) if name.isdecimal() else 0, name))
    classes = classes if None not in labels and len(classes) > 1 else []
    digest.update(repr([(pictures[i.name].checksum, i.label) for i in layout.pictures if pictures]).encode())
    digest.update(repr([item.label for item in layout.sounds]).encode())
    counts = f"{len(layout.pictures):,} pictures and {len(layout.sounds):,} sounds"
    if silent:
        warnings.append(f"{len({*silent}):,} recordings are wholly or partly silent, such as {min(silent)}.")
    members = Counter(item.label for item in layout.sounds)
    if lone := [name for name in classes if members[name] == 1]:
        warnings.append(f"These classes have a single pair, and may be slips: {', '.join(lone[:10])}.")
    if not classes and len(labels) > 1:
        warnings.append("Some pairs are in no class, so classes are not used.")
    used = {item.name: pictures[item.name] for item in layout.pictures if pictures}
    scale = value_scale or scale_of(path, used)
    is_deep = bool(deep_names(used, scale))
    heard = [sounds[name] for name in {item.name for item in layout.sounds}]
    resampled = sum(own != rate for own, _ in heard)
    cut = 0 if layout.are_videos else sum(length > 1.01 * samples / rate for _, length in heard)
    return PairSet(
        summary=f"{counts}, {layout.kind}{f', in {len(classes)} classes' if classes else ''}; used at "
        f"{size[1]}×{size[0]}, and as {samples / rate:.2f} s at {rate:,} Hz in {bands} mel bands"
        + (f"; {resampled:,} resampled to that rate" if resampled else "")
        + (f"; {cut:,} cut to the loudest part" if cut else "")
        + conversion_summary(used, shape[0])
        + scale_summary(used, scale)
        + crop_summary(sizes, size),
        fingerprint=digest.hexdigest(),
        skipped=dict(sorted(skipped.items())),
        warnings=warnings + conversion_warnings(used, shape[0]) + scale_warnings(used, scale),
        stands_alone=path.suffix.lower() not in TABLES,
        pointed_to={i.name: layout.source.path / i.name for i in (*layout.pictures, *layout.sounds)}
        if path.suffix.lower() in TABLES
        else {},
        layout=layout,
        shape=shape,
        spectrogram=spectrogram,
        sounds=[sound for _, sound in spectrograms],
        classes=classes,
        videos=videos,
        cache={} if len(layout.pictures) * math.prod(shape) * (4 if is_deep else 1) <= cache_bytes else None,
        is_deep=is_deep,
        value_scale=scale and scale.model_copy(update={"results": "8-bit"}),
        is_silent=len(silent) == len(spectrograms),
    )


def _merge_labels(layout: Layout, warnings: list[str]) -> None:
    usual = usual_spellings((i.label for i in layout.sounds if i.label), "--pairs.merge-labels", warnings)
    layout.pictures, layout.sounds = (
        [replace(item, label=usual.get(item.label or "", item.label)) for item in items]
        for items in (layout.pictures, layout.sounds)
    )


def _keep(layout: Layout, readable: set[str], path: Path) -> None:
    """Drop what cannot be read, and what loses its partner by that."""
    before = [*layout.pictures, *layout.sounds]
    if layout.by_class:
        pictures, sounds = (
            [i for i in items if i.name in readable] for items in (layout.pictures, layout.sounds)
        )
        labels = {item.label for item in pictures} & {item.label for item in sounds}
        layout.pictures, layout.sounds = (
            [i for i in items if i.label in labels] for items in (pictures, sounds)
        )
    else:
        pairs = [
            pair
            for pair in zip(layout.pictures, layout.sounds, strict=True)
            if {i.name for i in pair} <= readable
        ]
        layout.pictures, layout.sounds = [picture for picture, _ in pairs], [sound for _, sound in pairs]
    for name in {item.name for item in before} - {item.name for item in (*layout.pictures, *layout.sounds)}:
        layout.skipped.setdefault(name, "its partner cannot be read")
    if not layout.sounds or (layout.by_class and len({item.label for item in layout.sounds}) < 2):
        example = "".join(f" ({name}: {cause})" for name, cause in list(layout.skipped.items())[-1:])
        raise InputError(f"{path} holds too few usable pairs{example}. Repair or add files.")


def _waves(layout: Layout, form: Spectrogram, videos: dict[str, VideoFacts]) -> Iterator[tuple[Item, Tensor]]:
    """Each sound's loudest part, or each video in pieces, whose items then point at their middle frames."""
    for item in layout.sounds:
        with layout.source.open(item.name) as file:
            if not layout.are_videos:
                yield item, loudest_part(file, form.rate, form.samples)
                continue
            facts, pending, middle, pieces = videos[item.name], torch.zeros(0), 0.0, 0
            for time, part in decode_sound(file, form.rate):
                pending = torch.cat([pending, part])
                while len(pending) >= form.samples:
                    middle = time - facts.start + (len(part) - len(pending) + form.samples / 2) / form.rate
                    if 0 <= middle <= facts.seconds:
                        pieces += 1
                        yield replace(item, start=middle), pending[: form.samples]
                    pending = pending[form.samples :]
            if not pieces:
                layout.skipped[item.name] = (
                    f"it has less than {form.samples / form.rate:g} s of picture with sound"
                )
