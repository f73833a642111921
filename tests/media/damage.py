"""Files as a bad disk or a broken download leaves them."""

import random


def damaged(content, seed, count):
    """Copies with a few wrong bytes, most of them in the header; every fourth is cut short too."""
    chance = random.Random(seed)
    for number in range(count):
        copy = bytearray(content)
        for _ in range(chance.randint(1, 4)):
            copy[chance.randrange(min(len(copy), chance.choice([64, 512, len(copy)])))] = chance.randrange(
                256
            )
        yield bytes(copy if number % 4 else copy[: chance.randrange(len(copy))])
