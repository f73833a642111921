"""Scoring pictures against a real set, whoever made them."""

import math
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from heapq import nsmallest
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.base.files import existing_data, require_new
from ganloom.base.progress import current_sink
from ganloom.data.pictures import PictureSet, inspect_pictures, read_pictures
from ganloom.data.sources import Source
from ganloom.media import require_suffix, save
from ganloom.media.pictures import contact_sheet
from ganloom.media.scales import Scale
from ganloom.metrics.copies import Nearest, Neighbours
from ganloom.metrics.picture_sets import BATCH, evaluator_for
from ganloom.nets.naming import require_named_networks
from ganloom.tools.declaring import Result
from ganloom.tools.picture_requests import ScorePictures

CLOSEST_PAIRS, MOST_SPACED = 24, 1024


def require_scorable(request: ScorePictures) -> None:
    """Before any picture is read."""
    require_named_networks(request.given())
    if request.sheet:
        require_suffix(request.sheet, is_clip=False)
        require_new([request.sheet])


class Scoring:
    """`seen` is the part of `real` that the samples could have copied."""

    def __init__(
        self, real: PictureSet, seen: PictureSet, request: ScorePictures, device: torch.device
    ) -> None:
        real.require_variety(real.path)
        self.evaluator = evaluator_for(real, request.backbone, request.backbone_weights, device)
        self.neighbours, self.sheet = Neighbours(seen), request.sheet

    def scores(self, batches: Iterable[Tensor], count: int) -> tuple[dict[str, Any], Tensor]:
        """Also the samples' features."""
        features, found, closest = [], list[Nearest](), list[tuple[Nearest, Tensor]]()
        for batch in current_sink().track(batches, math.ceil(count / BATCH), "scoring", "batch"):
            features.append(self.evaluator.embed([batch]))
            found += (nearest := self.neighbours.nearest(batch))
            closest = nsmallest(
                CLOSEST_PAIRS,
                [*closest, *zip(nearest, batch, strict=True)],
                key=lambda pair: pair[0].distance,
            )
        seen = self.neighbours.data
        spacing = self.neighbours.spacing(torch.arange(0, len(seen), -(-len(seen) // MOST_SPACED))).quantile(
            0.5
        )
        scores = self.evaluator.report(torch.cat(features))
        if spacing:
            scores["nearest_pixel_ratio"] = median(one.distance for one in found) / float(spacing)
        scores |= {
            "near_copies_in_pixels": fmean(one.is_copy for one in found),
            "real_checksum": _checksum(self.evaluator.data),
        }
        if self.sheet:
            cells = [
                cell[:3] for one, sample in closest for cell in (sample, seen.pictures([one.position])[0])
            ]
            save(contact_sheet(torch.stack(cells), 8), self.sheet)
            scores["closest_pairs"] = str(self.sheet)
        return scores, torch.cat(features)

    def by_class(self, features: Mapping[str, Tensor]) -> dict[str, Any]:
        known = self.evaluator.data.classes
        scores = {
            name: self.evaluator.class_scores(known.index(name), rows)
            for name, rows in features.items()
            if name in known
        }
        return {"classes": scores} if scores else {}


def score_folder(folder: Path, request: ScorePictures, device: torch.device) -> Result:
    """Both sets are read at the size that most of the folder's pictures have."""
    if request.data is None:
        raise InputError(
            f"{folder} is not a ganloom run: it has no config.toml. "
            "To score its pictures, give the real ones as --data."
        )
    require_scorable(request)
    source = Source(folder)
    sizes = Counter(
        (facts.height, facts.width)
        for _, facts in inspect_pictures(source, source.names[:: -(-len(source.names) // 256) or 1], {})
    )
    size = sizes.most_common(1)[0][0] if sizes else 64
    real = _read(existing_data(request.data), size, None)
    fake = _read(folder, size, real.shape[0], real.value_scale)
    for pictures in (fake, real):
        pictures.warn_of_skipped(request.strict)
    if len(fake) < 4:
        raise InputError(f"{folder} has {len(fake)} pictures, and scores need 4. Give more.")
    fake = fake.part(
        sorted(torch.randperm(len(fake), generator=generator_for("folder"))[: request.count].tolist()),
        "scored",
    )
    scoring, labels = Scoring(real, real, request, device), torch.tensor(fake.labels)
    scores, features = scoring.scores(fake.batches(BATCH), len(fake))
    return Result(
        scores=scores | scoring.by_class({name: features[labels == n] for n, name in enumerate(fake.classes)})
    )


def _checksum(data: PictureSet) -> str:
    """Of some pictures' pixels, to tell results on different sets apart however those are stored."""
    return f"{zlib.crc32(data.pictures(data.spread(64)).numpy().tobytes()):08x}"


def _read(
    path: Path, size: int | tuple[int, int], channels: int | None, scale: Scale | None = None
) -> PictureSet:
    return read_pictures(path, size, channels=channels, labelled=None, cache_bytes=0, value_scale=scale)
