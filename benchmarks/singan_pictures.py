"""Draws the manual's pictures from the demo's run: `... RUN OUT`."""

import sys
from itertools import accumulate
from pathlib import Path

from PIL import Image, ImageDraw

import ganloom
from ganloom.backend.randomness import generator_for
from ganloom.demo import BANNER, PHOTO
from ganloom.media.pictures import to_pil

GAP = 4  # pixels
CROP = (1300, 900, 1750, 1200)  # shown pixel for pixel


def pasted(photo):
    """A flat, drawn hay bale on the meadow."""
    picture = photo.copy()
    pen = ImageDraw.Draw(picture)
    pen.rounded_rectangle((130, 290, 260, 365), radius=32, fill=(240, 190, 60))
    pen.ellipse((205, 290, 275, 365), fill=(195, 140, 35))
    return picture


def edited(photo):
    """The fir tree copied to the left, with its background."""
    picture = photo.copy()
    picture.paste(photo.crop((430, 170, 520, 300)), (200, 172))
    return picture


def painted(photo):
    picture = Image.new("RGB", photo.size, "white")
    pen, bottom = ImageDraw.Draw(picture), [(640, 426), (0, 426)]
    pen.polygon([(0, 170), (160, 70), (300, 140), (460, 90), (640, 160), *bottom], fill=(130, 140, 190))
    pen.polygon([(0, 270), (330, 220), (640, 150), *bottom], fill=(180, 115, 65))
    pen.polygon([(0, 300), (640, 280), *bottom], fill=(80, 130, 40))
    pen.polygon([(120, 190), (90, 300), (150, 300)], fill=(20, 40, 20))
    return picture


def main(run, out):
    model, photo, out = ganloom.load(run), Image.open(PHOTO), Path(out)
    small = photo.resize((640, 426), Image.Resampling.LANCZOS)

    def save(name, *rows, height):
        """Rows of pictures, each scaled to `height`, on white."""
        rows = [
            [p.resize((p.width * height // p.height, height), Image.Resampling.LANCZOS) for p in row]
            for row in rows
        ]
        width = max(sum(picture.width + GAP for picture in row) for row in rows) - GAP
        sheet = Image.new("RGB", (width, len(rows) * (height + GAP) - GAP), "white")
        for index, row in enumerate(rows):
            for left, picture in zip(accumulate((p.width + GAP for p in row), initial=0), row, strict=False):
                sheet.paste(picture, (left, index * (height + GAP)))
        ganloom.save(sheet, out / f"{name}.jpg", edited=True)

    for application, make in (("harmonize", pasted), ("edit", edited), ("paint", painted)):
        result = getattr(model, application)(make(small), full_size=True)
        save(f"singan-{application}", [make(small), result], height=240)
    mask = Image.new("L", small.size)
    ImageDraw.Draw(mask).polygon(
        [(460, 168), (495, 168), (512, 235), (496, 300), (426, 300), (426, 250)], fill=255
    )
    save("singan-inpaint", [photo, model.inpaint(photo, mask)], height=240)
    save("singan-extend", [photo, model.extend(right=1500, top=400)], height=240)
    frames = model.animate(frames=16, full_size=True, photo=photo.reduce(10))
    ganloom.save(frames, out / "singan-animate.gif")

    samples = model.sample(4, full_size=True)
    stack, rng = model.stack, generator_for(0, "sample", 0)
    layout = stack.input_to(0, stack.fresh_noise(stack.sizes, stack.spec.variety, rng))[0]
    steps = [
        to_pil(layout).resize(photo.size, Image.Resampling.NEAREST),
        model.sample()[0].resize(photo.size),
        samples[0],
    ]
    save("singan-steps", steps, [picture.crop(CROP) for picture in steps], height=300)
    (banner,) = model.sample(full_size=True, **BANNER)
    save("singan-panorama", model.sample(seed=1, full_size=True, width=6000), height=400)
    save("demo", [photo, *samples[2:]], [banner, samples[0].crop((1400, 900, 1400 + 150, 1200))], height=300)


if __name__ == "__main__":
    main(*sys.argv[1:])
