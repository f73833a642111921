"""The fields that several requests have, each with its help."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from ganloom.tools.declaring import Flag
from ganloom.tools.limits import LARGEST_DELIVERED, MOST_FILES
from ganloom.weights.hub import PACKAGED

FileName = str | Path | None

Seed = Annotated[int, Field(description="The same seed gives the same result.")]
Count = Annotated[int, Field(description="How many samples to score.")]
Strict = Annotated[bool, Field(description="Refuse a file that cannot be used, instead of skipping it.")]
Out = Annotated[Path, Flag("PATH"), Field(description="A folder, or a single result's new name.")]
Variations = Annotated[int, Field(ge=1, le=MOST_FILES, description="Results per input.")]
PictureFormat = Annotated[
    Literal["png", "jpg", "webp", "tif"] | None,
    Field(description="Default: png, or tif for floating-point data."),
]
DeliveredSize = Annotated[
    int | None,
    Field(ge=1, le=LARGEST_DELIVERED, description="The longer side to deliver. Default: as trained."),
    Flag("PX"),
]
FrameRate = Annotated[float, Field(ge=0.1, le=240, description="Frames per second.")]
Truncation = Annotated[float, Field(ge=-2, le=2, description="Below 1 trades variety for quality.")]
Label = Annotated[
    str | None,
    BeforeValidator(lambda name: name if name is None else str(name)),
    Flag("NAME"),
    Field(description="One class, by its folder's name."),
]
Backbone = Annotated[str, Flag("NAME"), Field(description="The timm model that gives features.")]
BackboneWeights = Annotated[
    FileName, Flag("FILE"), Field(description="Its weights, instead of downloading them.")
]
LPIPSHeads = Annotated[FileName, Flag("HEADS", bare=PACKAGED, in_studio=False)]
Device = Annotated[str, Flag("D"), Field(description="auto, cpu, cuda, cuda:N or mps.")]
