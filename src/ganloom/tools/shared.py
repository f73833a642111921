"""`sample` and `evaluate`, which work on any recipe's model."""

from ganloom.files import numbered, require_new
from ganloom.media import SUFFIXES, require_suffix, save
from ganloom.media.pictures import contact_sheet
from ganloom.model import Model
from ganloom.progress import ProgressSink
from ganloom.tools.declaring import Evaluate, Result, Sample
from ganloom.tools.outputs import require_format


def sample(model: Model, request: Sample, progress: ProgressSink) -> Result:
    count, seed, out = request.count or request.usual_count(), request.seed, request.out
    options = request.given(*Sample.model_fields)
    names = (
        [f"grid-{seed}"] if request.grid else [numbered(f"sample-{seed}", index) for index in range(count)]
    )
    paths = [out / f"{name}.{request.format or ('mp4' if model.fps else 'png')}" for name in names]
    if len(paths) == 1 and out.suffix.lower() in SUFFIXES and not out.is_dir():
        require_format(out, request.format)
        paths = [out]
    require_suffix(paths[0], is_clip=bool(model.fps))
    require_new(paths)
    samples = (
        [contact_sheet(model.generate(count, seed, **options))]
        if request.grid
        else model.stream(count, seed, **options)
    )
    for path, content in progress.track(zip(paths, samples, strict=True), len(paths), "sampling", "sample"):
        save(content, path, fps=model.fps or 10)
    return Result(files=paths, notes=request.notes())


def evaluate(model: Model, request: Evaluate, progress: ProgressSink) -> Result:
    return Result(scores=model.evaluate(**request.given()))
