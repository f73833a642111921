"""`ganloom vec2face ...`, and what `evaluate` takes for a Vec2Face."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ganloom.config.settings import Share
from ganloom.faces.tools import DetectorFolder, PairList, SecondEncoder
from ganloom.tools import declaring
from ganloom.tools.declaring import Flag, Request, Tool
from ganloom.tools.fields import FileName, Out, PictureFormat, Seed, Strict, Variations

Cosine = Annotated[float, Field(ge=-1, le=1)]


class Evaluate(declaring.Evaluate):
    count: Annotated[int | None, Field(ge=2)] = None
    """How many people to invent. Default: 200, or as many as fit."""
    seed: Seed = 0
    second_encoder: SecondEncoder = None
    recogniser: bool = False
    """Train arcface on synthetic and on real people, and verify real faces with each."""
    dataset: Annotated[FileName, Flag("DIR")] = None
    """A synthetic set, instead of drawing one."""
    pairs: PairList = None
    strict: Strict = False


class Render(Request):
    """Draw the face of each aligned picture or vector."""

    inputs: Annotated[Path, Flag("IMAGES", positional=True, role="subject")]
    """A picture, a folder, a zip, or an .npy of vectors."""
    out: Out
    variations: Variations = 1
    noise: float | None = None
    """At 1, faces vary as one person's photos do. Default: 1 with --variations, otherwise 0."""
    seed: Seed = 0
    format: PictureFormat = None
    strict: Strict = False


class DatasetOptions(Request):
    """What decides a data set's files. It is stored with the set, so that only the same resumes it."""

    identities: PositiveInt
    """How many people to invent."""
    per_identity: PositiveInt
    """Pictures of each."""
    seed: NonNegativeInt = 0
    """The same seed gives the same files."""
    separation: Cosine | None = None
    """The highest cosine between two people, invented or real. Default: from the model's statistics."""
    match: Cosine | None = None
    """Reject a picture with this cosine to a training person. Default: from the model's statistics."""
    noise: NonNegativeFloat = 1
    """How much a person's pictures differ. At 1, as much as real people's do."""
    quality: PositiveFloat | None = None
    """Optimise each person until the encoder's vector of the face is this long, beside a real photo's."""
    yaw: Annotated[float, Field(ge=0, le=90)] | None = None
    """Optimise some pictures until the head is turned by this many degrees. Needs the detector."""
    yaw_share: Share = 0.2
    """The share of each person's pictures that are."""
    detector: DetectorFolder = None
    tries: PositiveInt = 30
    """The most steps of optimisation, and the most new draws of a rejected picture."""
    format: Literal["png", "jpg"] = "png"
    """The pictures' file type."""


class Dataset(DatasetOptions):
    """Write a folder for each of many invented people."""

    out: Annotated[Path, Flag("DIR")]
    """A new or empty folder, or one that the same command has begun."""
    processes: PositiveInt = 1
    """One per core or GPU. The files are the same."""
    attributes: Annotated[Sequence[Any], Flag(python_only=True)] = ()
    """Goals of your own, as `FaceAttribute`s."""


RENDER = Tool(Render, f"{__package__}.applications:render")
DATASET = Tool(Dataset, f"{__package__}.applications:dataset")
EVALUATE = Tool(Evaluate, f"{__package__}.evaluation:evaluate")
