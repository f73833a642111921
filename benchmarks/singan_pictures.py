"""Draws the manual's before-and-after pictures from a model of the demo photo: `... MODEL OUT`."""

import sys
from pathlib import Path

import torch
from PIL import Image, ImageDraw

import ganloom
from ganloom.cli.demo import PHOTO
from ganloom.media.pictures import contact_sheet, read_picture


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


def main(model, out):
    model, photo = ganloom.load(model), Image.open(PHOTO)

    def side_by_side(name, before, after):
        pair = torch.stack(
            [read_picture(before.resize(after.size, Image.Resampling.BICUBIC)), read_picture(after)]
        )
        ganloom.save(contact_sheet(pair), Path(out) / f"singan-{name}.jpg", edited=True)

    for application, make in (("harmonize", pasted), ("edit", edited), ("paint", painted)):
        side_by_side(application, make(photo), getattr(model, application)(make(photo)))
    small = photo.resize((160, 106), Image.Resampling.BICUBIC)
    side_by_side("upscale", small, model.upscale(small, factor=3))
    ganloom.save(model.animate(frames=24), Path(out) / "singan-animate.gif")


if __name__ == "__main__":
    main(*sys.argv[1:])
