"""From ordinary photos to a folder of aligned faces."""

from pathlib import Path
from typing import Any, get_args

from PIL.PngImagePlugin import PngInfo

from ganloom.data.sources import Source, without_suffixes
from ganloom.engine.devices import choose_device
from ganloom.errors import InputError, cause_of, require_range
from ganloom.faces.alignment import Placement
from ganloom.faces.crops import TEMPLATE_KEY
from ganloom.faces.detection import Detector
from ganloom.faces.settings import Template
from ganloom.files import numbered, replacing, require_empty
from ganloom.media.pictures import UnreadablePicture, decode_picture, opaque, to_pil

NO_FACE = "no face was found"


def align_faces(
    photos: str | Path,
    out: str | Path,
    *,
    detector: str | Path | None = None,
    size: int = 112,
    template: Template = "arcface",
    all_faces: bool = False,
    smallest_face: int | None = None,
    strict: bool = False,
    device: str = "auto",
) -> dict[str, Any]:
    """Write each photo's main face, or all its faces, under its relative name in the new folder `out`.

    `detector` is the folder of MTCNN's weights. Returns the files "written", and those "skipped" with why.
    """
    require_range("size", size, 16, 2048)
    if template not in get_args(Template):
        raise InputError(f"template is {template}, but must be one of {', '.join(get_args(Template))}.")
    source, out = Source(Path(photos), may_be_one_file=True), Path(out)
    finder = Detector(detector, smallest_face).to(choose_device(device))
    require_empty(out)
    for name in source.names if strict else ():  # first, so that a refusal leaves nothing
        if isinstance(cause := _crops(source, name, finder, size, template), str):
            raise InputError(f"--strict refuses {source.path / name}: {cause}. Remove it, or drop --strict.")
    written, skipped, chunks = [], {}, PngInfo()
    chunks.add_text(TEMPLATE_KEY, template)  # real photos still, so they are not marked as generated
    for name, stem in zip(source.names, without_suffixes(map(Path, source.names)), strict=True):
        if isinstance(crops := _crops(source, name, finder, size, template), str):
            skipped[name] = crops
            continue
        for number, crop in enumerate(crops if all_faces else crops[:1]):
            written.append(out / f"{numbered(stem, number) if all_faces else stem}.png")
            with replacing(written[-1]) as file:
                to_pil(crop).save(file, "PNG", pnginfo=chunks)
    if not written:
        example = next((f" ({name}: {cause})" for name, cause in skipped.items() if cause != NO_FACE), "")
        raise InputError(
            f"No face was found in {photos}{example}. Give upright photos, or lower --smallest-face."
        )
    return {"written": written, "skipped": skipped}


def _crops(source: Source, name: str, finder: Detector, size: int, template: Template) -> list[Any] | str:
    """The main face first; or why there is none."""
    try:
        photo = opaque(decode_picture(source.read(name), enough=max(1024, 2 * size))[0], 3)
    except (OSError, UnreadablePicture) as error:
        return cause_of(error)
    faces = finder.find(photo)
    return [Placement(face.landmarks, template).crop(photo, size) for face in faces] or NO_FACE
