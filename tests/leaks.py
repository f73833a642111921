"""Searching files for a marker word, which tests put in names, and for the install path."""

import io
import zipfile
from pathlib import Path

import torch
from PIL import Image

import ganloom

MARKER = "quixotry"
PRIVATE = (MARKER, str(Path(ganloom.__file__).parent), str(Path(torch.__file__).parent))


def layers(content):
    """The bytes, and all that is packed within them."""
    yield content
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                yield from layers(archive.read(name))
    elif content.startswith(b"\x89PNG"):
        yield repr(Image.open(io.BytesIO(content)).text).encode()


def leaks(*paths):
    """Each file among or within `paths` that holds something private, with what that is."""
    files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
    assert files and all(path.exists() for path in paths)
    return {
        (file.name, word)
        for file in files
        for content in layers(file.read_bytes())
        for word in PRIVATE
        if any(word.lower().encode(code) in content.lower() for code in ("utf-8", "utf-16-le"))
    }
