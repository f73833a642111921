"""A trained StyleGAN2."""

import os
from functools import partial
from typing import Any

from ganloom.base.errors import InputError
from ganloom.config.settings import Settings
from ganloom.data.in_memory import DataLike, as_path
from ganloom.recipes.stylegan2 import evaluation
from ganloom.recipes.stylegan2.latent_tools import LatentTools
from ganloom.recipes.stylegan2.reading import read_data
from ganloom.tools.fields import FileName, Truncation
from ganloom.tools.keywords import validated
from ganloom.tools.picture_requests import ScorePictures
from ganloom.tools.picture_scores import require_scorable
from ganloom.weights.hub import DINOV2


class StyleGAN2(LatentTools):
    """Everywhere, `truncation` below 1 trades variety for quality, and `label` is a class's name."""

    @validated
    def evaluate(
        self,
        data: DataLike | None = None,
        *,
        count: int = 1000,
        seed: int = 0,
        truncation: Truncation = 1.0,
        backbone: str = DINOV2,
        backbone_weights: FileName = None,
        utility: bool = False,
        strict: bool = False,
        sheet: FileName = None,
    ) -> dict[str, Any]:
        """Scores of `count` samples against `data`, by default the run's own, in the backbone's features.

        `utility` also tests what the samples teach a classifier. `strict` refuses a file that cannot be
        used. `sheet` names a file for the samples that come nearest to real pictures.
        """
        arch, names = self.spec.arch, self.spec.class_names
        if utility and not names:
            raise InputError("--utility needs a model with classes. Train it with --pictures.labels.")
        request = ScorePictures.of(
            {"count": count, "backbone": backbone, "backbone_weights": backbone_weights, "sheet": sheet}
        )
        require_scorable(request)
        if data is None or isinstance(data, str | os.PathLike):
            data = self.data_to_score(None if data is None else os.fspath(data))
        reading = Settings(size=None if self.spec.tile else max(arch.height, arch.width), strict=strict)
        draw = partial(self.batches, seed=seed, truncation=truncation)
        with as_path(data, "pictures", reading) as path:
            whole, training, held_out = read_data(self.spec, path, strict)
            whole.require_variety(path)
            taught = (
                evaluation.utility(draw, names, training, held_out, count, self.device) if utility else {}
            )
            scores = evaluation.scores(draw, names, whole, training, request, self.device)
        return scores | taught | {"seed": seed, "truncation": truncation}
