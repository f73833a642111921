"""From ordinary photos to a folder of aligned faces."""

from pathlib import Path
from typing import Any

from PIL.PngImagePlugin import PngInfo

from ganloom.backend.devices import choose_device
from ganloom.base.errors import InputError, cause_of
from ganloom.base.files import numbered, replacing, require_empty
from ganloom.base.progress import ProgressSink
from ganloom.data.sources import Source, without_suffixes
from ganloom.faces.data.crops import TEMPLATE_KEY
from ganloom.faces.detecting.alignment import Placement
from ganloom.faces.detecting.detector import Detector
from ganloom.faces.settings import Template
from ganloom.faces.tools import ALIGN, Align
from ganloom.media.kinds import PICTURE_FORMATS
from ganloom.media.picture_files import UnreadablePicture
from ganloom.media.pictures import decode_picture, opaque, to_pil
from ganloom.tools.declaring import Result

NO_FACE = "no face was found, or none whose way up is clear"


def align_faces(
    photos: str | Path,
    out: str | Path,
    *,
    size: int = 112,
    template: Template = "arcface",
    all_faces: bool = False,
    detector: str | Path | None = None,
    smallest_face: int | None = None,
    strict: bool = False,
    device: str = "auto",
) -> dict[str, Any]:
    """As `ganloom faces align`, whose flags these are. Returns the files "written" and "skipped"."""
    result = ALIGN(
        None,
        photos=photos,
        out=out,
        size=size,
        template=template,
        all_faces=all_faces,
        detector=detector,
        smallest_face=smallest_face,
        strict=strict,
        device=device,
    )
    return {"written": result.files, "skipped": result.skipped}


def align(model: None, request: Align, progress: ProgressSink) -> Result:
    source, out = Source(request.photos, may_be_one_file=True), request.out
    size, template, all_faces = request.size, request.template, request.all_faces
    detector = Detector(request.detector, request.smallest_face).to(choose_device(request.device))
    if not source.names:
        raise InputError(f"{request.photos} holds no file. Give a folder or zip of {PICTURE_FORMATS} files.")
    require_empty(out)
    checked = source.names if request.strict else []  # first, so that a refusal leaves nothing
    for name in progress.track(checked, len(checked), "checking", "photo"):
        if isinstance(cause := _crops(source, name, detector, size, template), str):
            raise InputError(f"--strict refuses {source.path / name}: {cause}. Remove it, or drop --strict.")
    written, skipped, chunks = [], {}, PngInfo()
    chunks.add_text(TEMPLATE_KEY, template)  # real photos still, so they are not marked as generated
    names = zip(source.names, without_suffixes(map(Path, source.names)), strict=True)
    for name, stem in progress.track(names, len(source.names), "aligning", "photo"):
        if isinstance(crops := _crops(source, name, detector, size, template), str):
            skipped[name] = crops
            continue
        for number, crop in enumerate(crops if all_faces else crops[:1]):
            written.append(out / f"{numbered(stem, number) if all_faces else stem}.png")
            with replacing(written[-1]) as file:
                to_pil(crop).save(file, "PNG", pnginfo=chunks)
    if not written:
        example = next((f" ({name}: {cause})" for name, cause in skipped.items() if cause != NO_FACE), "")
        raise InputError(
            f"No face was found in {request.photos}{example}. Give clearer photos, or lower --smallest-face."
        )
    return Result(files=written, skipped=skipped)


def _crops(source: Source, name: str, detector: Detector, size: int, template: Template) -> list[Any] | str:
    """The main face first; or why there is none."""
    try:
        photo = opaque(decode_picture(source.read(name), enough=max(1024, 2 * size))[0], 3)
    except (OSError, UnreadablePicture) as error:
        return cause_of(error)
    faces = detector.find(photo)
    return [Placement(face.landmarks, template).crop(photo, size) for face in faces] or NO_FACE
