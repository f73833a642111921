"""`sample` for a StyleGAN2: single files, sheets, and synthetic data sets."""

import codecs
import csv
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image
from torch import Tensor

from ganloom.base.errors import InputError, class_number
from ganloom.base.files import is_done, numbered, replacing, require_empty, require_new
from ganloom.base.progress import ProgressSink
from ganloom.data.names import folder_names
from ganloom.data.tables import as_cell
from ganloom.media import save
from ganloom.media.deep_images import stored_values
from ganloom.media.pictures import (
    contact_sheet,
    lifted_from_white,
    read_picture,
    with_channels,
    with_own_channels,
)
from ganloom.media.resize import scaled_to
from ganloom.recipes.stylegan2.model import StyleGAN2
from ganloom.recipes.stylegan2.redrawing import Checked, Redrawing
from ganloom.recipes.stylegan2.tools import Sample
from ganloom.tools.arranging import atlas_of, write_atlas_json
from ganloom.tools.declaring import Result
from ganloom.tools.outputs import picture_suffix
from ganloom.tools.paths import Paths, joined
from ganloom.tools.shared import sample_paths
from ganloom.tools.sheets import require_sheet

COLUMNS = ("file_name", "class", "seed", "index", "distance", "near_copy")


def sample(model: StyleGAN2, request: Sample, progress: ProgressSink) -> Result:
    if request.label is not None:
        class_number(request.label, model.spec.class_names)
    labels = _labels(model, request)
    if (count := request.count or request.usual_count() * len(labels)) < len(labels):
        raise InputError(f"--count is {count}, but there are {len(labels)} classes. Give at least that many.")
    if request.by_class:
        require_empty(request.out)
    else:
        paths = sample_paths(
            request, count, is_clip=False, sheet="atlas" if request.atlas else "grid", scale=model.value_scale
        )
        require_new([paths[0].with_suffix(".json")] if request.atlas else [])
    if request.grid or request.atlas:
        require_sheet(
            count, *scaled_to((model.spec.arch.height, model.spec.arch.width), request.size or model.side)
        )
    drawing = Redrawing(model, request, labels)
    numbers = progress.track(range(count), count, "sampling", "sample")
    samples = drawing.samples(numbers)
    pictures = (_as_tensor(one.image, model.spec.arch.channels) for one in samples)
    if request.by_class:
        paths = _write_classes(
            samples, count, request, list(map(str, labels)), picture_suffix(request.format, model.value_scale)
        )
    elif request.atlas:
        paths = _write_atlas(pictures, count, model, paths[0], request.seed)
    elif request.grid:
        save(contact_sheet(pictures, count=count), paths[0])
    else:
        for number, image, *_ in drawing.samples(n for n in numbers if not is_done(paths[n])):
            save(image, paths[number])
    return Result(files=joined([paths]), notes=drawing.notes())


def _labels(model: StyleGAN2, request: Sample) -> Sequence[str | None]:
    if not request.by_class or request.label is not None:
        return [request.label]
    if not model.spec.class_names:
        raise InputError("This model has no classes for --by-class. Train it with --pictures.labels.")
    return model.spec.class_names


def _as_tensor(image: Image.Image, channels: int) -> Tensor:
    """With all the model's channels, whatever they hold."""
    if stored_values(image) is not None:
        return lifted_from_white(with_channels(read_picture(image), channels))
    return with_own_channels(image)


def _write_classes(
    samples: Iterable[Checked], count: int, request: Sample, classes: list[str], suffix: str
) -> Sequence[Path]:
    folders, table = folder_names(classes), request.out / "metadata.csv"

    def name_of(number: int) -> str:
        stem = numbered(f"sample-{request.seed}", number)
        return f"{folders[classes[number % len(classes)]]}/{stem}{suffix}"

    with replacing(table) as file:
        (rows := csv.writer(codecs.getwriter("utf-8")(file, "replace"))).writerow(COLUMNS)
        for number, image, drawn, nearest in samples:
            if not is_done(request.out / (name := name_of(number))):
                save(image, request.out / name)
            found = (f"{nearest.distance:.4f}", nearest.is_copy) if nearest else ("", "")
            rows.writerow((as_cell(name), as_cell(str(drawn.label)), drawn.seed, drawn.index, *found))
    return joined([Paths(count, lambda number: request.out / name_of(number)), [table]])


def _write_atlas(
    pictures: Iterable[Tensor], count: int, model: StyleGAN2, path: Path, seed: int
) -> list[Path]:
    columns = math.ceil(math.sqrt(count))
    sheet = atlas_of(pictures, count, columns)
    save(model.as_image(sheet) if model.value_scale else sheet, path)
    return write_atlas_json(path, sheet, [numbered(f"sample-{seed}", n) for n in range(count)], columns)
