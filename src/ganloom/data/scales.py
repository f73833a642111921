"""One scale for all the deep pictures of a set."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from ganloom.base.errors import InputError
from ganloom.data.changes import PictureFacts, counted
from ganloom.media.scales import BY_TYPE, Extent, Scale, span_text

Span = tuple[float, float]

LEAST_SHARE = 1 / 64  # of a given span, that the data must fill so as not to look blank

_is_by_type = ContextVar("is_by_type", default=False)


@contextmanager
def scaling_by_type(is_pinned: bool) -> Iterator[None]:
    """For a run that began so. It reaches `read_pictures` through any recipe, a user's own too."""
    token = _is_by_type.set(is_pinned)
    try:
        yield
    finally:
        _is_by_type.reset(token)


def scale_of(
    path: object, files: Mapping[str, PictureFacts], span: Span | None = None, videos: Sequence[str] = ()
) -> Scale | None:
    """From the set's lowest value to its highest, and over `span` too. None if all files have 8 bits.

    Beside 8-bit files or `videos`, deep ones must be brightness too, and the scale is from black to white.
    """
    if _is_by_type.get():
        return BY_TYPE
    if not (extents := {name: facts.extent for name, facts in files.items() if facts.extent}):
        return None
    known = {name: extent for name, extent in extents.items() if not math.isnan(extent.low)}
    low = min((extent.low for extent in known.values()), default=0)
    high = max((extent.high for extent in known.values()), default=0)
    _require_one_unit(path, known)
    if shallow := [name for name in (*files, *videos) if name not in extents]:
        if odd := [name for name, extent in known.items() if not extent.white]:
            raise _mixed(path, odd[0], known[odd[0]], f"{shallow[0]} has 8 bits")
        low, high = 0, max((extent.white or 1 for extent in known.values()), default=1)
    if span:
        if 0 < high - low < LEAST_SHARE * (max(high, span[1]) - min(low, span[0])):
            raise InputError(
                f"{path} has values from {span_text(low, high)}, which would look blank on the scale from "
                f"{span_text(*span)} that --value-range or --init-from gives. "
                f"For a scale of its own, give --value-range={low:.7g},{high:.7g}."
            )
        low, high = min(low, span[0]), max(high, span[1])
    fits_16_bits = all(extent.is_whole for extent in extents.values()) and 0 <= low <= high <= 65535
    results: Literal["16-bit", "float"] = "16-bit" if fits_16_bits else "float"
    has_colour = any(facts.channels > 2 for facts in files.values())
    is_shallow = len(shallow) >= len(extents) or (has_colour and results == "float")
    return Scale.spanning(low, high, "8-bit" if is_shallow else results)


def span_of(scale: Scale | None) -> Span | None:
    """For a new run that is to start from a model with this scale."""
    return None if scale is None or scale.by_type else (scale.low, scale.high)


def scale_summary(files: Mapping[str, PictureFacts], scale: Scale | None) -> str:
    """For the end of a summary."""
    count = sum(facts.extent is not None for facts in files.values())
    if not count or scale is None or scale.by_type:
        return ""
    return f"; {count:,} with more than 8 bits, on one scale from {scale}"


def results_summary(scale: Scale | None) -> str:
    """Likewise, for a recipe that undoes the scale."""
    formats = {"16-bit": "16-bit PNG", "float": "floating-point TIFF"}
    return f"; results are {formats[scale.results]}" if scale and scale.results in formats else ""


def scale_warnings(files: Mapping[str, PictureFacts], scale: Scale | None) -> list[str]:
    if scale is None or scale.by_type:
        return []
    extents = {name: facts.extent for name, facts in files.items() if facts.extent}
    holed = [name for name, extent in extents.items() if extent.has_holes]
    clipped = [name for name, extent in extents.items() if not scale.holds(extent)]
    return counted(
        {
            f"Pixels without data count as the lowest value, {scale.low:,.7g},": holed,
            f"Values beyond the model's scale, from {scale}, are clipped": clipped,
        }
    )


def _require_one_unit(path: object, extents: Mapping[str, Extent]) -> None:
    """Floats from 0 to 1 would be black beside integers."""
    integers = [name for name, extent in extents.items() if extent.is_whole and extent.high > 1]
    floats = [name for name, extent in extents.items() if not extent.is_whole]
    if integers and floats and all(max(-extents[name].low, extents[name].high) < 1.1 for name in floats):
        other = extents[integers[0]]
        cause = f"{integers[0]} has integers from {span_text(other.low, other.high)}"
        raise _mixed(path, floats[0], extents[floats[0]], cause)


def _mixed(path: object, name: str, extent: Extent, other: str) -> InputError:
    return InputError(
        f"The pictures of {path} share no scale: {name} has values from "
        f"{span_text(extent.low, extent.high)}, and {other}. Move one kind out, or save all in one way."
    )
