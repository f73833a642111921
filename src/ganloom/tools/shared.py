"""`sample` and `evaluate`, which work for any recipe."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from ganloom.base.files import is_done, numbered, require_new
from ganloom.base.progress import ProgressSink
from ganloom.media import SUFFIXES, require_suffix, save
from ganloom.media.pictures import contact_sheet, to_pil, with_record
from ganloom.media.scales import Scale
from ganloom.storage.model import Model
from ganloom.tools.declaring import Evaluate, Result, Sample
from ganloom.tools.limits import CLIPS_IN_A_GRID, GRID_FRAME_PIXELS, require_at_most
from ganloom.tools.outputs import picture_suffix, require_format
from ganloom.tools.paths import joined, new_numbered
from ganloom.tools.sheets import within_sheet_limit


def sample(
    model: Model, request: Sample, progress: ProgressSink, options: dict[str, Any] | None = None
) -> Result:
    """The model's `options` are by default all of the request's own fields."""
    count, seed = request.count or request.usual_count(), request.seed
    options = request.given(*Sample.model_fields) if options is None else options
    paths = sample_paths(
        request, count, bool(model.fps), scale=model.value_scale, clip_suffix=model.clip_suffix
    )
    samples: Iterable[Any]
    if model.fps:
        samples = _clips(model, count, seed, request.grid, options, progress)
    elif request.grid:
        pictures = progress.track(model.stream(count, seed, **options), count, "drawing", "sample")
        samples = [contact_sheet(within_sheet_limit(pictures, count), count=count)]
    else:
        samples = model.stream(count, seed, **options)
        if (tags := model.tags_for(**options)) or model.value_scale:
            samples = (model.as_image(picture, tags) for picture in samples)
    if not model.fps and (record := model.record_for(**options)):
        images: Iterable[Any] = (to_pil(one) if isinstance(one, Tensor) else one for one in samples)
        samples = (with_record(image, record) for image in images)
    for path, content in progress.track(zip(paths, samples, strict=True), len(paths), "sampling", "sample"):
        if not is_done(path, *options.values()):
            save(content, path, fps=model.fps or 10)
    return Result(files=joined([paths]), notes=request.notes())


def _clips(
    model: Model, count: int, seed: int, is_grid: bool, options: dict[str, Any], progress: ProgressSink
) -> Iterable[Tensor | Iterable[Tensor]]:
    """Each file's frames, which are drawn while it is written."""
    clips: Iterable[Iterable[Tensor]] = model.stream_frames(count, seed, **options)
    if is_grid:
        require_at_most(count, CLIPS_IN_A_GRID, "clips in one grid", "--count", "Lower it, or drop --grid.")
        moments = (
            within_sheet_limit(frames, count, most_pixels=GRID_FRAME_PIXELS)
            for frames in zip(*clips, strict=True)
        )
        clips = [(contact_sheet(frames, count=count) for frames in moments)]
    length = model.clip_length(**options)
    return (progress.track(clip, length, "drawing", "frame") for clip in clips) if length else clips


def sample_paths(
    request: Sample,
    count: int,
    is_clip: bool,
    sheet: str = "grid",
    scale: Scale | None = None,
    clip_suffix: str = ".mp4",
) -> Sequence[Path]:
    seed, out, is_sheet = request.seed, request.out, request.grid or sheet != "grid"
    suffix = (
        clip_suffix
        if is_clip and not request.format
        else picture_suffix(request.format, None if request.grid else scale)
    )
    first = out / ((f"{sheet}-{seed}" if is_sheet else numbered(f"sample-{seed}", 0)) + suffix)
    is_one = is_sheet or count == 1
    if is_one and out.suffix.lower() in SUFFIXES and not out.is_dir():
        require_format(out, request.format)
        first = out
    require_suffix(first, is_clip)
    require_new([first])
    return [first] if is_one else new_numbered(out / f"sample-{seed}", count, suffix)


def evaluate(model: Model, request: Evaluate, progress: ProgressSink) -> Result:
    return Result(scores=model.evaluate(**request.given()))
