"""The options that several recipes have, each with its help."""

from typing import Annotated, Literal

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
Mirror = Annotated[bool, Field(description="Also train on left-right mirror images.")]
CacheSize = Annotated[
    NonNegativeInt, Field(description="Keep the set in memory if it fits in this; else stream it.")
]
