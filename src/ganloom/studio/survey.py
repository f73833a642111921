"""A worker's quick look at a file, a folder or a zip, for the page to show."""

import base64
import io
import os
import posixpath
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any
from zlib import crc32

from PIL import Image

from ganloom.data.changes import facts_of
from ganloom.data.scales import scale_of
from ganloom.data.sources import Source
from ganloom.media.containers import UnreadableMedia
from ganloom.media.kinds import medium_by_name
from ganloom.media.picture_files import UnreadablePicture
from ganloom.media.pictures import decode_picture, to_pil
from ganloom.media.video import first_frame
from ganloom.studio.workspace import numbered_folder

MOST_SURVEYED, MOST_THUMBNAILS = 200, 24
PICTURE_SIDE, THUMBNAIL_SIDE = 1600, 160


def survey(path: Path, unpack_to: str | None = None) -> dict[str, Any]:
    """Of files spread over the data: the count of each of their "media" and of their "folders", and some
    "pictures" as URLs.

    A single picture comes large, and with its own "size". If a folder or zip holds nothing else, and there
    is a place to `unpack_to`, "instead" is a path of the picture itself.
    """
    source = Source(path, may_be_one_file=path.suffix.lower() != ".zip")
    # Not every n-th, which would miss one of two kinds of file that alternate.
    drawn = sorted(source.names, key=lambda name: (not medium_by_name(name), crc32(os.fsencode(name))))
    names = [name for name in sorted(drawn[:MOST_SURVEYED]) if source.medium(name)]
    found: dict[str, Any] = {"media": Counter(map(source.medium, names)), "pictures": []}
    found["folders"] = len(set(map(posixpath.dirname, names)) - {""})
    shown, side = (
        [n for n in names if source.medium(n) != "sound"],
        THUMBNAIL_SIDE if names[1:] else PICTURE_SIDE,
    )
    for name in shown[:: len(shown) // MOST_THUMBNAILS or 1][:MOST_THUMBNAILS]:
        with suppress(OSError, UnreadablePicture, UnreadableMedia):  # `check` names it
            if source.medium(name) == "video":
                with source.open(name) as file:
                    pixels = first_frame(file, side // 2)
            else:
                scale = scale_of(path, {name: facts_of(content := source.read(name))})
                pixels, (height, width) = decode_picture(content, side // 2, scale)
                found |= {} if names[1:] else {"size": [width, height]}
            (image := to_pil(pixels)).thumbnail((side, side))
            found["pictures"].append(url_of_image(image))
    if unpack_to and "size" in found and source.path == path:
        found["instead"] = str(_as_file(source, names[0], Path(unpack_to)))
    return found


def _as_file(source: Source, name: str, uploads: Path) -> Path:
    if not (file := source.path / name).is_file():
        (file := numbered_folder(uploads) / posixpath.basename(name)).write_bytes(source.read(name))
    return file.absolute()


def url_of_image(image: Image.Image, **options: Any) -> str:
    image.save(file := io.BytesIO(), "WEBP", quality=90, method=0, **options)
    return data_url(file.getvalue(), "image/webp")


def data_url(content: bytes, kind: str = "application/octet-stream") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
