"""`ganloom simswap swap`, and what `import` takes for a SimSwap."""

from pathlib import Path
from typing import Annotated, Literal

from ganloom.faces.tools import ImportWithEncoder
from ganloom.recipes.simswap.options import SwapOptions
from ganloom.recipes.simswap.settings import Pixels
from ganloom.tools.declaring import Flag, Tool
from ganloom.tools.fields import Out, Strict


class Import(ImportWithEncoder):
    pixels: Pixels | None = None
    """unit if it is a released model, and imagenet if it is self-trained."""


class Swap(SwapOptions):
    """Give the faces in photos or videos the identity of a source."""

    target: Annotated[Path, Flag("FILE|DIR", role="subject")]
    """A photo, a video, or a folder or zip of them."""
    out: Out
    format: Literal["png", "jpg", "webp", "mp4", "mov", "mkv"] | None = None
    """Default: png, or mp4 for videos."""
    strict: Strict = False


SWAP = Tool(Swap, f"{__package__}.applications:swap")
