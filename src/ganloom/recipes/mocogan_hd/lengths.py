"""How many frames and clips the model and its commands may be asked for. It imports no torch."""

from typing import Annotated

from pydantic import Field

from ganloom.tools.fields import Count
from ganloom.tools.limits import MOST_FRAMES, require_at_most

LONGEST_LOOP = 200_000  # frames, whose styles are all held to find the best cycle

FrameCount = Annotated[int | None, Field(ge=2, le=MOST_FRAMES)]
FramesBetween = Annotated[int, Field(ge=0, le=10_000)]
ClipCount = Annotated[Count, Field(ge=4, le=50_000)]


def played_frames(frames: int, interpolate: int, loop: bool) -> int:
    return frames * (interpolate + 1) - (0 if loop else interpolate)


def require_playable(frames: int, interpolate: int, loop: bool) -> None:
    asked, length = (
        f"--frames {frames} with --interpolate {interpolate}",
        played_frames(frames, interpolate, loop),
    )
    require_at_most(length, MOST_FRAMES, "frames", asked, "Lower one of them.")
    if loop:
        require_at_most(frames, LONGEST_LOOP, "frames in a loop", "--frames", "Lower it, or drop --loop.")
