"""What scoring a set of pictures takes, whether a model draws them or a folder holds them."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ganloom.tools.declaring import Evaluate, Flag
from ganloom.tools.fields import Backbone, BackboneWeights, Count, Strict
from ganloom.weights.hub import DINOV2


class ScorePictures(Evaluate):
    unseen: Annotated[Any, Flag("DATA")] = None
    """Pictures that were not trained on, to score against. Default: those that were held out."""
    count: Annotated[Count, Field(ge=4, le=500_000)] = 1000
    backbone: Backbone = DINOV2
    backbone_weights: BackboneWeights = None
    strict: Strict = False
    sheet: Annotated[Path | None, Flag("FILE", in_studio=False)] = None
    """Write the samples that come nearest to training pictures, each beside its own. A run keeps one."""
