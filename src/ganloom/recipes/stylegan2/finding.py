"""Finding a picture among a StyleGAN2's: by the record in its file, or by projection."""

from contextlib import suppress
from typing import Literal, NamedTuple

import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import class_number
from ganloom.base.version import FORMAT_VERSION
from ganloom.data.pictures import fitted
from ganloom.losses.lpips import LPIPS
from ganloom.media.pictures import (
    PictureLike,
    read_picture,
    record_of,
)
from ganloom.nets.backbones import optional_maps
from ganloom.recipes.stylegan2 import projection
from ganloom.recipes.stylegan2.arguments import (
    Steps,
)
from ganloom.recipes.stylegan2.drawing import Drawing
from ganloom.recipes.stylegan2.spec import Drawn
from ganloom.recipes.stylegan2.tools import Edit, Interpolate, Vary
from ganloom.tools.fields import FileName, Label
from ganloom.tools.keywords import validated
from ganloom.weights.hub import DEFAULT_MAPS

CANDIDATES = 2048  # random styles: their mean starts a projection, and variations move towards them
EDITED = 0.08  # a mean difference in −1..1, above what saving and resizing do


class Matching(NamedTuple):
    """How to project, as `project` takes it."""

    steps: int | None = None
    label: str | None = None
    backbone: str = DEFAULT_MAPS
    backbone_weights: FileName = None
    seed: int = 0
    lpips: FileName = None

    @classmethod
    def of(cls, request: Edit | Interpolate | Vary) -> "Matching":
        return cls(request.steps, request.label, request.backbone, request.backbone_weights, request.seed)


class Found(NamedTuple):
    drawn: Drawn
    how: Literal["recorded", "followed", "projected"]

    def notes(self, name: str = "It") -> list[str]:
        return {
            "recorded": [],
            "followed": [f"{name} is a sample of earlier weights, so its latent was adjusted to these."],
            "projected": [f"{name} is not a sample of these weights, so it was projected first."],
        }[self.how]


class Finding(Drawing):
    def find(self, picture: PictureLike, matching: Matching) -> Found:
        """A sample's record is believed only if it still gives the picture: an editor may have kept it."""
        if matching.label is not None:
            class_number(matching.label, self.spec.class_names)
        recorded, target = self._record_of(picture), self.as_target(picture)
        if recorded and recorded.model == self.checksum() and self._error(recorded, target) < EDITED:
            return Found(recorded, "recorded")
        return self._projected(target, matching, recorded)

    def _record_of(self, picture: PictureLike) -> Drawn | None:
        """None unless this model can draw by it."""
        with suppress(ValueError, RuntimeError, OSError):
            drawn = Drawn.model_validate({**record_of(picture), "format_version": FORMAT_VERSION})
            self.inputs_of(drawn)
            return drawn
        return None

    def _error(self, drawn: Drawn, target: Tensor) -> float:
        return float((self.as_target(self.redraw(drawn)) - target)[:3].abs().mean())

    def style_of(self, drawn: Drawn) -> Tensor:
        """Its w."""
        return self.inputs_of(drawn)[0][0, 0]

    @validated
    def project(
        self,
        picture: PictureLike,
        *,
        steps: Steps = None,
        label: Label = None,
        backbone: str = DEFAULT_MAPS,
        backbone_weights: FileName = None,
        lpips: FileName = None,
        seed: int = 0,
    ) -> tuple[Image.Image, Tensor]:
        """The generator's nearest picture to `picture`, and its style w, which `render` draws again.

        It compares pixels and the features of the timm model `backbone`, or with "none" pixels only.
        With `lpips`, the file of its heads or "package", it minimises LPIPS, and the weights are VGG-16's.
        """
        matching = Matching(steps, label, backbone, backbone_weights, seed, lpips)
        drawn = self._projected(self.as_target(picture), matching, None).drawn
        return self.redraw(drawn), torch.tensor(drawn.style, dtype=torch.float32)

    def _projected(self, target: Tensor, matching: Matching, earlier: Drawn | None) -> Found:
        """It starts from what the picture's `earlier` record gives now, if that is the nearest start."""
        (steps, label, backbone, weights, seed, lpips), arch = matching, self.spec.arch
        if lpips:
            distance = projection.by_lpips(target, LPIPS(lpips, weights).to(self.device))
        else:
            distance = projection.pixels_and_features(
                target, optional_maps(backbone, weights, 3, self.device)
            )
        rng = generator_for(seed, "project")
        with torch.no_grad():
            examples = self.styles(rng, CANDIDATES, 1.0, label)[:, 0]
            guess = self._encoded(target, label) if arch.encoded else examples.mean(0)
        start = Drawn(model=self.checksum(), label=label, noise="stored", style=guess.tolist())
        follows = earlier is not None and self._error(earlier, target) < self._error(start, target)
        if earlier and follows:
            start = earlier.model_copy(update={"model": start.model})
        steps = steps or (projection.STEPS_FROM_NEARBY if arch.encoded or follows else projection.STEPS)
        spread = 0 * guess if follows else examples.std(0)  # no need to leave a poor start
        style = projection.project(self.generator, distance, self.style_of(start), spread, steps, rng)
        ended = start.model_copy(update={"style": style.tolist()})
        if follows:
            return Found(min(ended, start, key=lambda drawn: self._error(drawn, target)), "followed")
        return Found(ended, "projected")

    def as_target(self, picture: PictureLike) -> Tensor:
        """In the form of the generator's pictures."""
        arch, given = self.spec.arch, read_picture(picture, self.value_scale)
        # A small sprite is not enlarged, and a sample that was delivered large is thinned again.
        sprite_side = max(arch.height, arch.width) if self.spec.palette else 0
        return fitted(given, (arch.channels, arch.height, arch.width), sprite_side).to(self.device)

    def _encoded(self, picture: Tensor, label: str | None) -> Tensor:
        """The encoder's w. Without a label, that of the class which draws the picture best."""
        generator, arch = self.generator, self.spec.arch
        classes = [class_number(label, self.spec.class_names)] if label else range(max(1, arch.classes))
        styles = [generator.encode(picture[None], torch.tensor([n], device=self.device)) for n in classes]
        return min(styles, key=lambda w: (generator(w, generator.stored_noise) - picture).abs().mean())[0, 0]

    def render(self, style: Tensor | ArrayLike) -> Image.Image:
        """The picture of a style w, with the stored noise."""
        style = torch.as_tensor(style, dtype=torch.float32, device=self.device)
        return self.as_image(self.picture_of(style.expand(self.generator.num_styles, -1)))
