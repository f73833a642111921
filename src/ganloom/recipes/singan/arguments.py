"""The ranges and defaults that a SinGAN's methods share with their commands. This imports no torch."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from ganloom.base.errors import InputError
from ganloom.tools.limits import LONGEST_SIDE, MOST_FRAMES

MOST_PIXELS = 2**27  # of one output; about 10 GB while it is drawn
LAST_LEVEL = 1000  # of any model
HARMONIZE_STRENGTH, EDIT_STRENGTH, PAINT_STRENGTH = 0.4, 0.6, 1.0

Tiling: TypeAlias = Literal["both", "x", "y"]
StartLevel = Annotated[int, Field(ge=0, le=LAST_LEVEL)]
InjectionLevel = Annotated[int | None, Field(ge=1, le=LAST_LEVEL)]
Colours = Annotated[int, Field(ge=0, le=256)]
Amount = Annotated[float, Field(ge=0, le=10)]
Margin = Annotated[int, Field(ge=0, le=LONGEST_SIDE)]
Factor = Annotated[float, Field(gt=1, le=16)]
Frames = Annotated[int, Field(ge=2, le=MOST_FRAMES)]
Smoothness = Annotated[float, Field(ge=0, le=0.99)]
SampleCount = Annotated[int, Field(ge=2, le=20_000)]


def require_blending(mask: object, blend: bool) -> None:
    if mask is not None and not blend:
        raise InputError("A mask has no effect without blending. Leave out one of the two.")


def require_margin(*margins: int) -> None:
    if not any(margins):
        raise InputError("There is nothing to add. Give --left, --right, --top or --bottom, in pixels.")


def require_original(original: object, names_backbone: bool) -> None:
    if original is None and names_backbone:
        raise InputError("--backbone is for scores, which need --original. Add that, or leave it out.")
