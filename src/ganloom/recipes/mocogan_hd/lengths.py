"""How many frames a played clip has, and may have. It imports no torch."""

from ganloom.tools.limits import MOST_FRAMES, require_at_most

LONGEST_LOOP = 200_000  # frames, whose styles are all held to find the best cycle
MOST_BETWEEN = 10_000  # frames that are interpolated between two
MOST_SCORED = 50_000  # clips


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
