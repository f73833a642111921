"""`ganloom faces ...`, and the fields that the face recipes' requests share."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from ganloom.faces.settings import Template
from ganloom.tools.declaring import Flag, Request, Tool, Toolbox
from ganloom.tools.fields import Device, FileName, Strict
from ganloom.tools.limits import LONGEST_SIDE

CONSENT = "This is for research, and everyone whose face it uses has agreed to that."

DetectorFolder = Annotated[
    FileName,
    Flag("PATH"),
    Field(
        description="YuNet's .onnx, InsightFace's det_10g.onnx or MTCNN's folder. "
        "Default: $GANLOOM_DETECTOR, or else that of `ganloom faces setup`."
    ),
]
SecondEncoder = Annotated[
    FileName,
    Flag("PATH"),
    Field(
        description="An encoder that training never saw, or none. Default: train one, which takes minutes."
    ),
]
Unseen = Annotated[
    FileName, Flag("DATA"), Field(description="Strangers' photos, to score instead of the held-out people's.")
]
PairList = Annotated[
    FileName, Flag("FILE"), Field(description="An LFW-style list of pairs among the pictures of --data.")
]


class ImportWithEncoder(Request):
    identity_encoder: Annotated[FileName, Flag("PATH")] = None
    """The encoder that it was trained with."""


class Finding(Request):
    detector: DetectorFolder = None
    all_faces: bool = False
    """Every face, and not only the main one."""
    smallest_face: Annotated[int | None, Field(ge=1, le=LONGEST_SIDE), Flag("PX")] = None
    """Default: a twentieth of the photo."""


class Align(Finding):
    """Crop and align each photo's face."""

    photos: Annotated[Path, Flag("PHOTOS", positional=True, role="subject")]
    """A photo, a folder or a zip. Sub-folders are kept."""
    out: Annotated[Path, Flag("DIR")]
    """A new or empty folder."""
    size: Annotated[int, Field(ge=16, le=2048), Flag("PX")] = 112
    """The crops' side."""
    template: Template = "arcface"
    """Where the landmarks go."""
    strict: Strict = False
    device: Device = "auto"


class Setup(Request):
    """Get a detector and an identity encoder, which the face commands then use without flags."""

    detector: Annotated[FileName, Flag("PATH")] = None
    """Keep this one, or none. Default: the one that is set up already, or else download YuNet."""
    identity_encoder: Annotated[FileName, Flag("PATH")] = None
    """Keep this one, or none. Default: the one that is set up already, or else download SFace."""


SETUP = Tool(Setup, "ganloom.faces.setting_up:setup", needs_model=False)
ALIGN = Tool(Align, "ganloom.faces.detecting.align_photos:align", needs_model=False)
FACES = Toolbox(
    name="faces",
    summary="get models and prepare photos for the face methods",
    tools=[SETUP, ALIGN],
    consent=CONSENT,
)
