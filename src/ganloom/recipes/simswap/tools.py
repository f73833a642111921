"""`ganloom simswap swap`, and what `evaluate` and `import` take for a SimSwap."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from ganloom.faces.tools import DetectorFolder, Finding, ImportWithEncoder, SecondEncoder
from ganloom.recipes.simswap.settings import Pixels
from ganloom.tools import declaring
from ganloom.tools.declaring import Flag, Tool
from ganloom.tools.fields import Count, Out, Seed, Strict


class Evaluate(declaring.Evaluate):
    count: Annotated[Count, Field(ge=1, le=100_000)] = 1000
    seed: Seed = 0
    second_encoder: SecondEncoder = None
    detector: DetectorFolder = None
    strict: Strict = False


class Import(ImportWithEncoder):
    pixels: Pixels | None = None
    """unit if it is a released model, and imagenet if it is self-trained."""


class SwapOptions(Finding):
    source: Annotated[Any, Flag("FILE", repeats=True)]
    """A photo of the identity."""
    aligned: bool = False
    """All are face crops already, so no detector is needed."""
    person: Annotated[Any, Flag("FILE", repeats=True)] = ()
    """Swap only whom this shows. Repeat it, each with a --source."""
    match: Annotated[float | None, Field(ge=-1, le=1), Flag("COS")] = None
    """The least cosine similarity of a face to --person."""
    visible_label: Annotated[bool, Flag(name="--no-label", in_studio=False)] = True
    """Without the label, a result is marked only in its metadata."""


class Swap(SwapOptions):
    """Give the faces in photos or videos the identity of a source."""

    target: Annotated[Path, Flag("FILE|DIR", role="subject")]
    """A photo, a video, or a folder or zip of them."""
    out: Out
    format: Literal["png", "jpg", "webp", "mp4", "mov", "mkv"] | None = None
    """Default: png, or mp4 for videos."""
    strict: Strict = False


SWAP = Tool(Swap, f"{__package__}.applications:swap")
EVALUATE = Tool(Evaluate, f"{__package__}.evaluation:evaluate")
