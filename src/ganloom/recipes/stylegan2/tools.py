"""`ganloom stylegan2 ...`, and what `sample` and `evaluate` take for a StyleGAN2."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from ganloom.config.settings import Share
from ganloom.hub import DEFAULT_MAPS, DINOV2
from ganloom.tools import declaring
from ganloom.tools.declaring import CLIP, PICTURE, Flag, Request, Tool
from ganloom.tools.fields import Backbone, BackboneWeights, Count, FrameRate, Label, Seed, Strict, Truncation


class Styled(Request):
    truncation: Truncation = 1.0
    label: Label = None
    seed: Seed = 0


class Sample(Styled, declaring.Sample):
    noise: Literal["random", "stored", "none"] = "random"
    """The fine detail. The stored one is the same for all samples."""


class Evaluate(declaring.Evaluate):
    count: Annotated[Count, Field(ge=4)] = 1000
    seed: Seed = 0
    truncation: Truncation = 1.0
    backbone: Backbone = DINOV2
    backbone_weights: BackboneWeights = None
    strict: Strict = False


class Interpolate(Styled):
    """Morph through samples in a loop, as an MP4 or a GIF."""

    stops: Annotated[int, Field(ge=2)] = 6
    """Samples to pass through."""
    frames: int = 120
    """The clip's length."""
    fps: FrameRate = 20


class Mix(Styled):
    """A grid with each row's shape in each column's colours."""

    rows: Annotated[int, Field(ge=1, le=64)] = 4
    """Samples that give the coarse styles."""
    columns: Annotated[int, Field(ge=1, le=64)] = 4
    """Samples that give the fine ones."""
    split: Share = 0.5
    """The rows' share of the layers."""


class Project(Request):
    """Find a picture's latent, and write its rendering with the latent beside it as .npy."""

    picture: Annotated[Any, Flag("PICTURE", positional=True)]
    """The picture to match."""
    steps: PositiveInt = 500
    """Of gradient descent."""
    label: Label = None
    backbone: Backbone = DEFAULT_MAPS
    backbone_weights: BackboneWeights = None
    seed: Seed = 0


INTERPOLATE = Tool(Interpolate, f"{__package__}.applications:interpolate", CLIP)
MIX = Tool(Mix, f"{__package__}.applications:mix", PICTURE)
PROJECT = Tool(Project, f"{__package__}.applications:project", (*PICTURE, ".npy"))
EVALUATE = Tool(Evaluate, f"{__package__}.applications:evaluate")
