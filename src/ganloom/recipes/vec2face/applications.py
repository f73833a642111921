"""The functions of Vec2Face's tools."""

from pathlib import Path

from ganloom.base.files import is_done
from ganloom.base.progress import ProgressSink
from ganloom.media import save
from ganloom.media.pictures import PICTURE_SUFFIXES, read_picture
from ganloom.recipes.vec2face.model import Vec2Face
from ganloom.recipes.vec2face.tools import Dataset, Render
from ganloom.tools.declaring import Result
from ganloom.tools.outputs import each_result, output_paths, usable_files
from ganloom.tools.paths import joined
from ganloom.tools.zips import taking_zips


@taking_zips("inputs")
def render(model: Vec2Face, request: Render, progress: ProgressSink) -> Result:
    inputs, variations, vectors = request.inputs, request.variations, {}
    if inputs.suffix.lower() == ".npy":
        vectors = {Path(f"{n:06d}"): row for n, row in enumerate(model.read_vectors(inputs))}
    files = {name: name for name in vectors} or usable_files(inputs, read_picture, request.strict)
    jobs = output_paths(inputs, files, request.out, lambda _: PICTURE_SUFFIXES, variations, request.format)
    for file, paths in progress.track(jobs.items(), len(jobs), "rendering", "file"):
        source = vectors[file] if vectors else file
        for path, face in each_result(
            paths, model.stream_renderings(source, variations, request.noise, request.seed)
        ):
            if not is_done(path, inputs if vectors else file):
                save(face, path)
    return Result(files=joined(jobs.values()))


def dataset(model: Vec2Face, request: Dataset, progress: ProgressSink) -> Result:
    manifest = model.dataset(**request.given())
    checked = (
        "They were not checked against the training people."
        if request.unchecked
        else f"{manifest['rejected']:,} more were rejected as too like a training person."
    )
    summary = (
        f"{request.out} holds {manifest['pictures']:,} pictures of {manifest['people']:,} people. {checked}"
    )
    return Result(scores=manifest, summary=summary)
