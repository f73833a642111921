"""A trained StyleGAN2."""

import os
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ganloom.base.errors import InputError
from ganloom.base.files import existing_data
from ganloom.config.settings import Settings
from ganloom.data.holding_out import require_unseen
from ganloom.data.in_memory import DataLike, as_path
from ganloom.data.pictures import PictureSet
from ganloom.losses.lpips import LPIPS
from ganloom.metrics.copies import CopyFinder
from ganloom.recipes.stylegan2 import evaluation
from ganloom.recipes.stylegan2.editing import Editing
from ganloom.recipes.stylegan2.filming import Filming
from ganloom.recipes.stylegan2.latent_tools import LatentTools
from ganloom.recipes.stylegan2.reading import read_as_trained, split_as_trained, training_part
from ganloom.tools.fields import FileName, Truncation
from ganloom.tools.keywords import validated
from ganloom.tools.picture_requests import ScorePictures
from ganloom.tools.picture_scores import Scoring, require_scorable
from ganloom.weights.hub import DINOV2


class StyleGAN2(Filming, Editing, LatentTools):
    """Everywhere, `truncation` below 1 trades variety for quality, and `label` is a class's name."""

    @cached_property
    def own_copy_finder(self) -> CopyFinder:
        """For the run's data, which is read only once, however often the model is sampled."""
        return self.copy_finder(self.data_to_score(None))

    def copy_finder(self, data: Path) -> CopyFinder:
        return CopyFinder(training_part(self.spec, read_as_trained(self.spec, data)))

    @validated
    def evaluate(
        self,
        data: DataLike | None = None,
        *,
        unseen: Any = None,
        count: int = 1000,
        seed: int = 0,
        truncation: Truncation = 1.0,
        backbone: str = DINOV2,
        backbone_weights: FileName = None,
        utility: bool = False,
        lpips: FileName = None,
        strict: bool = False,
        sheet: FileName = None,
    ) -> dict[str, Any]:
        """Scores of `count` raw samples in the backbone's features, against pictures that it never saw.

        Those are `unseen`, or else the held-out part of `data`, which is the training set and by default the
        run's own. With neither, scores are against the training set, and say so.
        `utility` also tests what the samples teach a classifier. `strict` refuses a file that cannot be
        used. `sheet` names a file for the samples that come nearest to training pictures. `lpips` adds that
        distance among samples and among training pictures: give the file of its heads, or "package".
        """
        arch, names = self.spec.arch, self.spec.class_names
        if utility and not names:
            raise InputError("--utility needs a model with classes. Train it with --pictures.labels.")
        request = ScorePictures.of(
            {"count": count, "backbone": backbone, "backbone_weights": backbone_weights, "sheet": sheet}
        )
        require_scorable(request)
        perceptual = LPIPS(lpips).to(self.device) if lpips else None
        if data is None or isinstance(data, str | os.PathLike):
            data = self.data_to_score(None if data is None else os.fspath(data))
        if isinstance(unseen, str | os.PathLike):
            unseen = existing_data(os.fspath(unseen))
        reading = Settings(size=None if self.spec.tile else max(arch.height, arch.width), strict=strict)
        draw = partial(self.batches, seed=seed, truncation=truncation)
        with ExitStack() as opened:

            def read(given: DataLike) -> PictureSet:
                found = read_as_trained(self.spec, opened.enter_context(as_path(given, "pictures", reading)))
                found.warn_of_skipped(strict)
                return found

            training, held_out = split_as_trained(self.spec, read(data))
            finder = CopyFinder(training)
            if unseen is not None:
                held_out = require_unseen(read(unseen), finder.thumbnails)
            taught = (
                evaluation.utility(draw, names, training, held_out, count, self.device) if utility else {}
            )
            scoring = Scoring(training, held_out, finder, request, self.device)
            scores = evaluation.scores(draw, names, scoring, count)
            scores |= evaluation.lpips_diversities(perceptual, draw, training, count) if perceptual else {}
        return scores | taught | {"seed": seed, "truncation": truncation}
