"""The tools that mix and vary a StyleGAN2's samples."""

from collections.abc import Callable
from itertools import chain

import torch
from PIL import Image
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.base.progress import current_sink
from ganloom.config.settings import Share
from ganloom.media.pictures import (
    PictureLike,
    contact_sheet,
    to_pil,
)
from ganloom.recipes.stylegan2 import latent_space
from ganloom.recipes.stylegan2.arguments import (
    FileCount,
    GridSide,
    Steps,
)
from ganloom.recipes.stylegan2.finding import CANDIDATES, Finding, Found, Matching
from ganloom.tools.fields import FileName, Label, Truncation
from ganloom.tools.keywords import validated
from ganloom.tools.sheets import within_sheet_limit
from ganloom.weights.hub import DEFAULT_MAPS


class LatentTools(Finding):
    @validated
    def mix(
        self,
        *,
        rows: GridSide = 4,
        columns: GridSide = 4,
        split: Share = 0.5,
        truncation: Truncation = 1.0,
        label: Label = None,
        seed: int = 0,
    ) -> Image.Image:
        """A grid with each row's shape in each column's colours. `split` is the rows' share of the layers."""
        if self.generator.num_styles == 1:
            raise InputError(
                "This model's generator takes one latent for all its layers, so it has no styles to mix."
            )
        styles = [self._sample_styles(seed, truncation, label, index) for index in range(rows + columns)]
        grid = latent_space.mixing_grid(
            styles[:rows], styles[rows:], round(split * self.generator.num_styles)
        )
        cells = chain([torch.ones_like(self.picture_of(styles[0]))], map(self.picture_of, grid))
        count = (rows + 1) * (columns + 1)
        cells_in_progress = current_sink().track(cells, count, "mixing", "picture")
        allowed = within_sheet_limit(cells_in_progress, count, "--rows or --columns")
        return to_pil(contact_sheet(allowed, columns + 1, count=count))

    @torch.no_grad()
    def _sample_styles(self, seed: int, truncation: float, label: str | None, index: int) -> Tensor:
        return self.styles(generator_for(seed, "sample", index), 1, truncation, label)[0]

    @validated
    def vary(
        self,
        picture: PictureLike,
        *,
        count: FileCount = 16,
        amount: Share = 0.4,
        seed: int = 0,
        label: Label = None,
        steps: Steps = None,
        backbone: str = DEFAULT_MAPS,
        backbone_weights: FileName = None,
    ) -> list[Image.Image]:
        """Variations of a sample: an `amount` of 0 repeats it, and 1 gives unrelated ones.

        Any other picture is projected first, with the options that `project` has.
        """
        variation, _ = self.variations(
            picture, amount, Matching(steps, label, backbone, backbone_weights, seed)
        )
        return [variation(n) for n in current_sink().track(range(count), count, "varying", "picture")]

    def variations(
        self, picture: PictureLike, amount: float, matching: Matching
    ) -> tuple[Callable[[int], Image.Image], Found]:
        """A function from a number to that result of `vary`, and how the picture was found."""
        found, rng = self.find(picture, matching), generator_for(matching.seed, "vary")
        drawn, label = found.drawn, matching.label or found.drawn.label
        with torch.no_grad():
            others = self.styles(rng, CANDIDATES, drawn.truncation, label)[:, 0]
        style = latent_space.variations(self.style_of(drawn), others, amount, rng)

        def variation(number: int) -> Image.Image:
            return self.redraw(drawn.model_copy(update={"style": style(number).tolist(), "label": label}))

        return variation, found
