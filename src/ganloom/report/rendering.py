"""What the pages share: their templates, and pictures that need no other file."""

import base64
import io
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from PIL import Image

from ganloom.media.marking import xmp_packet

LONGEST_SIDE = 1280


@cache
def template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("ganloom.report", "."), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template(f"{name}.html.jinja")


def embedded_file(path: Path) -> str:
    if kind := {".mp4": "video/mp4", ".wav": "audio/wav"}.get(path.suffix):
        return f"data:{kind};base64," + base64.b64encode(path.read_bytes()).decode()
    try:
        with Image.open(path) as image:
            return embedded_picture(image, xmp_packet(edited=False).encode())
    except OSError:  # a damaged preview is no reason to stop training
        return ""


def embedded_picture(image: Image.Image, xmp: bytes) -> str:
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    file = io.BytesIO()
    image.save(file, "WEBP", quality=92, method=2, xmp=xmp)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()
