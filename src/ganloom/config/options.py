"""The options that several recipes have, each with its help."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ganloom.config.settings import Decay

LearningRate = Annotated[PositiveFloat, Field(description="Adam's learning rate.")]
MuonRate = Annotated[
    NonNegativeFloat, Field(description="Muon's, for weight matrices. At 0, Adam trains those too.")
]
Schedule = Annotated[
    Literal["constant", "linear"], Field(description="linear ends with a decay of the rate.")
]
Averaging = Annotated[
    Decay, Field(description="The decay of the average that becomes the model. 0 has none.")
]
ExampleCount = Annotated[PositiveInt, Field(description="Examples to show, when no length is given.")]
Aspect = Annotated[
    Annotated[float, Field(ge=1 / 64, le=64)] | None,
    Field(description="Width over height, to crop to. Default: the set's own if it has one, otherwise 1."),
]
ValueRange = Annotated[
    tuple[float, float] | None,
    BeforeValidator(lambda ends: ends.split(",") if isinstance(ends, str) else ends),
    Field(
        description="LOW,HIGH: pictures of more than 8 bits get a scale that spans at least this. "
        "Default: their own range, and that of --init-from."
    ),
]
PixelArt = Annotated[
    bool | None,
    Field(
        description="Resize only by whole factors, and give results the set's palette and hard edges. "
        "Default: if the files look like pixel art. --size then defaults to its own grid."
    ),
]
Mirror = Annotated[bool, Field(description="Also train on left-right mirror images.")]
CacheSize = Annotated[
    NonNegativeInt, Field(description="Keep the set in memory if it fits in this; else stream it.")
]


def _tile(given: Any) -> str | None:
    if given is None:
        return None
    sides = re.fullmatch(r"\s*0*([1-9][0-9]*)\s*(?:[xX×*,]\s*0*([1-9][0-9]*)\s*)?", str(given).strip("()[]"))
    if not sides:
        raise ValueError(f"the tile is {given}, but must be a width and a height, such as 32x32")
    return f"{sides[1]}x{sides[2] or sides[1]}"


def _spacing(given: Any) -> str | None:
    if given is None:
        return None
    if not (sides := re.fullmatch(r"\s*([0-9]+)\s*(?:[xX×,]\s*([0-9]+)\s*)?", str(given).strip("()[]"))):
        raise ValueError(f"a sheet's margin or gap is {given}, but must be pixels, such as 2 or 2x0")
    return f"{sides[1]}x{sides[2] or sides[1]}"


Spacing = Annotated[str | None, BeforeValidator(_spacing)]
Tile = Annotated[str | None, BeforeValidator(_tile)]
