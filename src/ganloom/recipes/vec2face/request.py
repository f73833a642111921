"""What a data set is asked to be. It is stored with the set, so that only the same request resumes it."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ganloom.config.resolve import validate
from ganloom.config.settings import Section, Share
from ganloom.errors import InputError

if TYPE_CHECKING:
    from ganloom.recipes.vec2face.model import Vec2Face

Cosine = Annotated[float, Field(ge=-1, le=1)]


class Request(Section):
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
    detector: str | None = None
    """The folder of MTCNN's weights."""
    tries: PositiveInt = 30
    """The most steps of optimisation, and the most new draws of a rejected picture."""
    format: Literal["png", "jpg"] = "png"
    """The pictures' file type."""

    @classmethod
    def of(cls, model: "Vec2Face", **options: Any) -> "Request":
        options = {name: value for name, value in options.items() if value is not None}
        for name in options.keys() & {"yaw_share", "detector"} if "yaw" not in options else ():
            raise InputError(f"Option {name} has an effect only with --yaw. Leave it out.")
        if "detector" in options:
            options["detector"] = str(options["detector"])
        thresholds = {name: round(float(getattr(model.space, name)), 4) for name in ("separation", "match")}
        return validate(cls, thresholds | options, {})
