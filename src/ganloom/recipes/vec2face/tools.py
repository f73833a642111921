"""`ganloom vec2face ...`, and what `evaluate` takes for a Vec2Face."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt

from ganloom.base.errors import InputError
from ganloom.config.settings import Share
from ganloom.faces.tools import DetectorFolder, PairList, SecondEncoder
from ganloom.tools import declaring
from ganloom.tools.declaring import Flag, Request, Tool
from ganloom.tools.fields import FileName, Out, PictureFormat, Seed, Strict, Variations
from ganloom.tools.limits import require_at_most

MOST_PICTURES = 1_000_000_000  # in a data set

Cosine = Annotated[float | None, Field(ge=-1, le=1)]


class Evaluate(declaring.Evaluate):
    count: Annotated[int | None, Field(ge=2, le=100_000)] = None
    """How many people to invent. Default: 200, or as many as fit."""
    seed: Seed = 0
    second_encoder: SecondEncoder = None
    recogniser: bool = False
    """Train arcface on synthetic and on real people, and verify real faces with each."""
    dataset: Annotated[FileName, Flag("DIR")] = None
    """A synthetic set, instead of drawing one."""
    pairs: PairList = None
    strict: Strict = False

    def require_possible(self) -> None:
        if self.dataset and self.count is not None:
            raise InputError("--count has an effect only without --dataset. Leave it out.")
        if self.pairs and not self.recogniser:
            raise InputError("--pairs has an effect only with --recogniser. Add that, or leave it out.")


class Render(Request):
    """Draw the face of each aligned picture or vector."""

    inputs: Annotated[Path, Flag("IMAGES", positional=True, role="subject")]
    """A picture, a folder, a zip, or an .npy of vectors."""
    out: Out
    variations: Variations = 1
    noise: Annotated[float | None, Field(ge=0, le=1000)] = None
    """At 1, faces vary as one person's photos do. Default: 1 with --variations, otherwise 0."""
    seed: Seed = 0
    format: PictureFormat = None
    strict: Strict = False


class DatasetOptions(Request):
    """What decides a data set's files. It is stored with the set, so that only the same resumes it."""

    identities: Annotated[int, Field(ge=1, le=10_000_000)]
    """How many people to invent."""
    per_identity: Annotated[int, Field(ge=1, le=20_000)]
    """Pictures of each."""
    seed: NonNegativeInt = 0
    """The same seed gives the same files."""
    separation: Cosine = None
    """The highest cosine between two people, invented or real. Default: from the model's statistics."""
    match: Cosine = None
    """Reject a picture with this cosine to a training person. Default: from the model's statistics."""
    noise: Annotated[float, Field(ge=0, le=1000)] = 1
    """How much a person's pictures differ. At 1, as much as real people's do."""
    quality: Annotated[float | None, Field(gt=0, le=1000)] = None
    """Optimise each person until the encoder's vector of the face is this long, beside a real photo's."""
    yaw: Annotated[float | None, Field(ge=0, le=90)] = None
    """Optimise some pictures until the head is turned by this many degrees. Needs the detector."""
    yaw_share: Share = 0.2
    """The share of each person's pictures that are."""
    detector: DetectorFolder = None
    tries: Annotated[int, Field(ge=1, le=100_000)] = 30
    """The most steps of optimisation, and the most new draws of a rejected picture."""
    format: Literal["png", "jpg"] = "png"
    """The pictures' file type."""


class Dataset(DatasetOptions):
    """Write a folder for each of many invented people."""

    out: Annotated[Path, Flag("DIR")]
    """A new or empty folder, or one that the same command has begun."""
    processes: Annotated[int, Field(ge=1, le=512)] = 1
    """One per core or GPU. The files are the same."""
    attributes: Annotated[Sequence[Any], Flag(python_only=True)] = ()
    """Goals of your own, as `FaceAttribute`s."""

    def require_possible(self) -> None:
        pictures, asked = self.identities * self.per_identity, "--identities and --per-identity"
        require_at_most(pictures, MOST_PICTURES, "pictures", asked, "Lower one of them.")
        for name in ("yaw_share", "detector") if self.yaw is None else ():
            if self.given().get(name) is not None:
                raise InputError(f"Option {name} has an effect only with --yaw. Leave it out.")


RENDER = Tool(Render, f"{__package__}.applications:render")
DATASET = Tool(Dataset, f"{__package__}.applications:dataset", resumes_itself=True)
EVALUATE = Tool(Evaluate, f"{__package__}.evaluation:evaluate")
