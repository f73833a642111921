"""How large an input may be: above what cameras and recorders make. docs/files.md lists these."""

PICTURE_PIXELS = 210_000_000  # phones take 200 million
FILE_BYTES = 1 << 30  # of a picture or table in a set, which is read whole
FRAME_PIXELS = 70_000_000  # twice 8K
FRAMES = 10_000_000
HOURS = 24
LOWEST_SAMPLE_RATE, HIGHEST_SAMPLE_RATE = 100, 2_000_000
EXPANSION = 200
FREE_EXPANSION_BYTES = 256 << 20  # blank bitmaps and silence rightly pack a thousandfold
WEIGHTS_EXPANSION = 20


def expands_too_far(size: int, packed: int) -> bool:
    return size > max(FREE_EXPANSION_BYTES, EXPANSION * packed)
