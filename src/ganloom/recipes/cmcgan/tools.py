"""`ganloom cmcgan ...`, and what `sample` and `evaluate` take for a CMCGAN."""

from pathlib import Path
from typing import Annotated, Literal

from ganloom.base.errors import InputError
from ganloom.recipes.cmcgan.settings import TranslationCount
from ganloom.tools import declaring
from ganloom.tools.declaring import Flag, Request, Tool
from ganloom.tools.fields import FrameRate, Label, Out, Seed, Strict, Variations

FPS_WITHOUT_VIDEO = "--fps has an effect only on a video. Add --format mp4, or leave --fps out."


class Sample(declaring.Sample):
    label: Label = None


class Evaluate(declaring.Evaluate):
    count: TranslationCount = 1000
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

    def require_possible(self) -> None:
        if "fps" in self.given() and self.format != "mp4" and (self.format or not self.out.suffix):
            raise InputError(FPS_WITHOUT_VIDEO)


class ToSound(Translate):
    """Write a WAV for each picture, and give each video a sound track."""

    inputs: Annotated[Path, Flag("IMAGES", positional=True, role="subject")]
    """A picture, a video, a folder or a zip."""
    spectrogram: bool = False
    """Also write the spectrogram of each picture's sound."""


TO_IMAGE = Tool(ToImage, f"{__package__}.applications:to_image")
TO_SOUND = Tool(ToSound, f"{__package__}.applications:to_sound")
