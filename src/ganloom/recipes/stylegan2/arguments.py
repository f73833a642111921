"""The ranges that a StyleGAN2's Python methods share with their commands. This imports no torch."""

from typing import Annotated

from pydantic import Field

from ganloom.base.errors import InputError
from ganloom.tools.limits import MOST_FILES, MOST_FRAMES, MOST_STEPS

Steps = Annotated[int | None, Field(ge=1, le=MOST_STEPS)]
Frames = Annotated[int, Field(ge=2, le=MOST_FRAMES)]
GridSide = Annotated[int, Field(ge=1, le=64)]
FileCount = Annotated[int, Field(ge=1, le=MOST_FILES)]


def require_frame_for_each_stop(frames: int, stops: int) -> None:
    if frames < stops:
        raise InputError(
            f"frames is {frames}, but must be at least {stops}, one for each stop. "
            "Raise --frames, or lower --stops."
        )
