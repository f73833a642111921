"""What decides the shape of a StyleGAN2."""

import math

from pydantic import NonNegativeInt, PositiveInt

from ganloom.config.settings import Section


class Layered(Section):
    pose: PositiveInt
    """The length of the pose code, which follows the content code in a style."""
    layers: PositiveInt
    hidden: PositiveInt = 128
    """The width of the encoders and the other dense networks."""
    code_steps: PositiveInt = 12
    """Of the flows that give a content and a pose."""
    cell: PositiveInt
    """Pixels a side that share one value of each layer."""


class Architecture(Section):
    height: PositiveInt
    width: PositiveInt
    channels: PositiveInt
    widths: list[PositiveInt]
    """Feature maps per level, coarsest first. Each level doubles the one before."""
    latent: PositiveInt = 512
    mapping_layers: NonNegativeInt = 8
    classes: NonNegativeInt = 0
    clamp: float | None = None
    """Bounds activations, which keeps float16 in range."""
    codes: NonNegativeInt = 0
    """Fitted latents that samples stay near. With none, latents are normal, as published."""
    encoded: NonNegativeInt = 0
    """The length of an encoder's code, to which a flow takes the first entries of a normal latent."""
    layered: Layered | None = None
    """Set where a layered generator takes the place of StyleGAN2's. Its one width is its number of bases."""
    settling: NonNegativeInt | None = None
    """Set where a dense generator does, whose width is likewise: how often it redraws its own picture."""

    def grid(self, level: int) -> tuple[int, int]:
        """A level's height and width. The finest may exceed the picture, which is cut from it."""
        scale = 2 ** (len(self.widths) - 1)
        return math.ceil(self.height / scale) * 2**level, math.ceil(self.width / scale) * 2**level


def level_widths(longer_side: int, channel_base: int, channel_max: int, channel_min: int = 1) -> list[int]:
    """The coarsest level has 4 to 8 cells along the longer side."""
    count = (longer_side // 4).bit_length()
    return [min(channel_max, max(channel_min, channel_base // (4 * 2**level))) for level in range(count)]
