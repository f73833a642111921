"""Results for games and editors: sprite atlases, and clips as folders of frames."""

import json
import math
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from torch import Tensor

from ganloom.base.files import is_done, numbered, write_atomically
from ganloom.base.version import FORMAT_VERSION
from ganloom.media import save
from ganloom.media.marking import source_type
from ganloom.media.pictures import contact_sheet
from ganloom.tools.paths import Paths
from ganloom.tools.sheets import within_sheet_limit


def atlas_of(pictures: Iterable[Tensor], count: int, columns: int, options: str = "--count") -> Tensor:
    """Without padding. Spare cells are empty."""
    allowed = within_sheet_limit(pictures, count, options)
    first = next(allowed)
    return contact_sheet(chain([first], allowed), columns, 0, count=count, blank=-1 if len(first) == 4 else 1)


def write_atlas_json(
    path: Path, sheet: Tensor, names: Sequence[str], columns: int, edited: bool = False, **more: Any
) -> list[Path]:
    """Beside the atlas at `path`: TexturePacker's hash, which Phaser, PixiJS and others read."""
    height, width = sheet.shape[1] // math.ceil(len(names) / columns), sheet.shape[2] // columns
    size = {"w": width, "h": height}
    whole = {
        "rotated": False,
        "trimmed": False,
        "spriteSourceSize": {"x": 0, "y": 0} | size,
        "sourceSize": size,
    }
    frames = {
        name: {"frame": {"x": n % columns * width, "y": n // columns * height} | size} | whole
        for n, name in enumerate(names)
    }
    meta = {
        "app": "ganloom",
        "format_version": FORMAT_VERSION,
        "digital_source_type": source_type(edited),
        "scale": "1",
        "image": path.name,
        "size": {"w": sheet.shape[2], "h": sheet.shape[1]},
    }
    content = json.dumps({"frames": frames, "meta": meta} | more, indent=1)
    write_atomically(path.with_suffix(".json"), content.encode())
    return [path, path.with_suffix(".json")]


def write_clip_atlas(
    path: Path, frames: Iterable[Tensor], clips: Sequence[str], length: int, fps: float, edited: bool = False
) -> list[Path]:
    """A row for each of the named `clips`, whose `frames` come one clip after another."""
    sheet = atlas_of(frames, len(clips) * length, length, "--frames or --count")
    save(sheet, path, edited=edited)
    animations = {clip: [numbered(clip, n) for n in range(length)] for clip in clips}
    names = list(chain(*animations.values()))
    return write_atlas_json(path, sheet, names, length, edited, animations=animations, fps=fps)


def frame_paths(folder: Path, length: int, suffix: str = ".png") -> Sequence[Path]:
    return Paths(length, lambda number: folder / (numbered("frame", number) + suffix))


def write_frames(paths: Sequence[Path], frames: Iterable[Tensor], edited: bool = False) -> Sequence[Path]:
    for path, frame in zip(paths, frames, strict=True):
        if not is_done(path):
            save(frame, path, edited=edited)
    return paths
