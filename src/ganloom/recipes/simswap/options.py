"""What decides a swap and a score. The model checks its keywords with these, and the commands their flags."""

from typing import Annotated, Any

from pydantic import Field

from ganloom.faces.tools import DetectorFolder, Finding, SecondEncoder, Unseen
from ganloom.tools import declaring
from ganloom.tools.declaring import Flag
from ganloom.tools.fields import Count, Seed, Strict


class Evaluate(declaring.Evaluate):
    unseen: Unseen = None
    count: Annotated[Count, Field(ge=1, le=100_000)] = 1000
    seed: Seed = 0
    second_encoder: SecondEncoder = None
    detector: DetectorFolder = None
    strict: Strict = False


class SwapOptions(Finding):
    source: Annotated[Any, Flag("FILE", repeats=True)]
    """A photo of the identity."""
    aligned: bool = False
    """All are face crops already, so no detector is needed."""
    person: Annotated[Any, Flag("FILE", repeats=True)] = ()
    """Swap only whom this shows. Repeat it, each with a --source."""
    match: Annotated[float | None, Field(ge=-1, le=1), Flag("COS")] = None
    """The least cosine similarity of a face to --person."""
    label_crops: Annotated[bool, Flag(always_in_studio=True)] = False
    """With --aligned, also put the visible label on the crops."""
    visible_label: Annotated[bool, Flag(name="--no-label", in_studio=False)] = True
    """Without the label, a result is marked only in its metadata."""
