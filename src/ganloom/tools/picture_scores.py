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

from ganloom.base.errors import InputError
from ganloom.base.files import existing_data, require_new
from ganloom.base.progress import current_sink
from ganloom.data.holding_out import require_unseen, without_duplicates
from ganloom.data.pictures import PictureSet, batch_for, inspect_pictures, read_pictures
from ganloom.data.sources import Source
from ganloom.data.thumbnails import shrunk
from ganloom.media import require_suffix, save
from ganloom.media.pictures import contact_sheet
from ganloom.media.scales import Scale
from ganloom.metrics.copies import CopyFinder, Nearest
from ganloom.metrics.distances import frechet_distance, spacings
from ganloom.metrics.membership import PIXEL_SIDE, distances_to, membership, pixel_membership
from ganloom.metrics.picture_sets import FEWEST_REAL, PictureEvaluator, evaluator_for
from ganloom.nets.embedders import Embedder
from ganloom.nets.naming import require_named_networks
from ganloom.tools.declaring import Result
from ganloom.tools.picture_requests import ScorePictures

CLOSEST_PAIRS = 24
MOST_FOR_MEMBERSHIP = 2000  # of each kind: samples, training pictures and unseen ones
SAME_FEATURES = 1e-3  # a distance that only rounding makes


def require_scorable(request: ScorePictures) -> None:
    """Before any picture is read."""
    require_named_networks(request.given())
    if request.sheet:
        require_suffix(request.sheet, is_clip=False)
        require_new([request.sheet])


class Scoring:
    """Against `unseen`, or if those are too few, against `training`. `finder` holds all of `training`."""

    def __init__(
        self,
        training: PictureSet,
        unseen: PictureSet,
        finder: CopyFinder,
        request: ScorePictures,
        device: torch.device,
    ) -> None:
        training.require_variety(training.path)
        embedder = Embedder(request.backbone, request.backbone_weights, max(training.shape[1:])).to(device)
        self.training, self.finder, self.sheet = training, finder, request.sheet
        self.has_unseen = len(unseen) >= FEWEST_REAL
        self.evaluator = self.trained = evaluator_for(training, unseen, embedder, request.count)
        if self.has_unseen:
            self.trained = PictureEvaluator(training, embedder, max(MOST_FOR_MEMBERSHIP, request.count))

    def scores(self, batches: Iterable[Tensor], count: int) -> tuple[dict[str, Any], Tensor]:
        """Also the samples' features."""
        features, pixels, found, closest = [], [], list[Nearest](), list[tuple[Nearest, Tensor]]()
        total = math.ceil(count / batch_for(self.training.shape))
        for batch in current_sink().track(batches, total, "scoring", "batch"):
            features.append(self.evaluator.embed([batch]))
            if len(found) < MOST_FOR_MEMBERSHIP:
                pixels.append(shrunk([batch], PIXEL_SIDE))
            found += (nearest := self.finder.nearest(batch))
            pairs = [*closest, *zip(nearest, map(torch.clone, batch), strict=True)]
            closest = nsmallest(CLOSEST_PAIRS, pairs, key=lambda pair: pair[0].distance)
        fake = torch.cat(features)
        scores: dict[str, Any] = {
            "scored_against": "unseen pictures" if self.has_unseen else "the training set"
        }
        scores |= self.evaluator.report(fake, self.trained.real if self.has_unseen else None)
        if self.has_unseen:
            scores |= self._memberships(torch.cat(pixels), fake)
            scores["frechet_distance_to_training_set"] = frechet_distance(self.trained.real, fake)
        scores |= self._nearness(found, fake) | {"real_checksum": _checksum(self.evaluator.data)}
        if self.sheet:
            cells = [
                cell[:3]
                for one, sample in closest
                for cell in (sample, self.training.pictures([one.position])[0])
            ]
            save(contact_sheet(torch.stack(cells), 8), self.sheet)
            scores["closest_pairs"] = str(self.sheet)
        return scores, fake

    def _memberships(self, pixels: Tensor, fake: Tensor) -> dict[str, float]:
        sides, most = (self.trained, self.evaluator), MOST_FOR_MEMBERSHIP
        training, unseen = (shrunk(side.data.some(most).batches(), PIXEL_SIDE) for side in sides)
        in_pixels = pixel_membership(training, unseen, pixels[:most])
        in_features = membership(self.trained.real[:most], self.evaluator.real[:most], fake[:most])
        return in_pixels.as_scores("membership_in_pixels") | in_features.as_scores("membership_in_features")

    def _nearness(self, found: list[Nearest], fake: Tensor) -> dict[str, float]:
        """To the training set."""
        scores, trained = {"copies_or_blends": fmean(one.is_copy for one in found)}, self.trained.real
        if usual := float(spacings(trained, SAME_FEATURES).median()):
            scores["nearest_real_ratio"] = float(distances_to(trained, fake).median()) / usual
        if usual := self.finder.usual_distance:
            scores["nearest_pixel_ratio"] = median(one.distance for one in found) / usual
        return scores

    def by_class(self, features: Mapping[str, Tensor]) -> dict[str, Any]:
        known = self.evaluator.data.classes
        scores = {
            name: self.evaluator.class_scores(known.index(name), rows)
            for name, rows in features.items()
            if name in known
        }
        return {"classes": scores} if scores else {}


def score_folder(folder: Path, request: ScorePictures, device: torch.device) -> Result:
    """All sets are read at the size that most of the folder's pictures have."""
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
    given = None
    if request.unseen is not None:
        given = _read(existing_data(request.unseen), size, real.shape[0], real.value_scale)
    for pictures in (fake, real, *([given] if given else [])):
        pictures.warn_of_skipped(request.strict)
    if len(fake) < 4:
        raise InputError(f"{folder} has {len(fake)} pictures, and scores need 4. Give more.")
    fake, (training, held_out) = fake.some(request.count), real.split(0)
    finder, labels = CopyFinder(training), torch.tensor(fake.labels)
    if given:
        held_out = require_unseen(given, finder.thumbnails)
    elif held_out:
        held_out = without_duplicates(held_out, finder.thumbnails)
    scoring = Scoring(training, held_out, finder, request, device)
    scores, features = scoring.scores(fake.batches(), len(fake))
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
