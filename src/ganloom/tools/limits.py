"""The most that a tool may be asked for: above what anyone waits for, and below what a slip of a key asks."""

from ganloom.base.errors import InputError

MOST_FILES = 10_000_000
MOST_FRAMES = 10_000_000  # as many as ganloom reads of a video
MOST_STEPS = 1_000_000
LONGEST_SIDE = 1_000_000
LARGEST_DELIVERED = 8192  # pixels a side, of a result that is merely resized
SHEET_PIXELS = 2**28  # 3 GB while it is drawn
CLIPS_IN_A_GRID = 4096  # which are all drawn side by side
GRID_FRAME_PIXELS = 2**26


def require_at_most(amount: int, limit: int, unit: str, asked: str, remedy: str) -> None:
    """For a limit that several options reach together, which `asked` names."""
    if amount > limit:
        raise InputError(f"{asked} would make {amount:,} {unit}, past the limit of {limit:,}. {remedy}")
