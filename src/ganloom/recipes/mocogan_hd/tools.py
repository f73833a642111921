"""`ganloom mocogan-hd animate`, and what `sample`, `evaluate` and `import` take for a MoCoGAN-HD."""

from typing import Annotated

from pydantic import Field

from ganloom.recipes.mocogan_hd.lengths import ClipCount, FrameCount, FramesBetween, require_playable
from ganloom.recipes.stylegan2 import tools as stylegan2
from ganloom.tools import declaring
from ganloom.tools.declaring import CLIP, Arranging, Flag, Request, Tool
from ganloom.tools.fields import Backbone, BackboneWeights, DeliveredSize, FileName, Seed, Strict
from ganloom.weights.hub import DEFAULT_MAPS


class Playing(Arranging):
    frames: FrameCount = None
    """A clip's length. Default: as trained."""
    interpolate: Annotated[FramesBetween, Flag(bare=1)] = 0
    """Add this many frames between each two."""
    loop: bool = False
    """End where it began, so that it repeats without a jump."""

    def require_possible(self) -> None:
        super().require_possible()
        if self.frames:
            require_playable(self.frames, self.interpolate, self.loop)


class Animate(Playing, stylegan2.OfPicture):
    """Set a picture in motion."""

    like: Annotated[FileName, Flag("CLIP")] = None
    """Take the motion from this video or folder of frames. Its length is then the default."""
    backbone: str | None = None  # type: ignore[assignment]
    """The timm model whose features are matched too, or none. Default: none for the method layers."""


class Sample(Playing, stylegan2.Drawing):
    size: DeliveredSize = None
    content: int | None = None
    """Give every clip the content of this sample."""
    motion: int | None = None
    """Give every clip the motion of this sample."""


class Evaluate(declaring.Evaluate):
    count: ClipCount = 128
    seed: Seed = 0
    backbone: Backbone = DEFAULT_MAPS
    backbone_weights: BackboneWeights = None
    strict: Strict = False


class Import(Request):
    image_generator: Annotated[FileName, Flag("FILE")] = None
    """The StyleGAN2. Default: the one in PATH, which is the motion weights or their folder."""
    pca: Annotated[FileName, Flag("DIR")] = None
    """The folder of pca_comp.npy. Default: the one in PATH."""
    step_size: Annotated[float, Field(le=1000)] = 0.2
    """As it was trained with."""


SAMPLE = Tool(Sample, f"{__package__}.sampling:sample")
ANIMATE = Tool(Animate, f"{__package__}.applications:animate", CLIP)
