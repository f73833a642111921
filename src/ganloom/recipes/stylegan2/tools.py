"""`ganloom stylegan2 ...`, and what `sample` and `evaluate` take for a StyleGAN2."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ganloom.base.errors import InputError
from ganloom.config.settings import Share
from ganloom.recipes.stylegan2.arguments import (
    USUAL_FRAMES,
    DirectionCount,
    FileCount,
    GridSide,
    Moves,
    Steps,
    require_frame_for_each_stop,
)
from ganloom.tools import declaring
from ganloom.tools.declaring import CLIP, PICTURE, Explorer, FilmRequest, Flag, Request, Tool
from ganloom.tools.fields import (
    Backbone,
    BackboneWeights,
    DeliveredSize,
    FrameRate,
    Label,
    LPIPSHeads,
    PictureFormat,
    Seed,
    Truncation,
)
from ganloom.tools.limits import MOST_FRAMES
from ganloom.tools.picture_requests import ScorePictures
from ganloom.weights.hub import DEFAULT_MAPS


def _as_list(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


class Styled(Request):
    truncation: Truncation = 1.0
    label: Label = None
    seed: Seed = 0


class Drawing(Styled, declaring.Sample):
    noise: Literal["random", "stored", "none"] = "random"
    """The fine detail. The stored one is the same for all samples."""


class Sample(Drawing):
    size: DeliveredSize = None
    atlas: bool = False
    """Write one sprite sheet without padding, and its JSON."""
    by_class: bool = False
    """Share the samples among the classes, by default 16 each, in folders that metadata.csv lists."""
    keep_copies: bool = False
    """Do not redraw samples that are copies or plain blends of training pictures, as a run otherwise does."""
    drop_copies: bool = False
    """Redraw them also with a bare model and --data, or with a model that holds its pictures."""
    data: Annotated[Path | None, Flag("DATA")] = None
    """The training pictures to check samples against, if they are not where the run found them."""

    def require_possible(self) -> None:
        if self.grid + self.atlas + self.by_class > 1:
            raise InputError("--grid, --atlas and --by-class each arrange the samples. Give only one.")
        if self.keep_copies and self.drop_copies:
            raise InputError("--keep-copies and --drop-copies contradict each other. Give only one.")
        if self.data and self.keep_copies and not self.by_class:
            raise InputError("With --keep-copies, --data has an effect only with --by-class. Leave it out.")


class Evaluate(ScorePictures):
    seed: Seed = 0
    truncation: Truncation = 1.0
    utility: bool = False
    """Train a classifier on real pictures, on samples and on both, and test each on unseen real ones."""
    lpips: LPIPSHeads = None
    """Also score LPIPS, on VGG-16 (550 MB). Its heads are the lpips extra's, or this file's."""


class MayProject(Request):
    """For a tool that projects any picture which is not one of the model's samples."""

    steps: Steps = None
    """Of a projection. Default: 24 from where the model's encoder points, or 500 if it has none."""
    backbone: Backbone = DEFAULT_MAPS
    backbone_weights: BackboneWeights = None


class Interpolate(FilmRequest, MayProject, Styled):
    """Morph through samples in a loop, as an MP4 or a GIF."""

    through: Annotated[
        list[Any],
        BeforeValidator(_as_list),
        Flag("SAMPLE", repeats=True, takes_several=True, is_prominent=True),
    ] = []  # noqa: RUF012
    """Favourites or any pictures to pass through in this order, or a folder of them."""
    stops: Annotated[int | None, Field(ge=2, le=MOST_FRAMES)] = None
    """Instead, how many samples to pass through. Default: 6, or one for every 4 seconds of music."""
    seconds: Annotated[float | None, Field(gt=0, le=MOST_FRAMES / 240), Flag(is_prominent=True)] = None
    """The film's length."""
    frames: Annotated[int | None, Field(ge=2, le=MOST_FRAMES)] = None
    """Instead, its frames. Default: 120."""
    fps: FrameRate = 20
    size: DeliveredSize = None

    @property
    def length(self) -> int | None:
        return max(1, round(self.seconds * self.fps)) if self.seconds else self.frames

    def require_possible(self) -> None:
        super().require_possible()
        if sum(value is not None for value in (self.seconds, self.frames, self.music)) > 1:
            raise InputError("--seconds, --frames and --music each set the film's length. Give only one.")
        idle = ("stops", "truncation") if self.through else MayProject.model_fields
        if name := min(self.model_fields_set.intersection(idle), default=None):
            condition = "without" if self.through else "with"
            raise InputError(f"Option {name} has an effect only {condition} --through. Leave it out.")
        if self.stops and not self.music:
            require_frame_for_each_stop(self.length or USUAL_FRAMES, self.stops)


class Directions(MayProject):
    """Show the main ways in which samples differ, a row for each."""

    picture: Annotated[Any, Flag("SAMPLE", positional=True, is_prominent=True)] = None
    """The one to show them on. Default: the seed's first."""
    count: DirectionCount = 8
    """How many directions."""
    label: Label = None
    seed: Seed = 0

    def require_possible(self) -> None:
        _require_sample_to_project(self)


def _require_sample_to_project(request: "Directions | Edit") -> None:
    name = min(request.model_fields_set.intersection(MayProject.model_fields), default=None)
    if name and request.picture is None:
        raise InputError(f"Option {name} has an effect only with a SAMPLE. Leave it out.")


class OfPicture(MayProject):
    picture: Annotated[Any, Flag("PICTURE", positional=True, role="subject")]
    """The picture to match."""
    label: Label = None
    seed: Seed = 0


class Edit(OfPicture):
    """Move a sample along the main directions."""

    picture: Annotated[Any, Flag("SAMPLE", positional=True, role="subject")] = None
    """One of this model's samples, or any picture to project first. Default: the seed's first sample."""
    truncation: Truncation = 1.0
    direction: Annotated[Moves, Flag("N=AMOUNT", repeats=True, is_prominent=True)] = ()
    """A direction's number and how far to go, as the sheet of `directions` shows them. It may be repeated."""

    def require_possible(self) -> None:
        _require_sample_to_project(self)


class Mix(Styled):
    """A grid with each row's shape in each column's colours."""

    rows: GridSide = 4
    """Samples that give the coarse styles."""
    columns: GridSide = 4
    """Samples that give the fine ones."""
    split: Share = 0.5
    """The rows' share of the layers."""


class Project(OfPicture):
    """Find a picture's latent, and write its rendering with the latent beside it as .npy."""

    lpips: LPIPSHeads = None
    """Minimise LPIPS instead, on VGG-16 (550 MB). Its heads are the lpips extra's, or this file's."""

    def require_possible(self) -> None:
        if self.lpips and self.backbone != DEFAULT_MAPS:
            raise InputError("--backbone has an effect only without --lpips. Leave one of them out.")


class Vary(Request):
    """Draw variations of a favourite sample, or of any picture."""

    picture: Annotated[Any, Flag("SAMPLE", positional=True, role="sample")]
    """One of this model's samples. Any other picture is projected first."""
    out: Annotated[Path | None, Flag("DIR", required=True)] = None
    """The folder to write to."""
    count: FileCount = 16
    """How many."""
    amount: Share = 0.4
    """0 repeats the picture, and 1 gives unrelated ones."""
    seed: Seed = 0
    label: Label = None
    format: PictureFormat = None
    steps: Steps = None
    """Of the projection, if there is one."""
    backbone: Backbone = DEFAULT_MAPS
    backbone_weights: BackboneWeights = None


EXPLORER = Explorer(edit="stylegan2 edit", film="stylegan2 interpolate")
SAMPLE = Tool(Sample, f"{__package__}.sampling:sample")
VARY = Tool(Vary, f"{__package__}.applications:vary")
INTERPOLATE = Tool(Interpolate, f"{__package__}.applications:interpolate", CLIP)
DIRECTIONS = Tool(Directions, f"{__package__}.applications:directions", PICTURE)
EDIT = Tool(Edit, f"{__package__}.applications:edit", PICTURE)
MIX = Tool(Mix, f"{__package__}.applications:mix", PICTURE)
PROJECT = Tool(Project, f"{__package__}.applications:project", (*PICTURE, ".npy"))
