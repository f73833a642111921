"""Files as a bad disk or a broken download leaves them."""

import random


def damaged(content, seed, count):
    """Copies with a few wrong bytes, most of them in the header; every fourth is cut short too."""
    rng = random.Random(seed)
    for number in range(count):
        copy = bytearray(content)
        for _ in range(rng.randint(1, 4)):
            copy[rng.randrange(min(len(copy), rng.choice([64, 512, len(copy)])))] = rng.randrange(256)
        yield bytes(copy if number % 4 else copy[: rng.randrange(len(copy))])
