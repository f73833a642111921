"""`sample`, `evaluate` and `compare`, which work for any recipe."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ganloom.errors import InputError
from ganloom.files import numbered, require_new, write_atomically
from ganloom.media import SUFFIXES, require_suffix, save
from ganloom.media.pictures import contact_sheet
from ganloom.model import Model
from ganloom.progress import ProgressSink
from ganloom.report.comparison import as_text, comparison_page, summary_of
from ganloom.report.tables import table_of
from ganloom.tools.declaring import Compare, Evaluate, Result, Sample
from ganloom.tools.outputs import require_format


def sample(model: Model, request: Sample, progress: ProgressSink) -> Result:
    count, seed = request.count or request.usual_count(), request.seed
    options = request.given(*Sample.model_fields)
    paths = sample_paths(request, count, is_clip=bool(model.fps))
    samples = _samples(model, count, seed, request.grid, options)
    for path, content in progress.track(zip(paths, samples, strict=True), len(paths), "sampling", "sample"):
        save(content, path, fps=model.fps or 10)
    return Result(files=paths, notes=request.notes())


def _samples(
    model: Model, count: int, seed: int, is_grid: bool, options: dict[str, Any]
) -> Iterable[Tensor | Iterable[Tensor]]:
    """Each file's content. A clip's frames are drawn while it is written."""
    if model.fps:
        clips = model.stream_frames(count, seed, **options)
        if is_grid:
            return [(contact_sheet(torch.stack(frames)) for frames in zip(*clips, strict=True))]
        return clips
    if is_grid:
        return [contact_sheet(model.generate(count, seed, **options))]
    return model.stream(count, seed, **options)


def sample_paths(request: Sample, count: int, is_clip: bool, sheet: str = "grid") -> list[Path]:
    seed, out, is_sheet = request.seed, request.out, request.grid or sheet != "grid"
    names = [f"{sheet}-{seed}"] if is_sheet else [numbered(f"sample-{seed}", index) for index in range(count)]
    paths = [out / f"{name}.{request.format or ('mp4' if is_clip else 'png')}" for name in names]
    if len(paths) == 1 and out.suffix.lower() in SUFFIXES and not out.is_dir():
        require_format(out, request.format)
        paths = [out]
    require_suffix(paths[0], is_clip)
    require_new(paths)
    return paths


def evaluate(model: Model, request: Evaluate, progress: ProgressSink) -> Result:
    return Result(scores=model.evaluate(**request.given()))


def compare(model: None, request: Compare, progress: ProgressSink) -> Result:
    out = request.out and (request.out / "comparison.html" if request.out.is_dir() else request.out)
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write {out}: end its name with .html.")
    require_new(files := [out] if out else [])
    rows = table_of(runs := list(map(summary_of, request.runs)))
    for file in files:
        write_atomically(file, comparison_page(request.runs, rows).encode(errors="replace"))
    return Result(files=files, scores={"runs": runs}, summary=as_text(rows) + f"\nWrote {out}" * bool(out))
