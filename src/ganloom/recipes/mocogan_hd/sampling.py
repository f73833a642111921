"""`sample` for a MoCoGAN-HD: a file for each clip, folders of frames, or one atlas."""

from itertools import chain

from ganloom.base.files import numbered, require_empty, require_new
from ganloom.base.progress import ProgressSink
from ganloom.media.resize import scaled_to
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.mocogan_hd.tools import Sample
from ganloom.tools import declaring, shared
from ganloom.tools.arranging import frame_paths, write_clip_atlas, write_frames
from ganloom.tools.declaring import Result
from ganloom.tools.delivering import enlargement_notes
from ganloom.tools.limits import MOST_FILES, require_at_most
from ganloom.tools.paths import joined
from ganloom.tools.sheets import require_sheet


def sample(model: MoCoGAN, request: Sample, progress: ProgressSink) -> Result:
    result = _written(model, request, progress)
    result.notes += enlargement_notes(model.image.side, request.size, bool(model.spec.palette))
    return result


def _written(model: MoCoGAN, request: Sample, progress: ProgressSink) -> Result:
    options = request.given(*declaring.Sample.model_fields, *declaring.Arranging.model_fields)
    if not request.is_arranged:
        return shared.sample(model, request, progress, options)
    count, length, arch = (
        request.count or request.usual_count(),
        model.clip_length(**options),
        model.spec.image.arch,
    )
    if request.atlas:
        size = scaled_to((arch.height, arch.width), request.size or model.image.side)
        require_sheet(count * length, *size, "--count or --frames")
        (path,) = shared.sample_paths(request, count, is_clip=False, sheet="atlas")
        require_new([path.with_suffix(".json")])
    else:
        require_at_most(count * length, MOST_FILES, "files", "--as-frames", "Lower --count or --frames.")
        require_empty(request.out)
    names = [numbered(f"sample-{request.seed}", n) for n in range(count)]
    clips = model.stream_frames(count, request.seed, **options)
    frames = progress.track(chain.from_iterable(clips), count * length, "drawing", "frame")
    if request.atlas:
        return Result(files=write_clip_atlas(path, frames, names, length, model.fps or 10))
    paths = joined(frame_paths(request.out / name, length, f".{request.format or 'png'}") for name in names)
    return Result(files=write_frames(paths, frames))
