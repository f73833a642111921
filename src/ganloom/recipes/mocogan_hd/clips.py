"""Videos, animated pictures and folders of frames, as windows of one size and one frame rate."""

import hashlib
import itertools
import os
import posixpath
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor

from ganloom.base.errors import InputError, cause_of
from ganloom.data.base import Data
from ganloom.data.changes import (
    PictureFacts,
    conversion_summary,
    conversion_warnings,
    crop_summary,
    deep_names,
)
from ganloom.data.pictures import PictureSet, inspect_pictures, usual_size
from ganloom.data.scales import Span, scale_of, scale_summary, scale_warnings
from ganloom.data.sources import Source
from ganloom.data.splits import places_of
from ganloom.data.variety import require_motion
from ganloom.media.animations import AnimationFacts, animation_frames_at, inspect_animation, is_animation
from ganloom.media.containers import UnreadableMedia
from ganloom.media.kinds import PICTURE_FORMATS, VIDEO_FORMATS
from ganloom.media.picture_files import UnreadablePicture
from ganloom.media.pictures import contact_sheet, cover, decode_picture, opaque, to_levels
from ganloom.media.scales import Scale
from ganloom.media.video import VideoFacts, frames_at, inspect_video

FOLDER_RATE = 25.0  # frames per second of numbered frames, if there is no video to go by
FRAMES_AT_ONCE = 64


@dataclass(frozen=True)
class Video:
    name: str
    facts: VideoFacts

    @property
    def size(self) -> tuple[int, int]:
        return self.facts.size

    @property
    def checksum(self) -> int:
        return self.facts.checksum

    def length(self, rate: float) -> int:
        return round(self.facts.seconds * rate)

    def read(
        self, source: Source, frames: range, rate: float, enough: int, scale: Scale | None
    ) -> Iterator[Tensor]:
        # A quarter into each frame's time, which rounded time stamps do not disturb.
        times = [(frame + 0.25) / rate for frame in frames]
        with source.open(self.name) as file:
            if isinstance(self.facts, AnimationFacts):
                yield from animation_frames_at(file, self.facts, times, enough)
            else:
                yield from frames_at(file, self.facts, times, enough)


@dataclass(frozen=True)
class FrameFolder:
    name: str
    files: list[str]
    size: tuple[int, int]
    checksum: int
    facts: list[PictureFacts]

    def length(self, rate: float) -> int:
        return len(self.files)

    def read(
        self, source: Source, frames: range, rate: float, enough: int, scale: Scale | None
    ) -> Iterator[Tensor]:
        return (decode_picture(source.read(self.files[frame]), enough, scale)[0] for frame in frames)


@dataclass(kw_only=True)
class ClipSet(Data):
    """Item i is the i-th of all windows: bytes (frames, channels, height, width).

    If any frames have more than 8 bits, all items are floats in 0..255 instead.
    """

    source: Source
    clips: Sequence[Video | FrameFolder]
    held_out: Sequence[Video | FrameFolder] = ()
    """Those in val and test folders, which are not among `clips`."""
    rate: float
    """Frames per second, to which every video is resampled."""
    frames: int
    stride: int
    shape: tuple[int, int, int]
    cache: list[Tensor] = field(default_factory=list)  # every clip whole, or none
    is_deep: bool = False
    value_scale: Scale | None = None

    def __post_init__(self) -> None:
        self.lengths = [clip.length(self.rate) for clip in self.clips]
        self.span = (self.frames - 1) * self.stride + 1
        self.first_windows = [0, *itertools.accumulate(n - self.span + 1 for n in self.lengths)]

    def __len__(self) -> int:
        return self.first_windows[-1]

    def __getitem__(self, index: int) -> Tensor:
        clip, start = _locate(self.first_windows, index)
        return self.read(clip, range(start, start + self.span, self.stride))

    def read(self, clip: int, frames: range) -> Tensor:
        if self.cache:
            return self.cache[clip][frames.start : frames.stop : frames.step]
        channels, height, width = self.shape
        with self.source.reading_again(self.clips[clip].name):
            pictures = self.clips[clip].read(
                self.source, frames, self.rate, max(height, width), self.value_scale
            )
            fitted = (cover(opaque(picture, channels), (height, width)) for picture in pictures)
            return torch.stack([to_levels(picture, self.is_deep) for picture in fitted])

    def held_out_part(self) -> "ClipSet":
        return replace(self, clips=self.held_out, held_out=(), cache=[])

    def require_variety(self, name: object) -> None:
        def frames_of(clip: int) -> Iterator[Tensor]:
            for start in range(0, self.lengths[clip], FRAMES_AT_ONCE):
                yield from self.read(clip, range(start, min(self.lengths[clip], start + FRAMES_AT_ONCE)))

        require_motion(name, map(frames_of, range(len(self.clips))))

    def spread(self, count: int) -> Iterator[Tensor]:
        """Up to `count` windows in −1..1, evenly spaced through the set."""
        count = min(count, len(self))
        return (self[(2 * n + 1) * len(self) // (2 * count)] / 127.5 - 1 for n in range(count))


class Frames(PictureSet):
    """The frames of a set of clips, as pictures. If they exceed `most`, evenly spread runs of them."""

    def __init__(self, clips: ClipSet, most: int | None = None) -> None:
        self.clips, self.runs = clips, [(clip, range(n)) for clip, n in enumerate(clips.lengths)]
        if most and sum(clips.lengths) > most:
            self.runs = _some_runs(clips.lengths, min(most, 2 * clips.span), most)
        self.lengths = [len(frames) for _, frames in self.runs]
        self.first_frames = [0, *itertools.accumulate(self.lengths)]
        super().__init__(
            summary=clips.summary,
            fingerprint=clips.fingerprint,
            path=clips.source.path,
            shape=clips.shape,
            value_scale=clips.value_scale,
            labels=[0] * len(self),
        )

    def __len__(self) -> int:
        return self.first_frames[-1]

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        run, frame = _locate(self.first_frames, index)
        clip, frames = self.runs[run]
        return self.clips.read(clip, frames[frame : frame + 1])[0], 0

    def window_starts(self) -> Tensor:
        """The numbers of the frames from which a whole window follows."""
        runs = zip(self.first_frames, self.lengths, strict=False)
        return torch.cat([first + torch.arange(length - self.clips.span + 1) for first, length in runs])


def _some_runs(lengths: list[int], longest: int, most: int) -> list[tuple[int, range]]:
    """Clips' numbers and frames, `most` in all. No clip gives a second run before each has given one."""
    runs = [
        (clip, range(start, min(length, start + longest)))
        for clip, length in enumerate(lengths)
        for start in range(0, max(1, length - longest + 1), longest)
    ]
    # Multiples of the golden ratio spread evenly, however many are taken.
    order = sorted(range(len(runs)), key=lambda n: (runs[n][1].start > 0, n * 0.618034 % 1))
    taken = bisect_right(list(itertools.accumulate(len(runs[n][1]) for n in order)), most)
    return [runs[n] for n in sorted(order[:taken])]


def _locate(firsts: list[int], index: int) -> tuple[int, int]:
    part = bisect_right(firsts, index) - 1
    return part, index - firsts[part]


def read_clips(
    path: Path,
    size: int | tuple[int, int],
    *,
    frames: int,
    stride: int,
    rate: float | None = None,
    aspect: float | None = None,
    channels: int = 3,
    cache_bytes: int = 1 << 30,
    animations: bool = True,
    literal_layout: bool = False,
    value_scale: Scale | None = None,
    value_range: Span | None = None,
) -> ClipSet:
    """`size` is the longer side, or both. By default the aspect and the frame rate follow the set.

    Frames of more than 8 bits are scaled as `read_pictures` does.
    """
    source = Source(path, may_be_one_file=True)
    skipped: dict[str, str] = {}
    videos = _videos(source, skipped, animations)
    folders = _frame_folders(source, videos, skipped)
    found_clips: list[Video | FrameFolder] = [*videos, *folders]
    places = {} if literal_layout else places_of(clip.name for clip in found_clips)
    reserved = {name for name, place in places.items() if place.is_held_out}
    rate = rate or round(_usual_rate([video for video in videos if video.name not in reserved]), 2)
    clips, held_out, span = [], [], (frames - 1) * stride + 1
    for clip in found_clips:
        if clip.length(rate) >= span and clip.name in reserved:
            held_out.append(clip)
        elif clip.length(rate) >= span:
            clips.append(clip)
        else:
            skipped[clip.name] = f"it is too short: {clip.length(rate)} of {span} frames at {rate:g} a second"
    if not clips:
        example = "".join(f" ({name}: {cause})" for name, cause in list(skipped.items())[-1:])
        remedy = (
            "Give longer clips, or lower --clips.frames or --clips.stride."
            if found_clips
            else f"Give a folder of videos ({VIDEO_FORMATS}), or of folders of frames ({PICTURE_FORMATS})."
        )
        raise InputError(f"{path} holds no usable clip{example}. {remedy}")

    sizes = Counter(clip.size for clip in clips)
    if isinstance(size, int):
        size = usual_size(sizes, size, aspect)
    stills = {
        name: facts
        for clip in clips
        if isinstance(clip, FrameFolder)
        for name, facts in zip(clip.files, clip.facts, strict=True)
    }
    filmed = [clip.name for clip in clips if isinstance(clip, Video)]
    scale = value_scale or scale_of(path, stills, value_range, filmed)
    is_deep = bool(deep_names(stills, scale))
    retimed = sum(isinstance(clip, Video) and abs(clip.facts.rate / rate - 1) > 0.01 for clip in clips)
    total = sum(clip.length(rate) for clip in clips)
    is_cached = total * channels * size[0] * size[1] * (4 if is_deep else 1) <= cache_bytes
    noun = "clips" if len(clips) > 1 else "clip"
    found = ClipSet(
        summary=f"{len(clips):,} {noun} of {total:,} frames at {rate:g} a second, "
        f"used at {size[1]}×{size[0]} in windows of {frames} frames, {stride} apart, "
        + ("kept in memory" if is_cached else "streamed from disk")
        + (f"; {retimed:,} resampled to that rate" if retimed else "")
        + crop_summary(sizes, size)
        + conversion_summary(stills, channels)
        + scale_summary(stills, scale)
        + (f"; {len(held_out):,} more held out, as the data's own split says" if held_out else ""),
        fingerprint=hashlib.sha256(repr([clip.checksum for clip in clips]).encode()).hexdigest(),
        skipped=dict(sorted(skipped.items())),
        source=source,
        clips=clips,
        held_out=held_out,
        rate=rate,
        frames=frames,
        stride=stride,
        shape=(channels, *size),
        is_deep=is_deep,
        value_scale=scale,
    )
    if is_cached:
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            found.cache = list(pool.map(found.read, range(len(clips)), map(range, found.lengths)))
    elif source.archive:
        found.warnings.append("Seeking in a zip is slow. Unpack it, or raise --clips.cache-mb.")
    if slow := [c.name for c in clips if isinstance(c, Video) and c.facts.rate < 0.95 * rate / stride]:
        found.warnings.append(
            f"{len(slow)} videos, such as {slow[0]}, repeat frames at this rate. Lower --clips.fps."
        )
    found.warnings += conversion_warnings(stills, channels) + scale_warnings(stills, scale)
    rows = [window[:: -(-frames // 4)] for window in found.spread(4)]
    found.preview = contact_sheet(torch.cat(rows), columns=len(rows[0]))
    return found


def _usual_rate(videos: list[Video]) -> float:
    """The rate of the median frame, which a few short files do not sway."""
    ordered = sorted((video.facts for video in videos), key=lambda facts: facts.rate)
    ends = list(itertools.accumulate(facts.seconds * facts.rate for facts in ordered))
    return ordered[bisect_left(ends, ends[-1] / 2)].rate if videos else FOLDER_RATE


def _videos(source: Source, skipped: dict[str, str], animations: bool) -> list[Video]:
    """With the animated pictures, which only here are more than their first frames."""
    videos = []
    for name in source.names:
        try:
            with source.open(name) as file:
                if source.medium(name) != "picture":
                    videos.append(Video(name, inspect_video(file)))
                elif animations and is_animation(file):
                    videos.append(Video(name, inspect_animation(file)))
        except (OSError, UnreadableMedia, UnreadablePicture) as error:
            skipped[name] = cause_of(error)
    return videos


def _frame_folders(source: Source, videos: list[Video], skipped: dict[str, str]) -> list[FrameFolder]:
    taken = {*skipped, *(video.name for video in videos)}
    names = sorted((name for name in source.names_of("picture") if name not in taken), key=_natural_order)
    posters = {posixpath.splitext(video.name)[0] for video in videos}
    series = defaultdict(list)  # names that differ only in their last number
    for name, facts in inspect_pictures(source, names, skipped):
        stem = posixpath.splitext(name)[0]
        series[name if stem in posters else re.sub(r"[0-9]+(?=[^0-9/]*$)", "*", stem)].append((name, facts))
    return [
        FrameFolder(
            name=pattern if len(found) > 1 else found[0][0],
            files=[name for name, _ in found],
            size=(found[0][1].height, found[0][1].width),
            checksum=sum(position * facts.checksum for position, (_, facts) in enumerate(found, 1)),
            facts=[facts for _, facts in found],
        )
        for pattern, found in series.items()
    ]


def _natural_order(name: str) -> list[str | int]:
    """So that frame_9 comes before frame_10."""
    return [int(part) if n % 2 else part.lower() for n, part in enumerate(re.split(r"([0-9]+)", name))]
