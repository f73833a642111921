"""Reading a set of clips: its rate, window, size and channels, and the clips that are held out."""

import itertools
import os
from bisect import bisect_left, bisect_right
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch

from ganloom.base.errors import InputError
from ganloom.data.changes import (
    conversion_summary,
    conversion_warnings,
    crop_summary,
    deep_names,
)
from ganloom.data.holding_out import USUAL_SHARE, choose_held_out, count_to_hold_out, without_duplicates
from ganloom.data.pictures import usual_size
from ganloom.data.pixel_art import LINE_ON_PIXEL_ART, extent_of, outsize_warnings
from ganloom.data.scales import Span, scale_of, scale_summary, scale_warnings
from ganloom.data.sources import Source
from ganloom.data.splits import places_of
from ganloom.data.sprites import grid_summary
from ganloom.data.thumbnails import Thumbnails
from ganloom.media.kinds import PICTURE_FORMATS, VIDEO_FORMATS
from ganloom.media.pictures import contact_sheet, split_alpha
from ganloom.media.scales import Scale
from ganloom.recipes.mocogan_hd.clip_files import Clip, SheetRow, Slicing, Video, find_clips, stills_of
from ganloom.recipes.mocogan_hd.clips import ClipSet, fingerprint_of
from ganloom.recipes.mocogan_hd.frames import Averages

FOLDER_RATE, SHEET_RATE = 25.0, 10.0  # frames per second of numbered frames and of sheets, without a video
USUAL_FRAMES, USUAL_STRIDE = 16, 2
MOST_SKIPPED = 0.05  # of all frames, which may lie in clips that are too short for the default window
SMALLEST_SET = 20  # files, from which some are held out


class NoClips(InputError):
    """Its `cause` is without the remedy, which is one for training."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause} {remedy}")
        self.cause = cause


def read_clips(
    path: Path,
    size: int | tuple[int, int],
    *,
    frames: int | None,
    stride: int | None,
    rate: float | None = None,
    aspect: float | None = None,
    channels: int | None = 3,
    slicing: Slicing | None = None,
    keeps_short: bool = False,
    is_pixel_art: bool = False,
    cache_bytes: int = 1 << 30,
    animations: bool = True,
    literal_layout: bool = False,
    value_scale: Scale | None = None,
    value_range: Span | None = None,
) -> ClipSet:
    """`size` is the longer side, or both. Whatever else is None follows the set.

    `keeps_short` keeps the clips that move but fill no window. Frames of more than 8 bits are scaled
    as `read_pictures` does.
    """
    source = Source(path, may_be_one_file=True)
    skipped: dict[str, str] = {}
    found_clips = find_clips(source, skipped, animations, slicing)
    places = {} if literal_layout else places_of(clip.file for clip in found_clips)
    reserved = {name for name, place in places.items() if place.is_held_out}
    own = [clip for clip in found_clips if clip.file not in reserved]
    videos = [clip for clip in own if isinstance(clip, Video)]
    rate = rate or (round(_usual_rate(videos), 2) if videos else SHEET_RATE if slicing else FOLDER_RATE)
    lengths, most_short = [clip.length(rate) for clip in own], 0.5 if keeps_short else MOST_SKIPPED
    frames, stride = _window(lengths, frames, stride, most_short, is_drawn=bool(slicing))
    clips, held_out, span = list[Clip](), list[Clip](), (frames - 1) * stride + 1
    least = stride + 1 if keeps_short and max(lengths, default=0) >= span else span
    for clip in found_clips:
        if clip.length(rate) >= least:
            (held_out if clip.file in reserved else clips).append(clip)
        else:
            skipped[clip.name] = (
                f"it is too short: {clip.length(rate)} of {least} frames at {rate:g} a second"
            )
    if not clips:
        example = "".join(f" ({name}: {cause})" for name, cause in list(skipped.items())[-1:])
        if any(clip.length(rate) > 1 for clip in found_clips):
            remedy = "Give longer clips, or lower --clips.frames or --clips.stride."
        else:
            remedy = (
                f"Give a folder of videos ({VIDEO_FORMATS}), or of folders of frames ({PICTURE_FORMATS}). "
                "For sprite sheets, give the size of a cell, such as --clips.tile 64x64."
            )
        raise NoClips(f"{path} holds no usable clip{example}.", remedy)

    sizes = Counter(clip.size for clip in clips)
    extent = extent_of(sizes) if is_pixel_art else None
    if isinstance(size, int):
        size = usual_size(Counter([extent]) if extent else sizes, size, aspect)
    stills = stills_of(clips)
    filmed = [clip.name for clip in clips if isinstance(clip, Video)]
    scale = value_scale or scale_of(path, stills, value_range, filmed)
    is_deep = bool(deep_names(stills, scale))
    channels = channels or (4 if _are_transparent(source, clips, rate) else 3)
    grids = {clip.file: clip.grid for clip in clips if isinstance(clip, SheetRow)}
    retimed = sum(isinstance(clip, Video) and abs(clip.facts.rate / rate - 1) > 0.01 for clip in clips)
    total = sum(clip.length(rate) for clip in clips)
    is_cached = total * channels * size[0] * size[1] * (4 if is_deep else 1) <= cache_bytes
    noun = "clips" if len(clips) > 1 else "clip"
    found = ClipSet(
        summary=f"{len(clips):,} {noun} of {total:,} frames at {rate:g} a second, "
        f"used at {size[1]}×{size[0]} in windows of {frames} frames, {stride} apart, "
        + ("kept in memory" if is_cached else "streamed from disk")
        + (f"; {retimed:,} resampled to that rate" if retimed else "")
        + ("; with transparency" if channels == 4 else "")
        + grid_summary(grids.values())
        + (LINE_ON_PIXEL_ART if is_pixel_art else crop_summary(sizes, size))
        + conversion_summary(stills, channels)
        + scale_summary(stills, scale)
        + (f"; {len(held_out):,} more held out, as the data's own split says" if held_out else ""),
        fingerprint=fingerprint_of(clips),
        skipped=dict(sorted(skipped.items())),
        source=source,
        clips=clips,
        held_out=held_out,
        rate=rate,
        frames=frames,
        stride=stride,
        shape=(channels, *size),
        is_deep=is_deep,
        sprite_side=max(extent or [0]),
        warnings=outsize_warnings(sizes, extent) if extent else [],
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
    found.preview = contact_sheet(torch.cat(rows)[:, :3], columns=len(rows[0]))
    return found


def with_some_held_out(clips: ClipSet, share: float | None) -> ClipSet:
    """Whole clips, each with its near duplicates. By default a tenth, if the set can spare that."""
    if clips.held_out:
        if share not in (None, 0, USUAL_SHARE):
            clips.warnings.append("--clips.hold-out is not used, since the data has a held-out part.")
        return clips
    if share is None and len({clip.file for clip in clips.clips}) < SMALLEST_SET:
        return clips  # the rows of a few sheets are each an action of their own
    count = count_to_hold_out(len(clips.clips), USUAL_SHARE if share is None else share)
    training = clips.without(chosen := choose_held_out(Averages(clips), count) if count else ())
    if not (chosen and len(training)):
        if share:
            clips.warnings.append("No clip is held out, since there are too few that differ.")
        return clips
    training.summary += f"; {len(chosen):,} of the clips are held out"
    return training


def split_as_trained(clips: ClipSet, checksums: set[int]) -> ClipSet:
    """With those held out that are fair to score on: the data's own, or else those with these checksums."""
    if not clips.held_out:
        return clips.without({n for n, clip in enumerate(clips.clips) if clip.checksum in checksums})
    unseen = without_duplicates(Averages(clips.held_out_part()), Thumbnails(Averages(clips)), "clips")
    return replace(clips, held_out=[clips.held_out[n] for n in unseen.indices])


def _window(
    lengths: list[int], frames: int | None, stride: int | None, most_short: float, is_drawn: bool
) -> tuple[int, int]:
    """Its frames and stride: the usual ones, unless clips with over `most_short` of all frames are shorter.

    Of drawn frames, none is passed over.
    """
    lengths = sorted(length for length in lengths if length > 1) or [2]
    ends = list(itertools.accumulate(lengths))
    fitting = lengths[bisect_right(ends, most_short * ends[-1])]
    is_long = not is_drawn and ((frames or USUAL_FRAMES) - 1) * USUAL_STRIDE < fitting
    stride = stride or (USUAL_STRIDE if is_long else 1)
    return frames or max(2, min(USUAL_FRAMES, (fitting - 1) // stride + 1)), stride


def _are_transparent(source: Source, clips: list[Clip], rate: float) -> bool:
    """Whether most of them begin so."""
    some = clips[:: -(-len(clips) // 15)]
    firsts = (next(clip.read(source, range(1), rate, 16, None)) for clip in some)
    return 2 * sum(bool((split_alpha(first)[1] < 1).any()) for first in firsts) > len(some)


def _usual_rate(videos: list[Video]) -> float:
    """The rate of the median frame, which a few short files do not sway."""
    ordered = sorted((video.facts for video in videos), key=lambda facts: facts.rate)
    ends = list(itertools.accumulate(facts.seconds * facts.rate for facts in ordered))
    return ordered[bisect_left(ends, ends[-1] / 2)].rate
