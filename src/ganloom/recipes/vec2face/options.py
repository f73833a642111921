"""What decides samples, a data set and a score. These check the model's keywords and the commands' flags."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from ganloom.base.errors import InputError
from ganloom.config.settings import Share
from ganloom.faces.tools import DetectorFolder, PairList, SecondEncoder, Unseen
from ganloom.tools import declaring
from ganloom.tools.declaring import Flag, Request
from ganloom.tools.fields import FileName, LPIPSHeads, Seed, Strict
from ganloom.tools.limits import require_at_most

MOST_PICTURES = 1_000_000_000  # in a data set
MOST_PROCESSES = 512

Cosine = Annotated[float | None, Field(ge=-1, le=1)]


class Checking(Request):
    run: Annotated[FileName, Flag("RUN")] = None
    """For a model file on its own: its run, which has the training people's vectors."""
    unchecked: bool = False
    """Do not check the faces against the training people, so that some may be theirs."""

    def require_possible(self) -> None:
        if self.run and self.unchecked:
            raise InputError("--run has an effect only without --unchecked. Leave one of them out.")


class Sample(Checking, declaring.Sample):
    """Write the faces of invented people."""


class Evaluate(declaring.Evaluate):
    unseen: Unseen = None
    count: Annotated[int | None, Field(ge=2, le=100_000)] = None
    """How many people to invent. Default: 200, or as many as fit."""
    seed: Seed = 0
    second_encoder: SecondEncoder = None
    recogniser: bool = False
    """Train arcface on synthetic and on real people, and verify real faces with each."""
    dataset: Annotated[FileName, Flag("DIR")] = None
    """A synthetic set, instead of drawing one."""
    pairs: PairList = None
    lpips: LPIPSHeads = None
    """Also score LPIPS, on VGG-16 (550 MB). Its heads are the lpips extra's, or this file's."""
    strict: Strict = False

    def require_possible(self) -> None:
        if self.dataset and self.count is not None:
            raise InputError("--count has an effect only without --dataset. Leave it out.")
        if self.pairs and not self.recogniser:
            raise InputError("--pairs has an effect only with --recogniser. Add that, or leave it out.")


class DatasetOptions(Checking):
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

    def require_possible(self) -> None:
        super().require_possible()
        if self.unchecked and self.match is not None:
            raise InputError("--match has an effect only without --unchecked. Leave it out.")
        pictures, asked = self.identities * self.per_identity, "--identities and --per-identity"
        require_at_most(pictures, MOST_PICTURES, "pictures", asked, "Lower one of them.")
        for name in ("yaw_share", "detector") if self.yaw is None else ():
            if self.given().get(name) is not None:
                raise InputError(f"Option {name} has an effect only with --yaw. Leave it out.")
