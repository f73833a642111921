"""Write aligned cartoon faces, on which the face methods can be tried and shown without a real person."""

import argparse
import colorsys
import random
from pathlib import Path

from PIL import Image, ImageDraw

SIDE, FINE = 112, 4  # ArcFace's template, in whose pixels everything is placed; drawn larger for smooth edges
TURNS = {"left": -1, "front": 0, "right": 1}
BACKDROP, INK = (222, 228, 234), (45, 30, 30)


def colour(rng, *ranges):
    """From ranges of hue, saturation and value."""
    return tuple(round(255 * level) for level in colorsys.hsv_to_rgb(*(rng.uniform(*r) for r in ranges)))


def cartoon(person, turn, smiles):
    """`person` seeds the look. The features stay near the template, so a turn moves the head around them."""
    rng, image = random.Random(person), Image.new("RGB", (SIDE * FINE,) * 2, BACKDROP)
    pen, any_of = ImageDraw.Draw(image), rng.uniform
    skin = colour(rng, (0.05, 0.09), (0.25, 0.55), (0.6, 1))
    hair = colour(rng, (0.02, 0.13), (0.3, 0.9), (0.1, 0.8))
    iris = colour(rng, (0, 0.7), (0.6, 1), (0.4, 0.8))
    lips = colour(rng, (0.92, 1), (0.4, 0.8), (0.45, 0.85))
    shade = tuple(round(0.72 * level) for level in skin)

    def box(x, y, half_width, half_height):
        return [FINE * edge for edge in (x - half_width, y - half_height, x + half_width, y + half_height)]

    head, cheeks, length = 56 - 7 * turn, any_of(38, 45), any_of(44, 75)
    pen.ellipse(box(head - 2 * turn, length - 6, cheeks + 7, length), hair)
    pen.ellipse(box(head, 64, cheeks, any_of(45, 50)), skin)

    eye, opening = any_of(6, 10), any_of(3.5, 7)
    brow, slant, thickness = any_of(37, 42), any_of(-3, 3), any_of(1.5, 5)
    has_glasses = rng.random() < 0.25
    for side in (-1, 1):
        x = 56 + 18 * side + turn
        pen.ellipse(box(x, 52, eye, opening), "white", INK, FINE)
        pen.ellipse(box(x + 2 * turn, 52, 0.8 * opening, 0.8 * opening), iris)
        pen.ellipse(box(x + 2 * turn, 52, 1.5, 1.5), INK)
        ends = (x - 9 * side, brow + slant, x + 10 * side, brow - slant)
        pen.line([FINE * place for place in ends], hair, round(FINE * thickness))
        if has_glasses:
            pen.rounded_rectangle(box(x, 53, 15, 10), 6 * FINE, outline=INK, width=2 * FINE)

    pen.ellipse(box(56 + 7 * turn, 71, any_of(4, 10), any_of(3, 7)), shade)
    mouth, width, fullness = 56 + 3 * turn, any_of(10, 15), any_of(2, 4.5)
    if smiles:
        pen.chord(box(mouth, 88, width + 5, 12), 0, 180, "white", lips, round(FINE * fullness * 0.7))
    else:
        pen.ellipse(box(mouth, 92, width, fullness), lips)
    return image.resize((SIDE, SIDE), Image.Resampling.LANCZOS)


def write_cartoons(folder, people, first=0):
    for person in range(first, first + people):
        (folder / f"{person:03d}").mkdir(parents=True)
        for pose, turn in TURNS.items():
            for expression in ("neutral", "smiling"):
                face = cartoon(person, turn, expression == "smiling")
                face.save(folder / f"{person:03d}" / f"{expression}_{pose}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--people", type=int, default=200)
    arguments = parser.parse_args()
    write_cartoons(arguments.out, arguments.people)
