"""`ganloom stylegan2 ...`, and what `sample` and `evaluate` take for a StyleGAN2."""

from pathlib import Path
from typing import Annotated, Any, Literal

from ganloom.base.errors import InputError
from ganloom.config.settings import Share
from ganloom.recipes.stylegan2.arguments import (
    FileCount,
    Frames,
    GridSide,
    Steps,
    require_frame_for_each_stop,
)
from ganloom.tools import declaring
from ganloom.tools.declaring import CLIP, PICTURE, Flag, Request, Tool
from ganloom.tools.fields import (
    Backbone,
    BackboneWeights,
    FrameRate,
    Label,
    LPIPSHeads,
    PictureFormat,
    Seed,
    Truncation,
)
from ganloom.tools.picture_requests import ScorePictures
from ganloom.weights.hub import DEFAULT_MAPS


class Styled(Request):
    truncation: Truncation = 1.0
    label: Label = None
    seed: Seed = 0


class Drawing(Styled, declaring.Sample):
    noise: Literal["random", "stored", "none"] = "random"
    """The fine detail. The stored one is the same for all samples."""


class Sample(Drawing):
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


class Interpolate(Styled):
    """Morph through samples in a loop, as an MP4 or a GIF."""

    stops: Frames = 6
    """Samples to pass through."""
    frames: Frames = 120
    """The clip's length."""
    fps: FrameRate = 20

    def require_possible(self) -> None:
        require_frame_for_each_stop(self.frames, self.stops)


class Mix(Styled):
    """A grid with each row's shape in each column's colours."""

    rows: GridSide = 4
    """Samples that give the coarse styles."""
    columns: GridSide = 4
    """Samples that give the fine ones."""
    split: Share = 0.5
    """The rows' share of the layers."""


class Project(Request):
    """Find a picture's latent, and write its rendering with the latent beside it as .npy."""

    picture: Annotated[Any, Flag("PICTURE", positional=True, role="subject")]
    """The picture to match."""
    steps: Steps = None
    """Of gradient descent. Default: 24 from where the model's encoder points, or 500 if it has none."""
    label: Label = None
    backbone: Backbone = DEFAULT_MAPS
    backbone_weights: BackboneWeights = None
    lpips: LPIPSHeads = None
    """Minimise LPIPS instead, on VGG-16 (550 MB). Its heads are the lpips extra's, or this file's."""
    seed: Seed = 0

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


SAMPLE = Tool(Sample, f"{__package__}.sampling:sample")
VARY = Tool(Vary, f"{__package__}.applications:vary")
INTERPOLATE = Tool(Interpolate, f"{__package__}.applications:interpolate", CLIP)
MIX = Tool(Mix, f"{__package__}.applications:mix", PICTURE)
PROJECT = Tool(Project, f"{__package__}.applications:project", (*PICTURE, ".npy"))
