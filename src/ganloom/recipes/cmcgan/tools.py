"""`ganloom cmcgan ...`, and what `sample` and `evaluate` take for a CMCGAN."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from ganloom.tools import declaring
from ganloom.tools.declaring import Flag, Request, Tool
from ganloom.tools.fields import Count, FrameRate, Label, Out, Seed, Strict, Variations


class Sample(declaring.Sample):
    label: Label = None


class Evaluate(declaring.Evaluate):
    count: Annotated[Count, Field(ge=2)] = 1000
    seed: Seed = 0
    strict: Strict = False


class Translate(Request):
    out: Out
    variations: Variations = 1
    label: Label = None
    seed: Seed = 0
    strict: Strict = False


class ToImage(Translate):
    """Write a picture for each sound, or a video with that sound."""

    inputs: Annotated[Path, Flag("SOUNDS", positional=True, role="subject")]
    """A file, a folder or a zip."""
    format: Literal["png", "jpg", "webp", "mp4"] | None = None
    """Default: png, of a sound's loudest part. mp4 follows the whole sound."""
    fps: FrameRate = 10


class ToSound(Translate):
    """Write a WAV for each picture, and give each video a sound track."""

    inputs: Annotated[Path, Flag("IMAGES", positional=True, role="subject")]
    """A picture, a video, a folder or a zip."""
    spectrogram: bool = False
    """Also write the spectrogram of each picture's sound."""


TO_IMAGE = Tool(ToImage, f"{__package__}.applications:to_image")
TO_SOUND = Tool(ToSound, f"{__package__}.applications:to_sound")
EVALUATE = Tool(Evaluate, f"{__package__}.evaluation:evaluate")
