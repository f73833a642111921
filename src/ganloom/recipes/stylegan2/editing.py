"""A StyleGAN2's main directions, and moving a sample along them."""

from collections.abc import Mapping

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError
from ganloom.base.progress import current_sink
from ganloom.media.pictures import PictureLike, contact_sheet, opaque, read_picture, to_pil
from ganloom.recipes.stylegan2.arguments import DirectionCount, Moves, Steps
from ganloom.recipes.stylegan2.finding import Finding, Matching
from ganloom.recipes.stylegan2.latent_space import principal_directions
from ganloom.recipes.stylegan2.spec import Drawn
from ganloom.tools.fields import FileName, Label
from ganloom.tools.keywords import validated
from ganloom.weights.hub import DEFAULT_MAPS

STYLES = 10_000  # from which the directions are found
SHOWN = (-2, -1, 0, 1, 2)  # standard deviations
CELL_SIDES = (96, 256)  # pixels of a sheet's cell, at least and at most


class Editing(Finding):
    _directions: Mapping[str, Tensor] = {}  # those of the weights that were last asked for, by their checksum

    @torch.no_grad()
    def main_directions(self) -> Tensor:
        """Rows to add to a style w, each one standard deviation long. Direction 1 is the first."""
        if (checksum := self.checksum()) not in self._directions:
            styles = self.styles(generator_for("directions"), STYLES)[:, 0]
            self._directions = {checksum: principal_directions(styles.cpu())}
        return self._directions[checksum].to(self.device)

    @validated
    def directions(
        self,
        picture: PictureLike | None = None,
        *,
        count: DirectionCount = 8,
        label: Label = None,
        seed: int = 0,
        steps: Steps = None,
        backbone: str = DEFAULT_MAPS,
        backbone_weights: FileName = None,
    ) -> Image.Image:
        """A sheet with a row for each direction, on `picture` or else on the seed's first sample."""
        drawn = Drawn(model=self.checksum(), seed=seed, label=label)
        if picture is not None:
            drawn = self.find(picture, Matching(steps, label, backbone, backbone_weights, seed)).drawn
        rows, side = self.main_directions()[:count], min(max(self.side, CELL_SIDES[0]), CELL_SIDES[1])
        cells = []
        for number, row in enumerate(current_sink().track(rows, len(rows), "drawing", "direction"), 1):
            for amount in SHOWN:
                cell = self.delivered(opaque(read_picture(self._moved(drawn, amount * row)), 3), side)
                cells.append(_captioned(cell, f"{number}={amount}"))
        return to_pil(contact_sheet(cells, len(SHOWN)))

    @validated
    def edit(
        self,
        picture: PictureLike,
        *,
        direction: Moves = (),
        label: Label = None,
        seed: int = 0,
        steps: Steps = None,
        backbone: str = DEFAULT_MAPS,
        backbone_weights: FileName = None,
    ) -> Image.Image:
        """A sample, or any picture's projection, moved by `direction={2: 1.5}` in standard deviations."""
        if not direction:
            raise InputError("There is nothing to do. Give a direction, as in {2: 1.5}.")
        found = self.find(picture, Matching(steps, label, backbone, backbone_weights, seed))
        return self.edited(found.drawn, dict(direction))

    def edited(self, drawn: Drawn, moves: Mapping[int, float], truncation: float = 1) -> Image.Image:
        if max(moves, default=1) > self.spec.arch.latent:
            raise InputError(f"--direction must name one from 1 to {self.spec.arch.latent}, as in 2=1.5.")
        offset = (truncation - 1) * (self.style_of(drawn) - self.generator.mean_style)
        if moves:
            rows = self.main_directions()[[number - 1 for number in moves]]
            offset = offset + rows.new_tensor(list(moves.values())) @ rows
        return self._moved(drawn, offset)

    def _moved(self, drawn: Drawn, offset: Tensor) -> Image.Image:
        return self.redraw(drawn.model_copy(update={"style": (self.style_of(drawn) + offset).tolist()}))


def _captioned(cell: Tensor, text: str) -> Tensor:
    """With a white strip above it."""
    strip = Image.new("L", (cell.shape[2], 18), "white")
    ImageDraw.Draw(strip).text((2, 1), text, "black", ImageFont.load_default(14))
    return torch.cat([opaque(read_picture(strip), 3), cell], dim=1)
