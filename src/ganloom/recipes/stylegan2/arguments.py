"""The ranges that a StyleGAN2's Python methods share with their commands. This imports no torch."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt

from ganloom.base.errors import InputError
from ganloom.tools.limits import MOST_FILES, MOST_STEPS

USUAL_FRAMES = 120

Steps = Annotated[int | None, Field(ge=1, le=MOST_STEPS)]
GridSide = Annotated[int, Field(ge=1, le=64)]
FileCount = Annotated[int, Field(ge=1, le=MOST_FILES)]
DirectionCount = Annotated[int, Field(ge=1, le=64)]


def _pairs(given: Any) -> list[tuple[Any, ...]]:
    """From a dict, from pairs, or from texts such as 2=1.5."""
    listed = (
        given.items() if isinstance(given, Mapping) else given if isinstance(given, list | tuple) else [given]
    )
    pairs = [
        one if isinstance(one, tuple) else tuple(str(one).replace("−", "-").split("=")) for one in listed
    ]
    if any(len(pair) != 2 or str(pair[0]).strip() == "0" for pair in pairs) or len(
        {str(pair[0]).strip() for pair in pairs}
    ) < len(pairs):
        raise ValueError(
            "write --direction as a number from 1 and an amount, such as 2=1.5, and name each only once"
        )
    return pairs


Moves = Annotated[
    Sequence[tuple[PositiveInt, Annotated[float, Field(ge=-100, le=100)]]], BeforeValidator(_pairs)
]


def require_frame_for_each_stop(frames: int, stops: int) -> None:
    if frames < stops:
        raise InputError(
            f"frames is {frames}, but must be at least {stops}, one for each stop. "
            "Make the film longer, or give fewer stops."
        )
